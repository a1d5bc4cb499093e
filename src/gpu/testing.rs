//! What the crate's own GPU tests share, and the tests of the shared shader code.

use super::table::Placement;
use super::{Binding, Element, Gpu, GpuOptions, Kernel, Leg, Shader, TableShape};
use crate::rng::{self, Purpose};
use crate::{Device, DeviceChoice};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rand::Rng;
use std::mem::offset_of;

/// The best adapter. With none the test fails: `scripts/test.sh` installs one.
pub fn gpu(options: GpuOptions) -> Gpu {
    Device::open_with(&DeviceChoice::Gpu, options).unwrap().gpu.unwrap()
}

impl Gpu {
    /// This GPU, with a piece of each shader's text replaced.
    pub fn with_patch(mut self, sound: &'static str, faulty: &'static str) -> Self {
        self.patches.push((sound, faulty));
        self
    }

    pub(super) fn patched(&self, source: String) -> String {
        self.patches.iter().fold(source, |source, (sound, faulty)| {
            assert!(source.contains(sound), "the shader no longer has `{sound}`");
            source.replace(sound, faulty)
        })
    }
}

/// Some large tables are in several parts.
const PORTABLE: Placement = Placement { prefers_textures: false, part_words: 1 << 25 };

fn parse(source: &str) -> naga::Module {
    naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)))
}

/// Translates a shader to SPIR-V, MSL and HLSL, and holds it to the memory that WGSL promises.
pub fn assert_portable(shader: &Shader) {
    for (has_64_bit_integers, capabilities) in
        [(false, Capabilities::empty()), (true, Capabilities::SHADER_INT64)]
    {
        let module = parse(&shader.source(has_64_bit_integers, PORTABLE));
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
        spv::write_vec(&module, &info, &spv::Options::default(), None).unwrap();

        let options =
            msl::Options { lang_version: (2, 3), fake_missing_bindings: true, ..Default::default() };
        let (_, translated) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translated.entry_point_names.iter().all(Result::is_ok));

        let shader_model =
            if has_64_bit_integers { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
        let options = hlsl::Options { shader_model, ..Default::default() };
        let translated = hlsl::Writer::new(&mut String::new(), &options, &Default::default())
            .write(&module, &info, None)
            .unwrap();
        assert!(translated.entry_point_names.iter().all(Result::is_ok));

        let globals = |space| {
            module
                .global_variables
                .iter()
                .map(|(_, global)| global)
                .filter(move |global| global.space == space)
        };
        let bytes = |space| {
            globals(space).map(|global| module.types[global.ty].inner.size(module.to_ctx())).sum::<u32>()
        };
        assert!(bytes(naga::AddressSpace::Private) <= 8 << 10);
        assert!(bytes(naga::AddressSpace::WorkGroup) <= 16 << 10);
    }
}

/// The byte offsets of the members of one of a shader's structs.
pub fn member_offsets(shader: &Shader, name: &str) -> Vec<usize> {
    let module = parse(&shader.source(false, PORTABLE));
    match &module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name)).unwrap().1.inner {
        naga::TypeInner::Struct { members, .. } => {
            members.iter().map(|member| member.offset as usize).collect()
        }
        other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn leg_has_one_layout_on_both_sides() {
    let host = [
        offset_of!(Leg, first_draw),
        offset_of!(Leg, draws),
        offset_of!(Leg, steps),
        offset_of!(Leg, measured),
        offset_of!(Leg, phase),
        offset_of!(Leg, first_workgroup),
    ];
    assert_eq!(member_offsets(&Shader::new(&[], &[]), "Leg"), host);
}

#[test]
fn shader_generator_equals_rand_pcg() {
    const STREAMS: usize = 64;
    const WORDS: usize = 5000;
    const BODY: &str = "
        @group(0) @binding(1) var<storage, read_write> words: array<u32>;
        @compute @workgroup_size(STREAMS)
        fn main(@builtin(local_invocation_index) thread: u32) {
            pcg = load_streams(thread);
            for (var i = 0u; i < WORDS; i++) { words[thread * WORDS + i] = random_word(); }
        }";
    let mut streams: Vec<_> = (0..STREAMS).map(|chain| rng::stream(3, Purpose::Update, chain, 0)).collect();
    streams[..2].copy_from_slice(&[[u32::MAX; 4], [0, 0, 1, 0]]);
    let expected: Vec<u32> = streams
        .iter()
        .map(|&stream| rng::scalar(stream))
        .flat_map(|mut rng| (0..WORDS).map(move |_| rng.next_u32()))
        .collect();

    for portable in [false, true] {
        let gpu = gpu(GpuOptions { portable, ..Default::default() });
        let shape =
            TableShape { name: "streams", elements: STREAMS, element: Element::Quad, is_written: false };
        let (table, words) = (gpu.table(shape).unwrap(), gpu.zeroed("words", STREAMS * WORDS).unwrap());
        gpu.fill(&table, streams.concat()).unwrap();
        let shader = Shader::new(&[BODY], &[shape]).numbers([("STREAMS", STREAMS), ("WORDS", WORDS)]);
        let mut kernel = Kernel::new(&gpu).unwrap();
        let program = kernel.compile(&shader, &[Binding::Storage(&words)], &[&table]).unwrap();
        // This entry point ignores its leg, so the dispatch that compiles it writes the words.
        kernel.stage(&program, "main", 1).unwrap();
        assert!(gpu.drain([(&words, STREAMS * WORDS)]).unwrap()[0] == expected, "portable: {portable}");
    }
}

#[test]
fn a_lost_device_is_an_error_and_no_panic() {
    let gpu = gpu(GpuOptions::default());
    let device = Device::from(gpu.clone());
    let outcome =
        crate::sample_with_progress(&crate::Mixture::default(), &Default::default(), &device, &mut |_| {
            gpu.device.destroy();
            std::ops::ControlFlow::Continue(())
        });
    assert!(matches!(outcome, Err(crate::Error::Device(_))), "{outcome:?}");
}

#[test]
fn auto_takes_to_the_cpu_what_the_gpu_cannot_resolve() {
    let mixture = crate::Mixture::univariate(&[1.0, 1.0], &[0.0, 1e8], &[0.01, 1.0]).unwrap();
    let device = Device { falls_back: true, ..gpu(GpuOptions::default()).into() };
    let run =
        crate::sample(&mixture, &crate::Settings { seed: Some(1), ..Default::default() }, &device).unwrap();
    assert_eq!(run.device.kind, crate::DeviceKind::Cpu);
    assert!(run.converged && run.device_note.unwrap().contains("f32"));
}

/// A large GPU joins blocks. That may change only how sums of real numbers round.
#[test]
fn joined_blocks_make_the_same_chains() {
    use crate::{Boltzmann, Mixture, Model, Quadratic, Settings, SpinModel, Vartype};
    let edges = (1..40).map(|unit| ([unit / 3, unit], f64::from(unit).sin()));
    let graph =
        Boltzmann::new(Quadratic::new(Vartype::Spin, vec![0.1; 40], edges, 0.0).unwrap(), &[1.0]).unwrap();
    let models: [(&dyn Model, f64); 3] =
        [(&SpinModel::ising([4, 4], 0.4).unwrap(), 0.0), (&Mixture::default(), 1e-5), (&graph, 1e-12)];
    // A block of so small a run has 2¹⁶ steps.
    let (chains, warmup, draws, thin) = (Some(8), Some(70_000), Some(800), Some(700));
    let settings = Settings { chains, warmup, draws, thin, seed: Some(1), ..Default::default() };
    for (model, tolerance) in models {
        let [(apart, visits), (joined, fewer_visits)] = [1, super::MAX_JOINED_BLOCKS].map(|joined_blocks| {
            let (device, mut visits) = (Gpu { joined_blocks, ..gpu(GpuOptions::default()) }.into(), 0);
            let run = crate::sample_with_progress(model, &settings, &device, &mut |_| {
                visits += 1;
                std::ops::ControlFlow::Continue(())
            });
            (run.unwrap().results.remove(0), visits)
        });
        assert!(fewer_visits < visits, "{model}");
        assert_eq!(format!("{:?}", apart.histograms), format!("{:?}", joined.histograms));
        for (one, other) in apart.estimates.values().zip(joined.estimates.values()) {
            assert!((one.mean - other.mean).abs() <= tolerance, "{model}: {one:?}, {other:?}");
        }
    }
}
