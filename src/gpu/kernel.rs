//! Compiles a shader, binds its buffers and submits dispatches.

use super::table::{Memory, Shape, Space};
use super::{Gpu, Leg, Table};
use crate::Result;
use std::fmt::Write;
use wgpu::{Buffer, BufferBindingType};

/// The most dispatches in one submission.
pub(super) const MAX_DISPATCHES: usize = 1024;
/// Each dispatch reads its own [`Leg`] at a multiple of the largest alignment that a device may ask for.
const LEG_WORDS: usize = 64;
const FIRST_TABLE_BINDING: usize = 16;
const MAX_WORKGROUPS_PER_ROW: usize = 65_535;

/// A shader's text, and the constants and tables that it is written against.
pub struct Shader {
    body: &'static str,
    constants: String,
    /// Bound after the buffers that the body declares itself.
    tables: Vec<Shape>,
}

impl Shader {
    pub fn new(body: &'static str, tables: &[Shape]) -> Self {
        Self { body, constants: String::new(), tables: tables.to_vec() }
    }

    pub fn numbers<const N: usize>(mut self, constants: [(&str, usize); N]) -> Self {
        constants.iter().for_each(|(name, value)| _ = writeln!(self.constants, "const {name} = {value}u;"));
        self
    }

    pub fn flag(mut self, name: &str, value: bool) -> Self {
        _ = writeln!(self.constants, "const {name} = {value};");
        self
    }

    /// The whole shader, with the generator and the other shared code.
    pub fn source(&self, has_64_bit_integers: bool, prefers_textures: bool) -> String {
        let wide = match has_64_bit_integers {
            true => include_str!("../../shaders/wide_native.wgsl"),
            false => include_str!("../../shaders/wide_portable.wgsl"),
        };
        let declare =
            |(binding, table): (usize, &Shape)| table.declaration(binding, table.space(prefers_textures));
        let tables: String = (FIRST_TABLE_BINDING..).zip(&self.tables).map(declare).collect();
        let shared = [include_str!("../../shaders/pcg.wgsl"), include_str!("../../shaders/leg.wgsl")];
        [&self.constants, &tables, wide, shared[0], shared[1], self.body].concat()
    }
}

/// A buffer that the shader declares itself. They are numbered from 1.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Uniform(&'a Buffer),
    Storage(&'a Buffer),
}

/// A shader's entry points, bound to their buffers.
pub struct Kernel {
    pub(super) gpu: Gpu,
    pipelines: Vec<wgpu::ComputePipeline>,
    bind_group: wgpu::BindGroup,
    legs: Buffer,
    workgroups: usize,
    /// How many steps make a slice of the right duration, as last measured.
    pub(super) slice_steps: u64,
}

impl Kernel {
    /// A measured [`Leg`] runs the last of `entries`, and any other the first.
    pub fn new(
        gpu: &Gpu,
        shader: &Shader,
        entries: &[&str],
        buffers: &[Binding],
        tables: &[&Table],
        workgroups: usize,
    ) -> Result<Self> {
        let device = &gpu.device;
        let source =
            shader.source(device.features().contains(wgpu::Features::SHADER_INT64), gpu.prefers_textures);
        #[cfg(test)]
        let source = gpu.patched(source);
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: only the guard against endless loops is off, which keeps drivers from unrolling.
        // The shaders are this crate's own, and each loop counts to a bound or clears a bit.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };

        let legs = gpu.zeroed("the dispatches", MAX_DISPATCHES * LEG_WORDS)?;
        let (layout, bind_group) = bind(device, &legs, buffers, tables);
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let pipeline = |entry: &&str| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry),
                layout: Some(&layout),
                module: &module,
                entry_point: Some(entry),
                compilation_options: Default::default(),
                cache: None,
            })
        };
        let pipelines = entries.iter().map(pipeline).collect();
        gpu.ensure_healthy()?;
        let kernel = Self { gpu: gpu.clone(), pipelines, bind_group, legs, workgroups, slice_steps: 1 };

        // Some drivers compile at the first dispatch, which must not be timed as sampling.
        gpu.wait(kernel.submit(&[0, 1].map(|measured| Leg { measured, ..Leg::default() }))?)?;
        Ok(kernel)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(super) fn submit(&self, legs: &[Leg]) -> Result<wgpu::SubmissionIndex> {
        let mut table = vec![0u32; legs.len() * LEG_WORDS];
        let rows = self.workgroups.div_ceil(MAX_WORKGROUPS_PER_ROW);
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (index, leg) in legs.iter().enumerate() {
            let words: &[u32] = bytemuck::cast_slice(std::slice::from_ref(leg));
            table[index * LEG_WORDS..][..words.len()].copy_from_slice(words);
            pass.set_pipeline(&self.pipelines[leg.measured as usize * (self.pipelines.len() - 1)]);
            pass.set_bind_group(0, &self.bind_group, &[(4 * index * LEG_WORDS) as u32]);
            pass.dispatch_workgroups(self.workgroups.div_ceil(rows) as u32, rows as u32, 1);
        }
        drop(pass);
        self.gpu.write(&self.legs, &table);
        self.gpu.submit(encoder)
    }
}

fn bind(
    device: &wgpu::Device,
    legs: &Buffer,
    buffers: &[Binding],
    tables: &[&Table],
) -> (wgpu::BindGroupLayout, wgpu::BindGroup) {
    let (mut kinds, mut entries) = (Vec::new(), Vec::new());
    let mut add = |binding: usize, ty, resource| {
        let (binding, visibility) = (binding as u32, wgpu::ShaderStages::COMPUTE);
        kinds.push(wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None });
        entries.push(wgpu::BindGroupEntry { binding, resource });
    };
    let buffer_type =
        |ty, has_dynamic_offset| wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
    let storage = |read_only| buffer_type(BufferBindingType::Storage { read_only }, false);
    let uniform = buffer_type(BufferBindingType::Uniform, false);

    let one_leg =
        wgpu::BufferBinding { buffer: legs, offset: 0, size: wgpu::BufferSize::new(4 * LEG_WORDS as u64) };
    add(0, buffer_type(BufferBindingType::Uniform, true), wgpu::BindingResource::Buffer(one_leg));
    for (binding, buffer) in (1..).zip(buffers) {
        match buffer {
            Binding::Uniform(buffer) => add(binding, uniform, buffer.as_entire_binding()),
            Binding::Storage(buffer) => add(binding, storage(false), buffer.as_entire_binding()),
        }
    }
    for (binding, Table { shape, memory }) in (FIRST_TABLE_BINDING..).zip(tables) {
        match memory {
            Memory::Buffer(buffer) if shape.space(false) == Space::Uniform => {
                add(binding, uniform, buffer.as_entire_binding())
            }
            Memory::Buffer(buffer) => add(binding, storage(!shape.is_written), buffer.as_entire_binding()),
            Memory::Texture(view) => {
                let access = if shape.is_written {
                    wgpu::StorageTextureAccess::ReadWrite
                } else {
                    wgpu::StorageTextureAccess::ReadOnly
                };
                let ty = wgpu::BindingType::StorageTexture {
                    access,
                    format: shape.format(),
                    view_dimension: wgpu::TextureViewDimension::D2,
                };
                add(binding, ty, wgpu::BindingResource::TextureView(view));
            }
        }
    }
    let layout =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &kinds });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &layout,
        entries: &entries,
    });
    (layout, group)
}
