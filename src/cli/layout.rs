//! Tables and histograms as text.

use crate::tables::Table;
use crate::text::to_precision;

const MAX_ROWS: usize = 20;

/// Rows under a heading, the first column set left and the others right.
pub fn table(Table { heading, rows }: Table) -> String {
    // A label from a file must not steer the terminal.
    let shown = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows: Vec<Vec<String>> =
        [heading].into_iter().chain(rows).map(|row| row.into_iter().map(shown).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let set = |(column, (cell, &width))| {
            if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") }
        };
        row.iter().zip(&widths).enumerate().map(set).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// One column of a histogram: the shares below the edges, of each bin, and above the edges.
pub struct Series<'a> {
    pub title: &'a str,
    pub shares: Vec<f64>,
    pub bar_width: usize,
}

/// Histograms over the same edges, side by side. Neighbouring bins merge to fit a screen.
pub fn histograms(name: &str, edges: &[f64], series: &[Series]) -> String {
    let bins = edges.len() - 1;
    let merged = bins.div_ceil(MAX_ROWS);
    let edge = |index: usize| to_precision(edges[index], edges[1] - edges[0]);
    let label_width = edge(0).len().max(edge(bins).len());
    let mut rows = vec![(format!("below {}", edge(0)), 0..1)];
    for first in (0..bins).step_by(merged) {
        let end = bins.min(first + merged);
        rows.push((
            format!("{:>label_width$} to {:>label_width$}", edge(first), edge(end)),
            first + 1..end + 1,
        ));
    }
    rows.push((format!("above {}", edge(bins)), bins + 1..bins + 2));

    let shares = |cells: &std::ops::Range<usize>| {
        series.iter().map(|one| one.shares[cells.clone()].iter().sum()).collect::<Vec<f64>>()
    };
    let mut rows: Vec<(String, Vec<f64>)> =
        rows.into_iter().map(|(label, cells)| (label, shares(&cells))).collect();
    let is_visible = |row: &(String, Vec<f64>)| row.1.iter().any(|&share| share >= 5e-5);
    rows.truncate(rows.iter().rposition(is_visible).map_or(0, |last| last + 1));
    rows.drain(..rows.iter().position(is_visible).unwrap_or(0));

    let tallest = rows.iter().flat_map(|row| &row.1).copied().fold(0.0, f64::max);
    let cell = |(one, share): (&Series, f64)| {
        let bar = "█".repeat((share / tallest * one.bar_width as f64).round() as usize);
        format!("{:6.2}% {bar:<width$}", 100.0 * share, width = one.bar_width)
    };
    let titles: Vec<String> =
        series.iter().map(|one| format!("{:>7} {:width$}", one.title, "", width = one.bar_width)).collect();
    let heading: Vec<&str> = [name].into_iter().chain(titles.iter().map(String::as_str)).collect();
    table(Table::new(
        &heading,
        rows.into_iter()
            .map(|(label, shares)| [label].into_iter().chain(series.iter().zip(shares).map(cell)).collect()),
    ))
}
