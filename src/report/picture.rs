//! A lattice as a picture.

use crate::{Picture, Preview};
use maud::{Markup, html};
use std::fmt::Write;

pub fn figure(preview: &Preview) -> Markup {
    let Some(picture @ Picture { shape: [rows, columns], .. }) = &preview.picture else { return html! {} };
    html! {
        figure {
            svg height="220" width=(220 * columns / rows.max(columns)) viewBox=(format!("0 0 {columns} {rows}")) shape-rendering="crispEdges" {
                rect width=(columns) height=(rows) fill="#f2e6c9" {}
                path d=(outline(picture, 1)) stroke="#1f4e79" {}
            }
            figcaption { (format!("{rows}×{columns} spins of the first chain; up is dark")) }
        }
    }
}

/// A stroke along each row's runs of one value.
fn outline(picture: &Picture, value: i8) -> String {
    let mut path = String::new();
    for (row, spins) in picture.spins.chunks(picture.shape[1]).enumerate() {
        let mut column = 0;
        for run in spins.chunk_by(i8::eq) {
            if run[0] == value {
                _ = write!(path, "M{column} {row}.5h{}", run.len());
            }
            column += run.len();
        }
    }
    path
}
