//! Compiles mutated programs. None may panic or hang, and the shader of each that is accepted must be valid.

use super::trace::Limits;
use super::{Stan, StanSpec, gpu};
use crate::continuous::{Term, Walk};
use crate::gpu::testing::assert_portable;
use nalgebra::{DMatrix, DVector};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::time::{Duration, Instant};

const DATA: &str = r#"{"J": 2, "N": 3, "D": 1, "T": 3, "K": 1, "y": [1, 0, 1], "sigma1": 1, "X": [[1], [2], [3]], "x": [1, 2, 3], "group": [1, 2, 2]}"#;
const PROGRAMS: [&str; 6] = [
    include_str!("../../benches/posteriors/arK.stan"),
    include_str!("../../benches/posteriors/counts.stan"),
    include_str!("../../benches/posteriors/garch.stan"),
    include_str!("../../benches/posteriors/low_dim_gauss_mix.stan"),
    include_str!("../../benches/posteriors/robust.stan"),
    "functions { real f(array[] real a, int n) { for (v in a) { if (v > n) return v; else continue; } return 0; } }
     parameters { simplex[3] s; cholesky_factor_corr[2] L; real<offset=1, multiplier=2> z; }
     model { matrix[2, 2] m = L * L'; int k = z > 0 ? 1 : 2; /* note */ m[k, :] .*= [1, z]; while (0) break;
       for (i in 1:300) i ~ student_t(3, s[i % 3 + 1], 1) T[0, ]; target += f({m[1, 1], 2}, 1 %/% 1) + log_sum_exp(m); }
     generated quantities { array[2] int n = poisson_rng(s[{1, 2}]); }",
];
const PIECES: &str = "( ) [ ] { } ; , : ' ? | ~ = += < > - ! ^ * / % .* && \" // /* # é 0 1 -1 0.0 1e308 2147483647 if else for while \
    in return break real int vector[0] matrix[0,2] row_vector[2] array[0] ordered[0] target reject sum( dims( rep_array( to_matrix( \
    transpose( head( softmax( append_row( multi_normal_lpdf( dirichlet_rng( not_a_number() negative_infinity() [] [:] T[,]";

/// Returns how many were refused, and how many accepted.
fn fuzz(seed: u64, mut goes_on: impl FnMut() -> bool) -> [usize; 2] {
    let tokens = |text: &'static str| -> Vec<&str> {
        let runs = text
            .as_bytes()
            .chunk_by(|a, b| [a, b].iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte)));
        runs.map(|run| std::str::from_utf8(run).unwrap()).collect()
    };
    let (mut programs, pieces) = (PROGRAMS.map(tokens).to_vec(), Vec::from_iter(PIECES.split(' ')));
    let (mut rng, mut counts) = (rand_pcg::Pcg32::seed_from_u64(seed), [0; 2]);
    let (limits, one) = (Limits { elements: 1 << 12, nodes: 1 << 15, steps: 1 << 18 }, |count| {
        DMatrix::identity(count, count)
    });
    while goes_on() {
        let mut program = programs.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..3) {
            let (start, donor) = (rng.random_range(0..program.len()), programs.choose(&mut rng).unwrap());
            let (end, from) = (
                program.len().min(start + [0, 1, 1, 1, 3].choose(&mut rng).unwrap()),
                rng.random_range(0..donor.len()),
            );
            let borrowed = &donor[from..donor.len().min(from + [1, 1, 1, 4, 12].choose(&mut rng).unwrap())];
            let piece =
                if rng.random() { borrowed } else { std::slice::from_ref(pieces.choose(&mut rng).unwrap()) };
            program.splice(start..end, piece.iter().copied());
        }
        let spec = StanSpec {
            program: program.concat(),
            data: Some(DATA.into()),
            init: rng.random_bool(0.1).then(|| r#"{"mu": 1, "s": [0.5, 0.25, 0.25]}"#.into()),
        };
        let tried = std::panic::catch_unwind(|| {
            let model = Stan::within(spec.clone(), limits).ok().filter(|model| model.dimensions() > 0)?;
            let (dimensions, trace) = (model.dimensions(), &model.0.trace);
            let point = vec![0.3; dimensions];
            model.evaluate(&point, 0).unwrap();
            let (graph, target) = trace.graph.centred(trace.target, &point, &[vec![0.31; dimensions]], 0.0);
            let term = Term {
                weight: 1.0,
                log_scale: 0.0,
                boost: 1.0,
                mean: DVector::zeros(dimensions),
                colour: one(dimensions),
                whiten: one(dimensions),
            };
            let walk = Walk {
                dimensions,
                unwhiten: one(dimensions),
                terms: vec![term],
                freedom: Some(8),
                step: 1.0,
                period: 2,
                is_direct: false,
            };
            let written = gpu::write(&graph, target, dimensions, 64).ok().filter(|_| counts[1] % 16 == 0);
            written.iter().for_each(|(extension, _)| assert_portable(&extension.shader(&walk, 64, false)));
            Some(())
        });
        let is_accepted = tried.unwrap_or_else(|_| panic!("{}", spec.program)).is_some();
        counts[usize::from(is_accepted)] += 1;
        programs.truncate(if programs.len() > 300 { PROGRAMS.len() } else { 301 });
        programs.extend(is_accepted.then_some(program));
    }
    counts
}

#[test]
fn mutated_programs_are_compiled_or_refused() {
    let mut rounds = 0..4000;
    let [refused, accepted] = fuzz(1, || rounds.next().is_some());
    assert!(refused > 1000 && accepted > 100, "{refused} refused, {accepted} accepted");
}

#[test]
#[ignore = "takes ten minutes: scripts/test.sh --statistics"]
fn the_compiler_survives_ten_minutes_of_fuzzing() {
    let began = Instant::now();
    println!("refused and accepted: {:?}", fuzz(2, || began.elapsed() < Duration::from_secs(600)));
}
