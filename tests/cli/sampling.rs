//! The verbs that store nothing, and their input.

use crate::{assert_refused, command, finish, json_of, without_gpu};
use serde_json::{Value, json};
use std::process::Command;

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn sample_prints_the_documented_json() {
    let run =
        json_of("sample ising --size 8x4 --temperature 2.5 --device gpu --seed 18446744073709551615", 0);
    let expected =
        "version model device seed update chains warmup draws thin updates seconds converged ending results";
    assert_eq!(keys(&run).join(" "), expected);
    assert_eq!((&run["seed"], &run["model"]["size"]), (&json!(u64::MAX), &json!([8, 4])));
    assert_ne!(run["device"]["kind"], "cpu");
    let result = &run["results"][0];
    assert_eq!(keys(result), ["beta", "acceptance", "converged", "reason", "estimates", "histograms"]);
    assert_eq!(result["beta"], 0.4);
    assert_eq!(keys(&result["estimates"]["energy"]), ["mean", "mcse", "sd", "ess", "rhat"]);
    assert_eq!(keys(&result["estimates"]["specific_heat"]), ["mean", "mcse"]);
    assert_eq!(keys(&result["histograms"]["energy"]), ["edges", "counts", "below", "above"]);
}

#[test]
fn sample_without_a_gpu_runs_on_the_cpu_and_says_so() {
    let (text, _) =
        finish(&mut without_gpu("sample mixture --weights 3,7 --means -2,3 --sds 1,0.5 --seed 1"), 0);
    assert!(
        text.starts_with("Gaussian mixture: weights 0.3, 0.7; means -2, 3; sds 1, 0.5\nDevice: CPU"),
        "{text}"
    );
    assert!(
        ["no hardware GPU", "weight[2]", "█", "Converged"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn asking_for_a_gpu_without_one_fails_and_says_how_to_get_one() {
    for line in ["check mixture", "sample ising --device gpu", "bench --device hardware"] {
        assert!(finish(&mut without_gpu(line), 1).1.contains("mesa-vulkan-drivers"));
    }
    assert!(finish(&mut without_gpu("devices"), 0).0.starts_with("cpu "));
}

#[test]
fn devices_lists_what_an_index_picks() {
    let listed = json_of("devices", 0);
    assert_eq!(json_of("sample mixture --device 0 --seed 1", 0)["device"], listed["devices"][0]);
    assert_eq!(listed["devices"].as_array().unwrap().last().unwrap()["kind"], "cpu");
}

#[test]
fn bare_checks_pass() {
    let (text, _) = finish(&mut command("check mixture --seed 1"), 0);
    assert!(text.contains("histogram of x: GPU vs CPU") && text.contains("PASSED"), "{text}");
    let check = json_of("check ising --seed 1", 0);
    assert_eq!((&check["passed"], &check["gpu"]["update"]), (&json!(true), &json!("metropolis")));
    assert_eq!(check["tests"][2], json!({"name": "same bits from one seed: GPU vs CPU", "passed": true}));
    let edges = |side: &str| &check[side]["results"][0]["histograms"]["energy"]["edges"];
    assert_eq!(edges("gpu"), edges("cpu"));
}

#[test]
fn every_lattice_model_passes_its_check() {
    for model in [
        "ising --size 5x3 --update cluster --temperature 2:3:3",
        "ising --size 3x3 --geometry honeycomb --coupling -1 --field 0.3 --boundary open",
        "ising --size 4x4 --geometry triangular --coupling -1 --beta 1.5 --update tempering",
        "spin-glass --size 3x3x2 --disorder 32 --beta 1 --update tempering",
        "potts --size 3x3 --beta 1",
        "xy --size 16 --beta 1",
        "xy --size 2x2 --boundary open --beta 3 --update tempering",
    ] {
        let check = json_of(&format!("check {model} --seed 1"), 0);
        let names: Vec<_> =
            check["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap()).collect();
        assert!(names.iter().any(|name| name.starts_with("mean of specific_heat: GPU vs exact")), "{model}");
        assert_eq!(names[2].starts_with("same bits"), !model.starts_with("xy"));
    }
}

#[test]
fn a_bare_check_of_a_glass_passes() {
    assert_eq!(json_of("check spin-glass --seed 1", 0)["gpu"]["update"], "tempering");
}

#[test]
fn a_scan_has_a_row_for_each_temperature_in_the_order_given() {
    let run = json_of("sample potts --size 4x4 --temperature 2.5:2:6 --seed 1", 0);
    let betas: Vec<f64> =
        run["results"].as_array().unwrap().iter().map(|result| result["beta"].as_f64().unwrap()).collect();
    assert_eq!(betas, [2.5, 2.4, 2.3, 2.2, 2.1, 2.0].map(f64::recip));
    let (text, _) = finish(&mut command("sample ising --size 4x4 --temperature 3,2 --seed 1"), 0);
    assert!(text.contains("2 temperatures from 3 to 2") && text.contains("\n3  0.3333333"), "{text}");
}

#[test]
fn exact_gives_means_and_the_cdf() {
    let result = &json_of("exact mixture --means 2 --sds 3 --range -1:5 --bins 2", 0)["results"][0];
    assert_eq!(result["estimates"], json!({"x": {"mean": 2.0}, "weight[1]": {"mean": 1.0}}));
    assert_eq!(result["distributions"]["x"]["sd"], 3.0);
    assert!((result["distributions"]["x"]["cdf"][2].as_f64().unwrap() - 0.841344746069).abs() < 1e-9);
    assert!(finish(&mut command("exact ising --size 1024x1024"), 0).0.contains("-1.10607920375"));
}

#[test]
fn untrusted_runs_are_printed_with_their_own_status() {
    let run = json_of(
        "sample mixture --weights 1,9 --means -100,100 --sds 1,1 --update metropolis --device cpu",
        3,
    );
    assert_eq!(run["converged"], false);
    assert_eq!(
        json_of("sample ising --draws 1e12 --time-limit 0.2s --device cpu", 4)["ending"],
        "time_limit"
    );
    assert_eq!(json_of("check ising --warmup 0 --draws 8", 3)["passed"], false);
    assert!(
        finish(&mut command("sample ising --chains 1 --warmup 0 --draws 1 --bins 1"), 3)
            .0
            .contains("NOT CONVERGED")
    );
}

#[test]
fn bad_options_get_status_2_and_their_cause() {
    for (line, cause) in [
        ("sample mixture --means 0,1 --sds 1,-1", "component 2: the sd is -1"),
        ("sample mixture --means 0 --sds 0", "positive"),
        (
            "sample mixture --weights 1,2 --means 0,1,2 --sds 1,1,1",
            "unequal lengths: weights has 2 and means has 3",
        ),
        ("sample mixture --means nan --sds 1", "NaN"),
        ("sample mixture --means 0 --sds inf", "finite"),
        ("sample mixture --weights -1,2 --means 0,1 --sds 1,1", "component 1: the weight is -1"),
        ("sample mixture --weights 0 --means 0 --sds 1", "positive"),
        ("sample mixture --means 0,1e15 --sds 1,1", "f64 cannot resolve"),
        ("sample mixture --means 1e20 --sds 1", "f64 cannot resolve"),
        ("sample mixture --means 0,1e8 --sds 1,1 --device gpu", "f32 cannot resolve"),
        ("sample mixture --means 0,x --sds 1,1", "'x' is not a number"),
        ("sample mixture --means 0", "--sds"),
        ("sample mixture --update gibbs", "no --update gibbs"),
        ("sample mixture missing.toml", "missing.toml"),
        ("sample mixture --range 2:1", "--range"),
        ("sample mixture --bins 0", "--bins"),
        ("sample mixture --chains 0", "--chains"),
        ("sample mixture --chains 1e30", "limit"),
        ("sample mixture --draws 1e15 --thin 10", "limit"),
        ("sample mixture --thin 0", "--thin"),
        ("sample mixture --ess 0", "--ess"),
        ("sample mixture --time-limit soon", "90s"),
        ("sample mixture --device 99", "metrogpu devices"),
        ("sample ising --size 2x2x2x2", "1 to 3 sides"),
        ("sample ising --size 8 --geometry honeycomb", "two sides"),
        ("sample ising --beta 0.1:0.2", "FROM:TO:COUNT"),
        ("sample ising --beta 0.1:0.2:1e9", "limit of 1000"),
        ("sample ising --temperature 2,3,2", "given twice"),
        ("sample ising --coupling nan", "coupling is NaN"),
        ("sample ising --field 0.1 --update cluster", "without a field"),
        ("sample ising --size 3x3 --coupling -1 --update cluster", "without frustration"),
        ("sample ising --size 4096x4096 --update tempering", "limit"),
        ("sample spin-glass --update cluster", "without frustration"),
        ("sample spin-glass --disorder 0", "--disorder is 0"),
        ("sample potts --q 1", "q is 1"),
        ("sample potts --update gibbs", "no --update gibbs"),
        ("sample xy --size 5x5 --coupling -1 --update cluster", "without frustration"),
        ("exact potts", "no exact answer within reach"),
        ("sample ising --size 0x4", "positive"),
        ("sample ising --size 64by64", "64x64"),
        ("sample ising --size 99999999998x99999999998", "limit"),
        ("sample ising --size 32768x32768 --chains 200", "limit of 128"),
        ("sample ising --beta -1", "beta is -1"),
        ("sample ising --beta nan", "NaN"),
        ("sample ising --temperature 0", "temperature is 0"),
        ("sample ising --beta 1 --temperature 1", "cannot be used with"),
        ("sample ising --update direct", "no --update direct"),
        ("check ising --device cpu", "must name a GPU"),
        ("check ising --chains 8", "at least 32 chains"),
    ] {
        assert_refused(&mut command(line), cause);
    }
}

fn with_file(line: &str, name: &str, contents: &[u8], test: impl FnOnce(&mut Command)) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    test(command(line).arg(folder.path().join(name)));
}

#[test]
fn files_read_alike_however_they_are_saved() {
    let toml = "# two blobs\nweights = [1, 3]\nmeans = [[0, 1], [4, -1e0]]\nsds = [2, [1, 0.5]]\n";
    let json = r#"{"weights": [0.25, 0.75], "means": [[0, 1], [4, -1]], "covariances": [[[4, 0], [0, 4]], [[1, 0], [0, 0.25]]]}"#;
    let utf16: Vec<u8> = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", toml.replace('\n', "\r\n"));
    for (name, contents) in [
        ("a.toml", toml.as_bytes()),
        ("a.txt", windows.as_bytes()),
        ("a", json.as_bytes()),
        ("A.JSON", &utf16),
    ] {
        with_file("exact mixture --json", name, contents, |command| {
            let exact: Value = serde_json::from_str(&finish(command, 0).0).unwrap();
            assert_eq!(exact["results"][0]["estimates"]["x[2]"]["mean"], -0.5, "{name}");
            assert_eq!(exact["results"][0]["distributions"]["x[1]"]["sd"], 4.75f64.sqrt(), "{name}");
        });
    }
}

#[test]
fn bad_files_get_status_2_and_their_cause() {
    let too_many = format!("means = {:?}\nsds = [1]", vec![0; 513]);
    let too_wide = format!("means = [{:?}]\nsds = [1]", vec![0; 33]);
    for (contents, cause) in [
        (
            "means = [[0, 0]]\ncovariances = [[[1, 2], [2, 1]]]",
            "component 1: the covariance is not positive definite",
        ),
        ("means = [[0, 0]]\ncovariances = [[[0.1, 0.3], [0.3, 0.9]]]", "not positive definite"),
        ("means = [[0, 0]]\ncovariances = [[[1, 0.5], [0, 1]]]", "not symmetric at row 2, column 1"),
        ("means = [[0, 0]]\ncovariances = [[[1, nan], [nan, 1]]]", "NaN"),
        ("means = [[0, 0]]\ncovariances = [[[1, 0]]]", "2×2"),
        ("means = [[0, 0], [1]]\nsds = [1, 1]", "component 2: the mean has length 1"),
        ("means = [0]\nsds = [1]\ncovariances = [1]", "either sds or covariances"),
        ("means = [0]\nsds = [1]\nweight = [1]", "unknown field `weight`"),
        ("means = [0]\nsds = ['1']", "line 2"),
        ("means = []\nsds = []", "empty"),
        ("{\"means\": [0, 1", "line 1"),
        ("{\"means\": [NaN], \"sds\": [1]}", "NaN"),
        ("", "means"),
        (&too_many, "limit of 512"),
        (&too_wide, "limit of 32"),
    ] {
        with_file("sample mixture", "bad.toml", contents.as_bytes(), |command| {
            assert_refused(command, cause)
        });
    }
}

#[test]
fn the_example_file_samples() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/two-blobs.toml");
    assert!(
        finish(command("sample mixture --seed 1").arg(path), 0).0.contains("2 components in 2 dimensions")
    );
}

#[test]
fn completions_name_the_options() {
    assert!(finish(&mut command("completions bash"), 0).0.contains("--temperature"));
}
