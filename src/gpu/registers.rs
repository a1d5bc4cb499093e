//! Compiles the kernels for a real GPU that is not there, and counts their registers.
//!
//! Mesa's AMD driver does so for any chip that `RADV_FORCE_FAMILY` names. `benches/registers.sh` sets it.

use super::{DeviceKind, Gpu, GpuOptions, adapters};
use crate::{
    Boltzmann, Lattice, Mixture, MixtureSpec, Model, Quadratic, Settings, SpinModel, Spins, Stan, Update,
    Vartype,
};
use ash::vk;
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use std::collections::HashMap;
use std::path::Path;

struct Compiler {
    device: ash::Device,
    reports: ash::khr::pipeline_executable_properties::Device,
    _library: ash::Entry,
}

impl Compiler {
    fn open() -> Self {
        // SAFETY: plain Vulkan calls, with handles that live as long as the library.
        unsafe {
            let library = ash::Entry::load().unwrap();
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = library.create_instance(&instance, None).unwrap();
            let is_amd = |&chip: &_| instance.get_physical_device_properties(chip).vendor_id == 0x1002;
            let chip = instance.enumerate_physical_devices().unwrap().into_iter().find(is_amd).unwrap();
            let extensions = [ash::khr::pipeline_executable_properties::NAME.as_ptr()];
            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let features =
                vk::PhysicalDeviceFeatures::default().robust_buffer_access(true).shader_int64(true);
            let wanted = vk::DeviceCreateInfo::default()
                .enabled_extension_names(&extensions)
                .enabled_features(&features)
                .queue_create_infos(&queues);
            let device = instance.create_device(chip, &wanted, None).unwrap();
            let reports = ash::khr::pipeline_executable_properties::Device::new(&instance, &device);
            Self { device, reports, _library: library }
        }
    }

    /// The driver's figures for one entry point, by name.
    fn statistics(&self, source: &str, entry: &str) -> HashMap<String, u64> {
        let module = naga::front::wgsl::parse_str(source).unwrap();
        let mut validator = naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all());
        // As wgpu translates it.
        let options = spv::Options {
            bounds_check_policies: BoundsCheckPolicies {
                index: BoundsCheckPolicy::Restrict,
                ..Default::default()
            },
            force_loop_bounding: false,
            ..Default::default()
        };
        let only =
            spv::PipelineOptions { shader_stage: naga::ShaderStage::Compute, entry_point: entry.into() };
        let words = spv::write_vec(&module, &validator.validate(&module).unwrap(), &options, Some(&only));
        let binding = |(_, global): (_, &naga::GlobalVariable)| {
            let kind = match global.space {
                naga::AddressSpace::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
                _ => vk::DescriptorType::STORAGE_BUFFER,
            };
            let binding = vk::DescriptorSetLayoutBinding::default().binding(global.binding?.binding);
            Some(binding.descriptor_type(kind).descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE))
        };
        let bindings: Vec<_> = module.global_variables.iter().filter_map(binding).collect();
        let (device, words, name) = (&self.device, words.unwrap(), std::ffi::CString::new(entry).unwrap());
        // SAFETY: as in `open`. The driver's statistics are all integers.
        unsafe {
            let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let sets = [device.create_descriptor_set_layout(&set, None).unwrap()];
            let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
            let module = vk::ShaderModuleCreateInfo::default().code(&words);
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(device.create_shader_module(&module, None).unwrap())
                .name(&name);
            let pipeline = vk::ComputePipelineCreateInfo::default()
                .flags(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR)
                .stage(stage)
                .layout(device.create_pipeline_layout(&layout, None).unwrap());
            let pipeline = device.create_compute_pipelines(Default::default(), &[pipeline], None).unwrap()[0];
            let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
            let named = |found: vk::PipelineExecutableStatisticKHR| {
                (found.name_as_c_str().unwrap().to_string_lossy().into(), found.value.u64)
            };
            self.reports
                .get_pipeline_executable_statistics(&executable)
                .unwrap()
                .into_iter()
                .map(named)
                .collect()
        }
    }
}

fn workloads() -> Vec<(&'static str, Box<dyn Model>, Update, usize)> {
    let lattice =
        |size: &[usize], spins| Box::new(SpinModel::new(Lattice::periodic(size), spins, &[0.4]).unwrap());
    let ising = |field| Spins::Ising { coupling: 1.0, field };
    let mixture = |dimensions, components| {
        let (means, sds) = (vec![vec![0.0; dimensions]; components], Some(vec![vec![1.0]; components]));
        Box::new(Mixture::new(&MixtureSpec { means, sds, ..Default::default() }).unwrap())
    };
    let graph = |units: u32, reach: u32, weight: fn(f64) -> f64| {
        let edges =
            (0..units).flat_map(|unit| (unit.saturating_sub(reach)..unit).map(move |other| [unit, other]));
        let edges = edges.zip(1..).map(|(pair, index)| (pair, weight(f64::from(index).sin())));
        let quadratic = Quadratic::new(Vartype::Spin, vec![0.0; units as usize], edges, 0.0).unwrap();
        Box::new(Boltzmann::new(quadratic, &[0.1]).unwrap())
    };
    let [program, data] = ["examples/eight-schools.stan", "examples/eight-schools.json"].map(Path::new);
    let (glass, potts) =
        (Spins::SpinGlass { disorder: 32, disorder_seed: 1 }, Spins::Potts { q: 5, coupling: 1.0 });
    vec![
        ("Ising 32768×32768", lattice(&[32_768; 2], ising(0.0)), Update::Metropolis, 1),
        ("Ising 32×32", lattice(&[32; 2], ising(0.0)), Update::Cluster, 256),
        ("Ising 33×33×33 in a field", lattice(&[33; 3], ising(0.1)), Update::Metropolis, 32),
        ("±J 32×32×32", lattice(&[32; 3], glass), Update::Metropolis, 1),
        ("Potts 64×64", lattice(&[64; 2], potts), Update::Cluster, 64),
        ("XY 64×64", lattice(&[64; 2], Spins::Xy { coupling: 1.0 }), Update::Metropolis, 64),
        ("Graph, real weights", graph(20_000, 8, |weight| weight), Update::Gibbs, 1024),
        ("Graph, whole weights", graph(20_000, 8, f64::signum), Update::Gibbs, 1024),
        ("Graph, dense", graph(500, 500, |weight| weight), Update::Gibbs, 64),
        ("Mixture 1D × 3", mixture(1, 3), Update::Metropolis, 1024),
        ("Mixture 5D × 7", mixture(5, 7), Update::Jumps, 1024),
        ("Mixture 32D × 64", mixture(32, 64), Update::Jumps, 64),
        ("Eight schools", Box::new(Stan::read(program, Some(data), None).unwrap()), Update::Jumps, 1024),
    ]
}

#[test]
#[ignore = "needs Mesa's AMD driver: run benches/registers.sh"]
fn no_kernel_spills() {
    let (compiler, mut spilling) = (Compiler::open(), Vec::new());
    let lavapipe = adapters().into_iter().find(|adapter| adapter.info.kind == DeviceKind::Software).unwrap();
    println!("| Workload | Kernel | Instructions | Registers | Spilled bytes |\n|---|---|---|---|---|");
    for (name, model, update, chains) in workloads() {
        // A limit on bindings turns off what is tuned to lavapipe, and leaves the rest.
        let gpu =
            Gpu::open(&lavapipe, GpuOptions { binding_bytes: Some(1 << 31), ..Default::default() }).unwrap();
        let (seed, chains, warmup, draws) = (Some(1), Some(chains), Some(0), Some(1));
        let settings = Settings { seed, chains, warmup, draws, update, ..Default::default() };
        crate::sample(model.as_ref(), &settings, &gpu.clone().into()).unwrap();
        for (source, compiled) in gpu.compiled.lock().unwrap().iter() {
            for entry in compiled.entries() {
                let found = compiler.statistics(source, &entry);
                let [instructions, registers, spilled] =
                    ["Instructions", "VGPRs", "Scratch size"].map(|key| found[key]);
                println!("| {name} | `{entry}` | {instructions} | {registers} | {spilled} |");
                spilling.extend((spilled > 0).then_some((name, entry)));
            }
        }
    }
    assert_eq!(spilling, []);
}
