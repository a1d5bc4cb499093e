//! Compiles shaders, binds their buffers and submits dispatches.

use super::table::{Memory, Placement, Shape, Space};
use super::{Gpu, Leg, Table};
use crate::{Error, Result};
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};
use wgpu::{Buffer, BufferBindingType};

/// The most dispatches in one submission.
pub(super) const MAX_DISPATCHES: usize = 1024;
/// Each dispatch reads its own [`Leg`] at a multiple of the largest alignment that a device may ask for.
const LEG_WORDS: usize = 64;
const FIRST_TABLE_BINDING: usize = 16;
const KEPT_SHADERS: usize = 32;
/// More workgroups take several dispatches, between which a watchdog can be served.
const MAX_WORKGROUPS: usize = 1 << 13;

/// A shader's text, and the constants and tables that it is written against.
pub struct Shader {
    body: String,
    constants: String,
    /// Bound after the buffers that the body declares itself.
    tables: Vec<Shape>,
}

impl Shader {
    pub fn new(files: &[&str], tables: &[Shape]) -> Self {
        Self { body: files.concat(), constants: String::new(), tables: tables.to_vec() }
    }

    pub fn numbers<const N: usize>(mut self, constants: [(&str, usize); N]) -> Self {
        constants.iter().for_each(|(name, value)| _ = writeln!(self.constants, "const {name} = {value}u;"));
        self
    }

    pub fn reals<const N: usize>(mut self, constants: [(&str, f64); N]) -> Self {
        constants.iter().for_each(|(name, value)| _ = writeln!(self.constants, "const {name} = {value:e}f;"));
        self
    }

    pub fn flag(mut self, name: &str, value: bool) -> Self {
        _ = writeln!(self.constants, "const {name} = {value};");
        self
    }

    pub fn pairs(mut self, name: &str, pairs: &[[u32; 2]]) -> Self {
        let pairs: String = pairs.iter().map(|[x, y]| format!("vec2u({x}u, {y}u), ")).collect();
        _ = writeln!(self.constants, "const {name} = array({pairs});");
        self
    }

    /// Writes out every loop that counts from a literal up to this constant, since WGSL cannot ask a driver to.
    pub fn unrolled(mut self, bound: &str, count: usize, is_wanted: bool) -> Self {
        while let Some(at) = self.body.rfind(&format!(" < {bound}; ")).filter(|_| is_wanted) {
            let start = self.body[..at].rfind("for (var ").expect("a loop's header");
            let (header, rest) = self.body[start..].split_once('{').expect("a loop's body");
            let words: Vec<&str> = header.split(' ').collect();
            let (counter, first) = (words[2], words[4].trim_end_matches("u;").parse().expect("a literal"));
            let mut depth = 1;
            let closes = |letter| {
                depth += i32::from(letter == '{') - i32::from(letter == '}');
                depth == 0
            };
            let body = &rest[..=rest.find(closes).expect("a loop's end")];
            let rounds: String =
                (first..count).map(|round| format!("{{ let {counter} = {round}u;{body}\n")).collect();
            self.body.replace_range(start..=start + header.len() + body.len(), &rounds);
        }
        self
    }

    /// The whole shader, with the generator and the other shared code.
    pub(super) fn source(&self, has_64_bit_integers: bool, placement: Placement) -> String {
        let wide = match has_64_bit_integers {
            true => include_str!("../../shaders/wide_native.wgsl"),
            false => include_str!("../../shaders/wide_portable.wgsl"),
        };
        let mut binding = FIRST_TABLE_BINDING;
        let tables: String =
            self.tables.iter().map(|table| table.declaration(&mut binding, placement)).collect();
        let shared = [include_str!("../../shaders/pcg.wgsl"), include_str!("../../shaders/leg.wgsl")];
        [&self.constants, &tables, wide, shared[0], shared[1], &self.body].concat()
    }
}

/// A buffer that the shader declares itself. They are numbered from 1.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Uniform(&'a Buffer),
    Storage(&'a Buffer),
}

/// A shader, bound to its buffers.
pub struct Program {
    compiled: Arc<Compiled>,
    bind_group: wgpu::BindGroup,
}

/// A shader and those of its entry points that have been used. A GPU keeps the latest, for later runs.
pub(super) struct Compiled {
    module: wgpu::ShaderModule,
    group_layout: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
    pipelines: Mutex<HashMap<String, wgpu::ComputePipeline>>,
}

impl Compiled {
    #[cfg(test)]
    pub(super) fn entries(&self) -> std::collections::BTreeSet<String> {
        self.pipelines.lock().unwrap().keys().cloned().collect()
    }

    fn new(device: &wgpu::Device, source: &str, kinds: &[wgpu::BindGroupLayoutEntry]) -> Self {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: only the guard against endless loops is off, which keeps drivers from unrolling.
        // The loops are this crate's own, and each counts to a bound, clears a bit or lowers a label.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let group_layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: kinds });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&group_layout)],
            immediate_size: 0,
        });
        Self { module, group_layout, layout, pipelines: Mutex::default() }
    }
}

/// One of a kernel's entry points, and the workgroups that run it.
#[derive(Clone, Copy)]
pub struct Stage {
    index: usize,
    workgroups: usize,
}

impl Stage {
    pub fn with_workgroups(self, workgroups: usize) -> Self {
        Self { workgroups, ..self }
    }
}

pub type Dispatch = (Stage, Leg);

/// The entry points that together advance some chains.
pub struct Kernel {
    pub(super) gpu: Gpu,
    stages: Vec<(wgpu::ComputePipeline, wgpu::BindGroup)>,
    legs: Buffer,
    /// How many steps make a slice of the right duration, as last measured.
    pub(super) slice_steps: u64,
}

impl Kernel {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let legs = gpu.zeroed("the dispatches", MAX_DISPATCHES * LEG_WORDS)?;
        Ok(Self { gpu: gpu.clone(), stages: Vec::new(), legs, slice_steps: 1 })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn compile(&self, shader: &Shader, buffers: &[Binding], tables: &[&Table]) -> Result<Program> {
        let (gpu, device) = (&self.gpu, &self.gpu.device);
        let source = shader.source(device.features().contains(wgpu::Features::SHADER_INT64), gpu.placement);
        #[cfg(test)]
        let source = gpu.patched(source);
        let (kinds, entries) = bindings(gpu, &self.legs, buffers, tables)?;
        let mut kept = gpu.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let compiled =
            kept.shift_remove(&source).unwrap_or_else(|| Compiled::new(device, &source, &kinds).into());
        if kept.len() == KEPT_SHADERS {
            kept.shift_remove_index(0);
        }
        kept.insert(source, compiled.clone());
        let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &compiled.group_layout,
            entries: &entries,
        });
        gpu.ensure_healthy().map(|()| Program { compiled, bind_group })
    }

    /// Every entry point must do nothing for a [`Leg`] of no draws.
    pub fn stage(&mut self, program: &Program, entry: &str, workgroups: usize) -> Result<Stage> {
        let Compiled { module, layout, pipelines, .. } = &*program.compiled;
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout: Some(layout),
            module,
            entry_point: Some(entry),
            compilation_options: Default::default(),
            cache: None,
        };
        let mut pipelines = pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        let pipeline = pipelines
            .entry(entry.into())
            .or_insert_with(|| self.gpu.device.create_compute_pipeline(&descriptor))
            .clone();
        self.gpu.ensure_healthy()?;
        let stage = Stage { index: self.stages.len(), workgroups };
        self.stages.push((pipeline, program.bind_group.clone()));
        // Some drivers compile at the first dispatch, which must not be timed as sampling.
        self.gpu.wait(self.submit(&[(stage.with_workgroups(1), Leg::default())])?).map(|()| stage)
    }

    pub(super) fn submit(&self, dispatches: &[Dispatch]) -> Result<wgpu::SubmissionIndex> {
        let pieces = |&(stage, leg): &Dispatch| {
            let firsts = (0..stage.workgroups as u32).step_by(MAX_WORKGROUPS);
            firsts.map(move |first_workgroup| (stage, Leg { first_workgroup, ..leg }))
        };
        let pieces: Vec<Dispatch> = dispatches.iter().flat_map(pieces).collect();
        let submissions = pieces.chunks(MAX_DISPATCHES).map(|pieces| self.submit_pieces(pieces));
        submissions.reduce(Result::and).expect("a slice has a dispatch")
    }

    fn submit_pieces(&self, pieces: &[Dispatch]) -> Result<wgpu::SubmissionIndex> {
        let mut table = vec![0u32; pieces.len() * LEG_WORDS];
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (index, (stage, leg)) in pieces.iter().enumerate() {
            let (pipeline, bind_group) = &self.stages[stage.index];
            let words: &[u32] = bytemuck::cast_slice(std::slice::from_ref(leg));
            table[index * LEG_WORDS..][..words.len()].copy_from_slice(words);
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bind_group, &[(4 * index * LEG_WORDS) as u32]);
            pass.dispatch_workgroups(
                (stage.workgroups - leg.first_workgroup as usize).min(MAX_WORKGROUPS) as u32,
                1,
                1,
            );
        }
        drop(pass);
        self.gpu.write(&self.legs, &table);
        self.gpu.submit(encoder)
    }
}

fn bindings<'a>(
    gpu: &Gpu,
    legs: &'a Buffer,
    buffers: &[Binding<'a>],
    tables: &[&'a Table],
) -> Result<(Vec<wgpu::BindGroupLayoutEntry>, Vec<wgpu::BindGroupEntry<'a>>)> {
    let buffer_type =
        |ty, has_dynamic_offset| wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
    let storage = |read_only| buffer_type(BufferBindingType::Storage { read_only }, false);
    let uniform = buffer_type(BufferBindingType::Uniform, false);

    let one_leg =
        wgpu::BufferBinding { buffer: legs, offset: 0, size: wgpu::BufferSize::new(4 * LEG_WORDS as u64) };
    let mut own =
        vec![(buffer_type(BufferBindingType::Uniform, true), wgpu::BindingResource::Buffer(one_leg))];
    own.extend(buffers.iter().map(|buffer| match buffer {
        Binding::Uniform(buffer) => (uniform, buffer.as_entire_binding()),
        Binding::Storage(buffer) => (storage(false), buffer.as_entire_binding()),
    }));
    let mut of_tables = Vec::new();
    for Table { shape, memory } in tables {
        match memory {
            Memory::Buffers(parts) => {
                let kind = if shape.space(gpu.placement) == Space::Uniform {
                    uniform
                } else {
                    storage(!shape.is_written)
                };
                of_tables.extend(parts.iter().map(|part| (kind, part.as_entire_binding())));
            }
            Memory::Texture(view) => {
                let access = if shape.is_written {
                    wgpu::StorageTextureAccess::ReadWrite
                } else {
                    wgpu::StorageTextureAccess::ReadOnly
                };
                let (format, view_dimension) = (shape.format(), wgpu::TextureViewDimension::D2);
                of_tables.push((
                    wgpu::BindingType::StorageTexture { access, format, view_dimension },
                    wgpu::BindingResource::TextureView(view),
                ));
            }
        }
    }
    let needed = own
        .iter()
        .chain(&of_tables)
        .filter(|(kind, _)| [storage(true), storage(false)].contains(kind))
        .count();
    let offered = gpu.device.limits().max_storage_buffers_per_shader_stage as usize;
    if needed > offered {
        return Err(Error::Unsupported(format!(
            "this run needs {needed} buffers, but {} binds at most {offered}",
            gpu.info.name
        )));
    }
    let entry = |(binding, (ty, resource))| {
        let (binding, visibility) = (binding as u32, wgpu::ShaderStages::COMPUTE);
        (
            wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None },
            wgpu::BindGroupEntry { binding, resource },
        )
    };
    Ok((0..).zip(own).chain((FIRST_TABLE_BINDING..).zip(of_tables)).map(entry).unzip())
}
