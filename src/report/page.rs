//! The HTML pages. The templates escape every text; only the plots go in as they are.

use super::plots::{self, PALETTE};
use super::{Named, picture, scaling};
use crate::tables::{self, Table};
use crate::{Check, Detail, ExactOutcome, ExactReport, Outcome, Result, Run, model_from_json};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

/// The temperatures of a scan whose histograms and traces are drawn.
const MAX_DETAILED: usize = 12;
const MAX_PLOTTED: usize = 40;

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
    let (gpu, cpu) = (&check.gpu, &check.cpu);
    let at_temperature = |result: usize| {
        Ok(html! {
            (histograms(&[("GPU", &gpu.results[result]), ("CPU", &cpu.results[result])], &check.exact.results[result])?)
            .row { (table(&tables::comparison(check, result))) (picture::figure(&gpu.details[result])) }
            (traces(&gpu.details[result])?)
        })
    };
    let body = html! {
        (verdict(check.passed, &tables::check_verdict(check)))
        @for fact in tables::check_facts(check) { p { (fact) } }
        (by_temperature(gpu, at_temperature)?)
        (table(&tables::tests(check)))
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
    let model = model_from_json(&run.model)?;
    let exact = ExactReport::beside(model.as_ref(), run);
    let at_temperature = |result: usize| {
        Ok(html! {
            .row { (table(&tables::estimates(&run.results[result]))) (picture::figure(&run.details[result])) }
            (histograms(&[("draws", &run.results[result])], &exact.results[result])?)
            (traces(&run.details[result])?)
        })
    };
    Ok(html! {
        @if !is_alone { h1 { (model) } }
        (verdict(run.converged, &tables::run_verdict(run)))
        @if !name.is_empty() { p { "Stored in: " (name) } }
        @for fact in tables::run_facts(run) { p { (fact) } }
        @if is_alone { (against_temperature(&[(name, run)])?) }
        @if run.results.len() > 1 { (table(&tables::scan(&run.results))) }
        (by_temperature(run, at_temperature)?)
    })
}

/// A run's one result, or some of a scan's, evenly spaced and each folded away.
fn by_temperature(run: &Run, section: impl Fn(usize) -> Result<Markup>) -> Result<Markup> {
    let (last, shown) = (run.results.len() - 1, run.results.len().min(MAX_DETAILED));
    if last == 0 {
        return section(0);
    }
    Ok(html! {
        @for result in (0..shown).map(|index| index * last / (shown - 1)) {
            details { summary { (tables::temperature(run.results[result].beta)) } (section(result)?) }
        }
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
        .row { @for (name, first) in sides[0].1.histograms.iter().take(MAX_PLOTTED) {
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

fn traces(detail: &Detail) -> Result<Markup> {
    Ok(html! {
        @if !detail.traces.is_empty() { h2 { "Traces of the first chains" } }
        .row { @for (name, chains) in detail.traces.iter().take(MAX_PLOTTED) { (plots::traces(name, chains, detail.stride)?) } }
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
        .row { @for name in scaling::estimate_names(outcomes.copied()).into_iter().take(tables::MAX_SCANNED) {
            (plots::against_temperature(name, series.iter().map(|(_, outcomes)| &outcomes[..]))?)
        } }
    })
}
