//! The plots, as inline SVG.

use crate::text::brief;
use crate::{Error, Outcome, Result};
use maud::{Markup, PreEscaped};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use std::ops::Range;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const PALETTE: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
pub const EXACT: RGBColor = BLACK;
const WIDTH: u32 = 410;
const HEIGHT: u32 = 250;

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The finite values' range, with a margin.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let finite = values.filter(|value| value.is_finite());
    let (low, high) =
        finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    let margin = if high > low {
        (0.05 * (high - low)).max(1e-14 * high.abs())
    } else {
        (0.01 * high.abs()).max(1e-3)
    };
    low - margin..high + margin
}

/// An axis, which counts from a round origin where its labels would otherwise be long.
struct Axis {
    title: String,
    range: Range<f64>,
    origin: f64,
}

impl Axis {
    fn new(title: &str, range: Range<f64>) -> Self {
        let unit = 10f64.powf((range.end - range.start).log10().ceil());
        let origin = if range.start.abs() > 1e3 * unit { (range.end / unit).round() * unit } else { 0.0 };
        let title = if origin == 0.0 { title.into() } else { format!("{title} {:+}", -origin) };
        Self { title, range, origin }
    }

    fn label(&self, value: f64) -> String {
        let unit = 10f64.powf((self.range.end - self.range.start).log10().floor() - 2.0);
        brief(((value - self.origin) / unit).round() * unit + 0.0)
    }
}

fn plot(height: u32, x: Axis, y: Axis, draw: impl FnOnce(&mut Chart) -> Drawn) -> Result<Markup> {
    let mut svg = String::new();
    let render = |svg: &mut String| {
        let area = SVGBackend::with_string(svg, (WIDTH, height)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .x_label_area_size(if x.title.is_empty() { 20 } else { 40 })
            .y_label_area_size(64)
            .build_cartesian_2d(x.range.clone(), y.range.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.07))
            .label_style(("sans-serif", 14))
            .axis_desc_style(("sans-serif", 16))
            .x_labels(7)
            .y_labels(height as usize / 36 + 1)
            .x_label_formatter(&|&value| x.label(value))
            .y_label_formatter(&|&value| y.label(value))
            .x_desc(&x.title)
            .y_desc(&y.title)
            .draw()?;
        draw(&mut chart)?;
        area.present()
    };
    render(&mut svg).map_err(|error| Error::Storage(format!("cannot draw the report: {error}")))?;
    Ok(PreEscaped(svg))
}

/// Each bin's ends and density, from the shares of the cells.
fn densities<'a>(edges: &'a [f64], shares: &'a [f64]) -> impl Iterator<Item = (f64, f64, f64)> + 'a {
    edges.windows(2).zip(&shares[1..]).map(|(ends, share)| (ends[0], ends[1], share / (ends[1] - ends[0])))
}

fn edge_axis(title: &str, edges: &[f64]) -> Axis {
    Axis::new(title, edges[0]..edges[edges.len() - 1])
}

/// The first histogram as bars, any other as steps over them, and the exact one as a curve.
pub fn histogram(name: &str, edges: &[f64], sampled: &[Vec<f64>], exact: Option<&[f64]>) -> Result<Markup> {
    let all = sampled.iter().map(Vec::as_slice).chain(exact).flat_map(|shares| densities(edges, shares));
    let top = span(all.map(|(.., density)| density).chain([0.0])).end;
    plot(HEIGHT, edge_axis(name, edges), Axis::new("density", 0.0..top), |chart| {
        let bar =
            |(from, to, density)| Rectangle::new([(from, 0.0), (to, density)], PALETTE[0].mix(0.45).filled());
        chart.draw_series(densities(edges, &sampled[0]).map(bar))?;
        for (shares, colour) in sampled.iter().zip(PALETTE).skip(1) {
            let steps =
                densities(edges, shares).flat_map(|(from, to, density)| [(from, density), (to, density)]);
            chart.draw_series(LineSeries::new(steps, colour.stroke_width(2)))?;
        }
        let curve = exact.into_iter().flat_map(|shares| densities(edges, shares));
        chart
            .draw_series(LineSeries::new(
                curve.map(|(from, to, density)| (from.midpoint(to), density)),
                EXACT,
            ))
            .map(drop)
    })
}

pub fn residuals(edges: &[f64], gpu: &[f64], cpu: &[f64]) -> Result<Markup> {
    let differences: Vec<f64> = gpu.iter().zip(cpu).map(|(gpu, cpu)| gpu - cpu).collect();
    let range = span(densities(edges, &differences).flat_map(|(.., density)| [density, -density]));
    plot(HEIGHT / 2, edge_axis("", edges), Axis::new("GPU − CPU", range), |chart| {
        let bar = |(from, to, density)| Rectangle::new([(from, 0.0), (to, density)], BLACK.mix(0.5).filled());
        chart.draw_series(densities(edges, &differences).map(bar)).map(drop)
    })
}

pub fn traces(name: &str, chains: &[Vec<f64>], stride: u64) -> Result<Markup> {
    let last = (chains[0].len().max(2) - 1) as f64 * stride as f64;
    plot(
        HEIGHT * 4 / 5,
        Axis::new("draw", 0.0..last),
        Axis::new(name, span(chains.iter().flatten().copied())),
        |chart| {
            for (chain, colour) in chains.iter().zip(PALETTE) {
                let points = (0..).zip(chain).map(|(point, &value)| ((point * stride) as f64, value));
                chart.draw_series(LineSeries::new(points, colour.mix(0.6)))?;
            }
            Ok(())
        },
    )
}

/// Each series is in the order of its temperatures.
pub fn against_temperature<'a>(
    name: &str,
    series: impl Iterator<Item = &'a [&'a Outcome]>,
) -> Result<Markup> {
    let point = |outcome: &&Outcome| {
        let estimate = outcome.estimates.get(name).filter(|estimate| estimate.mean.is_finite())?;
        Some((outcome.beta?.recip(), estimate.mean, estimate.mcse.max(0.0), outcome.converged))
    };
    let series: Vec<Vec<_>> = series.map(|outcomes| outcomes.iter().filter_map(point).collect()).collect();
    let x = span(series.iter().flatten().map(|point| point.0));
    let y = span(series.iter().flatten().flat_map(|&(_, mean, error, _)| [mean - error, mean + error]));
    plot(HEIGHT, Axis::new("temperature", x), Axis::new(name, y), |chart| {
        for (points, colour) in series.iter().zip(PALETTE.into_iter().cycle()) {
            chart.draw_series(LineSeries::new(
                points.iter().map(|point| (point.0, point.1)),
                colour.mix(0.5),
            ))?;
            chart.draw_series(points.iter().map(|&(temperature, mean, error, converged)| {
                let style = if converged { colour.filled() } else { colour.into() };
                ErrorBar::new_vertical(temperature, mean - error, mean, mean + error, style, 6)
            }))?;
        }
        Ok(())
    })
}
