//! A lattice as a picture.

use crate::{Detail, Picture};
use maud::{Markup, html};
use std::fmt::Write;

const SIDE: usize = 220;

pub fn figure(detail: &Detail) -> Markup {
    let Some(picture @ &Picture { shape: [rows, columns], levels, .. }) = detail.picture.as_ref() else {
        return html! {};
    };
    let colour = |value: u8| match levels {
        2 => ["#f2e6c9", "#1f4e79"][usize::from(value)].into(),
        _ => format!("hsl({} 60% 55%)", 360 * u32::from(value) / u32::from(levels)),
    };
    html! {
        figure {
            svg width=(SIDE) height=((SIDE * rows / columns).max(20)) viewBox=(format!("0 0 {columns} {rows}"))
                preserveAspectRatio="none" shape-rendering="crispEdges" {
                @for value in 0..levels { path d=(outline(picture, value)) stroke=(colour(value)) {} }
            }
            figcaption { (format!("{columns}×{rows} spins of the first chain")) }
        }
    }
}

/// A stroke along each row's runs of one value.
fn outline(picture: &Picture, value: u8) -> String {
    let mut path = String::new();
    for (row, spins) in picture.spins.chunks(picture.shape[1]).enumerate() {
        let mut column = 0;
        for run in spins.chunk_by(u8::eq) {
            if run[0] == value {
                _ = write!(path, "M{column} {row}.5h{}", run.len());
            }
            column += run.len();
        }
    }
    path
}
