//! The HTML page and the CSV table.

use crate::finish;
use crate::scratch::Scratch;
use metrogpu::report::{csv_table, runs_page};
use metrogpu::{Device, Settings, SpinModel, sample};
use std::fs;

/// The page, after requiring that it loads nothing and holds no undefined number.
fn page(scratch: &Scratch, name: &str) -> String {
    let page = fs::read_to_string(scratch.path(name)).unwrap();
    assert!(["<script", "src=", "href=", "url(", "NaN"].iter().all(|part| !page.contains(part)), "{name}");
    page
}

#[test]
fn a_page_has_the_verdict_and_a_plot_of_everything() {
    let scratch = Scratch::new();
    for (line, status, verdict, plots) in [
        ("sample mixture", 0, "Converged", 2),
        ("sample mixture --means 1e8 --sds 0.01", 0, "Converged", 2),
        ("sample ising --size 8x8", 0, "Converged", 7),
        ("sample ising --size 2x2 --beta 9 --warmup 0 --draws 1 --chains 1 --bins 1", 3, "NOT CONVERGED", 7),
        ("check ising --size 4x4", 0, "PASSED", 10),
        ("sample potts --size 3x3 --beta 0.5,1", 0, "against temperature", 15),
        ("sample spin-glass --size 3x3 --disorder 4", 0, "Tempering", 7),
    ] {
        scratch.json(&format!("{line} --seed 1 --report page.html --force"), status);
        let page = page(&scratch, "page.html");
        assert!(page.contains(verdict) && page.contains("exact"), "{line}");
        assert_eq!(page.matches("<svg").count(), plots, "{line}");
    }
}

#[test]
fn show_gives_a_row_per_model_and_temperature() {
    let scratch = Scratch::new();
    let runs = [(4, 2.0), (4, 2.5), (8, 2.0), (8, 2.5)].map(|(side, temperature)| {
        let name = format!("{side}-{temperature}.zarr");
        let run = scratch.json(
            &format!("sample ising --size {side}x{side} --temperature {temperature} --seed 1 --out {name}"),
            0,
        );
        (name, f64::from(side), temperature, run)
    });
    let names: Vec<_> = runs.iter().map(|run| &run.0).collect();
    let (table, _) = finish(scratch.command("show --csv --report scan.html").args(names), 0);
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), runs.len());
    for (row, (name, side, temperature, run)) in rows.iter().zip(&runs) {
        let number = |column: &str| row[column].parse::<f64>().unwrap();
        let binder = &run["results"][0]["estimates"]["binder"];
        assert_eq!((&row["run"], number("side"), number("temperature")), (name, *side, *temperature));
        assert!(binder["mean"] == number("binder") && binder["mcse"] == number("binder_mcse"));
    }
    let page = page(&scratch, "scan.html");
    assert!(["against temperature", "size 4x4", "size 8x8"].iter().all(|part| page.contains(part)));
}

#[test]
fn names_and_labels_stay_text() {
    let mut run =
        sample(&SpinModel::ising([4, 4], 0.4).unwrap(), &Settings::default(), &Device::cpu()).unwrap();
    let (script, outcome) = ("</text><script>alert(1)</script>", &mut run.results[0]);
    outcome.estimates.insert("=1+1".into(), outcome.estimates["energy"]);
    outcome.estimates.insert(script.into(), outcome.estimates["energy"]);
    outcome.histograms.insert(script.into(), outcome.histograms["energy"].clone());
    run.device.name = script.into();
    let runs = [(script, &run), ("=HYPERLINK(\"a\",\"b\")", &run)];

    let page = runs_page(&runs).unwrap();
    assert!(!page.contains("<script") && page.contains("Stored in: &lt;/text&gt;&lt;script&gt;"));
    let table = csv_table(&runs);
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    assert!(reader.headers().unwrap().iter().any(|title| title == "'=1+1_mcse"));
    let names: Vec<String> = reader.records().map(|row| row.unwrap()[0].into()).collect();
    assert_eq!(names, [script, "'=HYPERLINK(\"a\",\"b\")"]);
}
