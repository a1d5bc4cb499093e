//! The file formats of Boltzmann machines.

use metrogpu::{Boltzmann, Format, Model, Quadratic, Vartype, model_from_json};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use rayon::prelude::*;
use std::time::{Duration, Instant};

const BQM: &str = r#"{"type": "BinaryQuadraticModel", "version": {"bqm_schema": "3.0.0"}, "use_bytes": false,
 "num_variables": 3, "num_interactions": 2, "variable_labels": ["1", [0, ["a"]], 1], "variable_type": "BINARY",
 "offset": 0.0, "info": {}, "linear_biases": [5.0, 0.0, -1e-3], "quadratic_biases": [-12.0, 3.0],
 "quadratic_head": [0, 2], "quadratic_tail": [1, 1]}"#;

/// One model in every text format.
const TEXTS: [(Format, &str); 9] = [
    (Format::Biqmac, "3 4\n1 1 5\n2 1 -6\n2 3 1.5\n3 3 -1e-3\n"),
    (Format::Biqmac, "# remark\n3 5 J\n1 1 5\n2 1 -2\n1 2 -4 # again\n2 3 1.5\n3.0e0 3 −0.001\n"),
    (Format::Qbsolv, "c remark\nc\np qubo 0 3 2 2\n0 0 5\n2 2 -.001\nc couplers\n0 1 -12\n1 2 +3\n"),
    (Format::Coo, "# vartype=BINARY\n0 0 5\n0 1 -7\n1 0 -5\n1 2 3\n2 2 -1E-3\n"),
    (
        Format::Coo,
        "#Vartype: binary\n4 4 5\n4 90 -12\n90 1000000000000 3\n1000000000000 1000000000000 -1e-3\n",
    ),
    (Format::Dense, "5,-2,0\n-10,0,3\n0,0,-0.001\n"),
    (Format::Dense, "5 -12 0\n0 0 0\n0 3 -1e-3\n"),
    (Format::Dense, ",a,b,c\na,5,-12,0\nb,0,0,3\nc,0,0,-0.001\n"),
    (Format::BqmJson, BQM),
];

fn npy(descriptor: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn matrix() -> Vec<u8> {
    npy(
        ">f8",
        "(3, 3)",
        [5.0, -12.0, 0.0, 0.0, 0.0, 1.0, 0.0, 2.0, -1e-3].map(f64::to_be_bytes).as_flattened(),
    )
}

fn parse(text: &str, format: Format, vartype: Vartype) -> Quadratic {
    Quadratic::parse(text.as_bytes(), Some(format), Some(vartype)).unwrap()
}

fn labels(model: &Quadratic) -> Vec<String> {
    (0..model.units()).map(|unit| model.label(unit)).collect()
}

#[test]
fn every_format_gives_the_same_model_however_it_was_saved() {
    let saved = |text: &str| {
        let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        let texts = [
            text.into(),
            text.trim_end().replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            format!("\u{feff}\n{}", text.replace('\n', " \n\n")),
            text.replace(' ', "\t"),
        ];
        texts.map(String::into_bytes).into_iter().chain([utf16])
    };
    let files = TEXTS.into_iter().flat_map(|(format, text)| saved(text).map(move |bytes| (format, bytes)));
    for (format, bytes) in files.chain([(Format::Dense, matrix())]) {
        let context = String::from_utf8_lossy(&bytes);
        let model = Quadratic::parse(&bytes, Some(format), Some(Vartype::Binary)).expect(&context);
        assert_eq!(model.biases(), [5.0, 0.0, -1e-3], "{context}");
        assert_eq!((model.edges(), model.weights()), (&[[0, 1], [1, 2]][..], &[-12.0, 3.0][..]), "{context}");
    }
    let labels_of = |index: usize| labels(&parse(TEXTS[index].1, TEXTS[index].0, Vartype::Binary));
    assert_eq!(
        [0, 2, 4, 7].map(labels_of),
        [["1", "2", "3"], ["0", "1", "2"], ["4", "90", "1000000000000"], ["a", "b", "c"]]
    );
    assert_eq!(labels_of(8), [r#""1""#, r#"[0,["a"]]"#, "1"]);
}

#[test]
fn spins_follow_each_format_s_convention() {
    let cut = parse("4 3\n1 2 2\n2 3 -1\n3 3 7", Format::Gset, Vartype::Spin).maximized();
    assert_eq!(cut.objective_at(cut.energy(&[1, -1, 1, 1]).unwrap()), 1.0);
    assert_eq!(parse("2,3\n1,5", Format::Dense, Vartype::Spin).energy(&[1, -1]), Ok(3.0));
    assert_eq!(parse("0 0 2\n0 1 4", Format::Coo, Vartype::Spin).energy(&[-1, 1]), Ok(-6.0));
    let maximized = parse("0 0 2", Format::Coo, Vartype::Spin).maximized();
    assert_eq!((maximized.energy(&[1]), maximized.objective_at(-2.0)), (Ok(-2.0), 2.0));
    assert_eq!(parse("0 0", Format::Gset, Vartype::Spin).units(), 0);
}

#[test]
fn only_a_file_that_states_its_format_needs_none() {
    for (format, text) in TEXTS {
        let is_stated = matches!(format, Format::Qbsolv | Format::Coo | Format::BqmJson);
        assert_eq!(Quadratic::parse(text.as_bytes(), None, None).is_ok(), is_stated, "{text}");
    }
}

#[test]
fn faults_are_refused_with_their_line() {
    for (format, text, cause) in [
        (Format::Gset, "3 2\n1 2 1\n", "line 2: the file is truncated: it ends after 1 of 2"),
        (Format::Gset, "3 2\n1 2 1\n2 3", "line 3: expected `i j weight`"),
        (Format::Gset, "3 1\n1 2 1\n\n2 3 1", "line 4: the header promises only 1"),
        (Format::Gset, "1000000000000 1\n1 2 1", "line 1: 1000000000000 units are past the limit"),
        (Format::Gset, "3 1e12\n1 2 1", "line 1: 1000000000000 edges are past the limit"),
        (Format::Gset, "3 1\n0 2 1", "line 2: there is no node 0"),
        (Format::Gset, "1 2 1\n2 3 1", "line 1: expected the header"),
        (Format::Gset, "3 1\n1 2 0,5", "line 2: \"0,5\" is not a number"),
        (Format::Gset, "3 1\n1 2 nan", "line 2: a weight is NaN"),
        (Format::Gset, "", "the file is empty"),
        (Format::Biqmac, "3 1\n1 2 1", "binary, but --vartype is spin"),
        (Format::Coo, "0 1 1\n1 x 1", "line 2: \"x\" is not a whole number"),
        (Format::Coo, "# vartype=INTEGER\n0 1 1", "line 1: the vartype must be"),
        (Format::Dense, "1,2,3\n4,5,6", "line 2: the matrix is truncated or not square"),
        (Format::Dense, "1,2\n4", "line 2: expected 2 rows of 2"),
        (Format::Dense, "1,x\n4,5", "line 1: \"x\" is not a number"),
        (Format::Dense, ",2\n4,5", "line 1: \"\" is not a number"),
        (Format::BqmJson, &BQM[..200], "line 2"),
        (Format::BqmJson, &BQM.replace("[1, 1]", "[1]"), "quadratic_tail counts 1"),
    ] {
        let error =
            Quadratic::parse(text.as_bytes(), Some(format), Some(Vartype::Spin)).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    for (bytes, cause) in [(&matrix()[..100], "truncated"), (&npy("<f8", "(1000000, 1000000)", &[]), "limit")]
    {
        assert!(Quadratic::parse(bytes, None, Some(Vartype::Spin)).unwrap_err().to_string().contains(cause));
    }
}

/// Parses mutated files while `goes_on`. None may panic, and what is accepted must survive being stored.
fn fuzz(format: Format, seed: u64, mut goes_on: impl FnMut() -> bool) -> [u64; 2] {
    const PIECES: [&str; 24] = [
        "\n",
        "\r",
        " ",
        ",",
        ";",
        "\t",
        "#",
        "c ",
        "-",
        "0",
        "1",
        "9",
        ".",
        "e308",
        "99999999999999999999",
        "4294967296",
        "nan",
        "\"",
        "[",
        "]",
        "{",
        "(",
        "\u{feff}",
        "é",
    ];
    let like = if format == Format::Gset { Format::Biqmac } else { format };
    let mut files: Vec<Vec<u8>> =
        TEXTS.iter().filter(|(own, _)| *own == like).map(|(_, text)| (*text).into()).collect();
    files.extend(
        (format == Format::Dense).then(|| [matrix(), npy("|b1", "(1, 1)", &[1])]).into_iter().flatten(),
    );
    let (mut rng, mut counts, originals) = (Pcg32::seed_from_u64(seed), [0; 2], files.len());
    while goes_on() {
        let mut bytes = files.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..=bytes.len());
            let end = bytes.len().min(start + [0, 0, 1, 1, 4, 1000].choose(&mut rng).unwrap());
            let piece = match rng.random_range(0..5) {
                0 => Vec::new(),
                1 => vec![rng.random()],
                2 => bytes[rng.random_range(0..=start)..start].to_vec(),
                _ => (*PIECES.choose(&mut rng).unwrap()).into(),
            };
            bytes.splice(start..end, piece);
        }
        let vartype = *[None, Some(Vartype::Spin), Some(Vartype::Binary)].choose(&mut rng).unwrap();
        let parsed = Quadratic::parse(&bytes, rng.random_bool(0.9).then_some(format), vartype);
        counts[usize::from(parsed.is_ok())] += 1;
        if let Some(quadratic) = parsed.ok().filter(|quadratic| quadratic.units() < 1000) {
            let json = Boltzmann::new(quadratic, &[1.0]).unwrap().to_json();
            assert_eq!(
                model_from_json(&json).unwrap().to_json(),
                json,
                "{}",
                String::from_utf8_lossy(&bytes)
            );
            files.truncate(originals + if files.len() > 500 { 0 } else { 500 });
            files.extend((bytes.len() < 2000).then_some(bytes));
        }
    }
    counts
}

const FORMATS: [Format; 6] =
    [Format::Gset, Format::Biqmac, Format::Qbsolv, Format::Coo, Format::BqmJson, Format::Dense];

#[test]
fn mutated_files_are_read_or_refused() {
    for format in FORMATS {
        let mut rounds = 0..20_000;
        let [refused, read] = fuzz(format, 1, || rounds.next().is_some());
        assert!(refused > 1000 && read > 100, "{format:?}: {refused} refused, {read} read");
    }
}

#[test]
#[ignore = "takes an hour of one core: scripts/test.sh --statistics"]
fn parsers_survive_ten_minutes_of_fuzzing_each() {
    FORMATS.into_par_iter().with_max_len(1).for_each(|format| {
        let began = Instant::now();
        println!(
            "{format:?}: refused and read {:?}",
            fuzz(format, 2, || began.elapsed() < Duration::from_secs(600))
        );
    });
}
