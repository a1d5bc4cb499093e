//! Compiles a shader, binds its buffers and submits dispatches.

use super::{Gpu, Leg};
use crate::Result;
use std::fmt::Write;
use wgpu::{Buffer, BufferBindingType};

/// The most dispatches in one submission.
pub(super) const MAX_DISPATCHES: usize = 1024;
/// Each dispatch reads its own [`Leg`] at a multiple of the largest alignment that a device may ask for.
const LEG_WORDS: usize = 64;
const MAX_WORKGROUPS_PER_ROW: usize = 65_535;

/// The constants and declarations that go before a shader's text.
#[derive(Default)]
pub struct Header(String);

impl Header {
    pub fn numbers<const N: usize>(mut self, constants: [(&str, usize); N]) -> Self {
        constants.iter().for_each(|(name, value)| _ = writeln!(self.0, "const {name} = {value}u;"));
        self
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.line(&format!("const {name} = {value};"))
    }

    pub fn line(mut self, line: &str) -> Self {
        _ = writeln!(self.0, "{line}");
        self
    }

    /// The whole shader, with the generator and the other shared code.
    pub fn source(&self, body: &str, has_64_bit_integers: bool) -> String {
        let wide = match has_64_bit_integers {
            true => include_str!("../../shaders/wide_native.wgsl"),
            false => include_str!("../../shaders/wide_portable.wgsl"),
        };
        [&self.0, wide, include_str!("../../shaders/pcg.wgsl"), include_str!("../../shaders/leg.wgsl"), body]
            .concat()
    }
}

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Uniform(&'a Buffer),
    Read(&'a Buffer),
    Write(&'a Buffer),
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
    /// `bindings` are numbered from 1. A measured [`Leg`] runs the last of `entries`, any other the first.
    pub fn new(
        gpu: &Gpu,
        header: &Header,
        body: &str,
        entries: &[&str],
        bindings: &[Binding],
        workgroups: usize,
    ) -> Result<Self> {
        let device = &gpu.device;
        let source = header.source(body, device.features().contains(wgpu::Features::SHADER_INT64));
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
        let (layout, bind_group) = bind(device, &legs, bindings);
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
    bindings: &[Binding],
) -> (wgpu::BindGroupLayout, wgpu::BindGroup) {
    let (mut kinds, mut entries) = (Vec::new(), Vec::new());
    for (binding, &given) in (0..).zip([Binding::Uniform(legs)].iter().chain(bindings)) {
        let (buffer, ty) = match given {
            Binding::Uniform(buffer) => (buffer, BufferBindingType::Uniform),
            Binding::Read(buffer) => (buffer, BufferBindingType::Storage { read_only: true }),
            Binding::Write(buffer) => (buffer, BufferBindingType::Storage { read_only: false }),
        };
        let is_leg = binding == 0;
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: is_leg, min_binding_size: None };
        kinds.push(wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        });
        let size = wgpu::BufferSize::new(4 * LEG_WORDS as u64).filter(|_| is_leg);
        let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size });
        entries.push(wgpu::BindGroupEntry { binding, resource });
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
