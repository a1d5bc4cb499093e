//! The HTML pages. The templates escape every text; only the plots go in as they are.

use super::plots::{self, PALETTE};
use super::{Named, picture, scaling};
use crate::tables::{self, Table};
use crate::{Check, ExactOutcome, ExactReport, Outcome, Result, Run, model_from_json};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

/// A page of one run or several. With several temperatures it begins with the estimates against them.
pub fn runs_page(runs: &[Named]) -> Result<String> {
    let sections =
        runs.iter().map(|&named| run_section(named, runs.len() == 1)).collect::<Result<Vec<_>>>()?;
    let title = match runs {
        [(_, run)] => model_from_json(&run.model)?.to_string(),
        _ => format!("{} runs", runs.len()),
    };
    let untrusted = runs.iter().filter(|(_, run)| !run.converged).count();
    let body = html! {
        @if runs.len() > 1 {
            @if untrusted == 0 { (verdict(true, "Every run has converged.")) }
            @else { (verdict(false, &format!("{untrusted} of these runs have NOT CONVERGED."))) }
            (against_temperature(runs)?)
        }
        @for section in sections { (section) }
    };
    Ok(page(&title, body))
}

/// A page that lays the CPU's histograms over the GPU's.
pub fn check_page(check: &Check) -> Result<String> {
    let (gpu, cpu, exact) = (&check.gpu.results[0], &check.cpu.results[0], &check.exact.results[0]);
    let body = html! {
        (verdict(check.passed, &tables::check_verdict(check)))
        @for fact in tables::check_facts(check) { p { (fact) } }
        (histograms(&[("GPU", gpu), ("CPU", cpu)], exact)?)
        .row { (table(&tables::comparison(check, 0))) (table(&tables::tests(check))) (picture::figure(&check.gpu.preview)) }
        (traces(&check.gpu)?)
    };
    Ok(page(&model_from_json(&check.gpu.model)?.to_string(), body))
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content="metrogpu";
                meta name="viewport" content="width=device-width";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

fn run_section((name, run): Named, is_alone: bool) -> Result<Markup> {
    let (model, outcome) = (model_from_json(&run.model)?, &run.results[0]);
    let edges = |name: &str| outcome.histograms.get(name).map(|histogram| histogram.edges.clone());
    let exact = ExactReport::at_edges(model.as_ref(), &model.exact(), edges);
    Ok(html! {
        @if !is_alone { h1 { (model) } }
        (verdict(run.converged, &tables::run_verdict(run)))
        @if !name.is_empty() { p { "Stored in: " (name) } }
        @for fact in tables::run_facts(run) { p { (fact) } }
        .row { (table(&tables::estimates(outcome))) (picture::figure(&run.preview)) }
        (histograms(&[("draws", outcome)], &exact.results[0])?)
        (traces(run)?)
    })
}

fn verdict(is_trusted: bool, text: &str) -> Markup {
    html! { p.verdict.trusted[is_trusted] { (text) } }
}

fn table(table: &Table) -> Markup {
    html! {
        table {
            tr { @for title in &table.heading { th { (title) } } }
            @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
        }
    }
}

fn key<'a>(entries: impl Iterator<Item = (&'a str, RGBColor)>) -> Markup {
    html! {
        p { @for (label, RGBColor(red, green, blue)) in entries {
            span.key { i style=(format!("background: rgb({red} {green} {blue})")) {} (label) }
        } }
    }
}

/// One side's histograms or two sides', over the exact ones.
fn histograms(sides: &[(&str, &Outcome)], exact: &ExactOutcome) -> Result<Markup> {
    let labels = sides.iter().map(|&(label, _)| label).zip(PALETTE);
    let exact_label = (!exact.distributions.is_empty()).then_some(("exact", plots::EXACT));
    Ok(html! {
        h2 { "Histograms" }
        (key(labels.chain(exact_label)))
        .row { @for (name, first) in &sides[0].1.histograms {
            @let sampled: Vec<_> = sides.iter().map(|(_, outcome)| outcome.histograms[name].cell_shares()).collect();
            @let exact = exact.distributions.get(name).map(|exact| exact.cell_shares());
            @let outside = sampled[0][0] + sampled[0][first.counts.len() + 1];
            figure {
                (plots::histogram(name, &first.edges, &sampled, exact.as_deref())?)
                @if outside >= 5e-5 { figcaption { (format!("{:.2}% of the draws lie outside", 100.0 * outside)) } }
                @if let [gpu, cpu] = &sampled[..] { (plots::residuals(&first.edges, gpu, cpu)?) }
            }
        } }
    })
}

fn traces(run: &Run) -> Result<Markup> {
    let preview = &run.preview;
    Ok(html! {
        @if !preview.traces.is_empty() { h2 { "Traces of the first chains" } }
        .row { @for (name, chains) in &preview.traces { (plots::traces(name, chains, preview.stride)?) } }
    })
}

fn against_temperature(runs: &[Named]) -> Result<Markup> {
    let series = scaling::series(runs);
    if series.iter().all(|(_, outcomes)| outcomes.len() < 2) {
        return Ok(html! {});
    }
    let outcomes = series.iter().flat_map(|(_, outcomes)| outcomes);
    Ok(html! {
        h2 { "Estimates against temperature" }
        p { "Bars span one standard error each way. A hollow point has not converged." }
        @if series.len() > 1 { (key(series.iter().map(|(label, _)| label.as_str()).zip(PALETTE.into_iter().cycle()))) }
        .row { @for name in scaling::estimate_names(outcomes.copied()) {
            (plots::against_temperature(name, series.iter().map(|(_, outcomes)| &outcomes[..]))?)
        } }
    })
}
