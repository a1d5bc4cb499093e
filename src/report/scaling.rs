//! Several runs side by side, as a finite-size scaling plot needs them.

use super::Named;
use crate::text::spreadsheet_text;
use crate::{Outcome, Run};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

/// A model's parameters that fit in a cell, its temperature aside.
fn parameters(run: &Run) -> IndexMap<&str, String> {
    let cell = |name: &str, value: &Value| match value {
        Value::Array(sides) if name == "size" => {
            Some(sides.iter().map(Value::to_string).collect::<Vec<_>>().join("x"))
        }
        Value::String(text) if !["terms", "program", "data", "init"].contains(&name) => {
            Some(spreadsheet_text(text))
        }
        Value::Number(number) if name != "beta" => Some(number.to_string()),
        _ => None,
    };
    let fields = run.model.as_object().into_iter().flatten();
    let mut cells: IndexMap<_, _> = fields
        .filter_map(|(name, value)| {
            Some((if name == "name" { "model" } else { name.as_str() }, cell(name, value)?))
        })
        .collect();
    cells.extend(
        run.model["size"]
            .as_array()
            .and_then(|sides| sides.iter().filter_map(Value::as_u64).max())
            .map(|side| ("side", side.to_string())),
    );
    cells
}

pub fn estimate_names<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> IndexSet<&'a str> {
    outcomes.flat_map(|outcome| outcome.estimates.keys().map(String::as_str)).collect()
}

/// The results at finite temperatures, coldest first, by the parameters in which their models differ.
pub fn series<'a>(runs: &[Named<'a>]) -> Vec<(String, Vec<&'a Outcome>)> {
    let all: Vec<_> = runs.iter().map(|(_, run)| parameters(run)).collect();
    let mut series: IndexMap<String, Vec<&Outcome>> = IndexMap::new();
    for ((_, run), own) in runs.iter().zip(&all) {
        let differs = |(name, value): &(&&str, &String)| {
            **name != "side" && all.iter().any(|other| other.get(*name) != Some(value))
        };
        let label: Vec<_> =
            own.iter().filter(differs).map(|(name, value)| format!("{name} {value}")).collect();
        series
            .entry(label.join(", "))
            .or_default()
            .extend(run.results.iter().filter(|outcome| outcome.beta > Some(0.0)));
    }
    series.retain(|_, outcomes| !outcomes.is_empty());
    series
        .values_mut()
        .for_each(|outcomes| outcomes.sort_by(|a, b| b.beta.partial_cmp(&a.beta).expect("betas are finite")));
    series.into_iter().collect()
}

/// One row per run and temperature, with each estimate and its error. An undefined value is empty.
pub fn csv_table(runs: &[Named]) -> String {
    let all: Vec<_> = runs.iter().map(|(_, run)| parameters(run)).collect();
    let names: IndexSet<&str> = all.iter().flat_map(IndexMap::keys).copied().collect();
    let estimates = estimate_names(runs.iter().flat_map(|(_, run)| &run.results));
    let fixed = ["run"].into_iter().chain(names.iter().copied()).chain([
        "beta",
        "temperature",
        "chains",
        "draws",
        "converged",
    ]);
    let measured = estimates.iter().flat_map(|name| [name.to_string(), format!("{name}_mcse")]);
    let mut rows: Vec<Vec<String>> =
        vec![fixed.map(String::from).chain(measured).map(|title| spreadsheet_text(&title)).collect()];

    let number = |value: Option<f64>| {
        value.filter(|value| !value.is_nan()).map_or(String::new(), |value| format!("{value:?}"))
    };
    for ((name, run), own) in runs.iter().zip(&all) {
        for outcome in &run.results {
            let mut row = vec![spreadsheet_text(name)];
            row.extend(names.iter().map(|name| own.get(name).cloned().unwrap_or_default()));
            row.extend([outcome.beta, outcome.beta.map(f64::recip)].map(number));
            row.extend([run.chains.to_string(), run.draws.to_string(), outcome.converged.to_string()]);
            let found = estimates.iter().map(|name| outcome.estimates.get(*name));
            row.extend(
                found
                    .flat_map(|found| [found.map(|found| found.mean), found.map(|found| found.mcse)])
                    .map(number),
            );
            rows.push(row);
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().for_each(|row| writer.write_record(row).expect("the rows are equally long"));
    String::from_utf8(writer.into_inner().expect("memory takes every write")).expect("the cells are text")
}
