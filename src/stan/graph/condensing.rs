//! Shortens a log density: many terms share a factor, and many squares of linear forms equal a few.
//!
//! So a linear model with normal errors costs the same for any number of rows.

use super::{Form, Graph, Id, Node, Op, Real};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BinaryHeap;

/// The terms that must share a factor, and the squares that must share a variable.
const LEAST_SHARING: usize = 3;
const MAX_VARIABLES: usize = 256;

impl Graph {
    pub fn condensed(&mut self, form: Form) -> Real {
        let mut form = self.flattened(form);
        let mut uses: FxHashMap<Id, usize> = FxHashMap::default();
        let factors = form.terms.iter().filter_map(|term| self.operand_of(Op::Mul, term.0));
        factors
            .flat_map(|[first, second, _]| [first, second])
            .for_each(|factor| *uses.entry(factor).or_default() += 1);
        let mut by_factor: IndexMap<Id, Form, FxBuildHasher> = IndexMap::default();
        form.terms.retain(|&(id, weight)| {
            let Some([first, second, _]) = self.operand_of(Op::Mul, id) else { return true };
            let (shared, own) = if uses[&first] >= uses[&second] { (first, second) } else { (second, first) };
            if uses[&shared] >= LEAST_SHARING {
                by_factor.entry(shared).or_default().terms.push((own, weight));
            }
            uses[&shared] < LEAST_SHARING
        });
        for (factor, inner) in by_factor {
            self.place = self.places[inner.terms[0].0 as usize];
            let inner = self.with_fewer_squares(self.flattened(inner));
            form.add(1.0, &self.multiply(&inner, &Real::of(factor)));
        }
        self.with_fewer_squares(form)
    }

    /// The same sum, with no term that is a sum itself.
    fn flattened(&self, Form { mut constant, terms }: Form) -> Form {
        let (mut flat, mut weights, mut pending) = (Vec::new(), FxHashMap::default(), BinaryHeap::new());
        let mut next = Some((1.0, &terms[..]));
        while let Some((factor, terms)) = next {
            for &(id, weight) in terms {
                match self[id] {
                    Node::Sum(_) => {
                        pending.extend((!weights.contains_key(&id)).then_some(id));
                        *weights.entry(id).or_insert(0.0) += factor * weight;
                    }
                    _ => flat.push((id, factor * weight)),
                }
            }
            // The latest first, since only later sums can add to its weight.
            next = pending.pop().and_then(|id| {
                let Node::Sum(inner) = &self[id] else { return None };
                constant += weights[&id] * inner.constant;
                Some((weights[&id], &inner.terms[..]))
            });
        }
        let mut form = Form { constant, terms: flat };
        form.gather();
        form
    }

    /// Σ (Ax + b)² is Σ (Rx + r)², for the triangle of a QR decomposition.
    fn with_fewer_squares(&mut self, mut form: Form) -> Real {
        for sign in [-1.0, 1.0] {
            let squared = |&(id, weight): &(Id, f64)| {
                let [inner, ..] = self.operand_of(Op::Square, id).filter(|_| weight * sign > 0.0)?;
                Some(self.opened(inner))
            };
            let mut uses: IndexMap<Id, usize, FxBuildHasher> = IndexMap::default();
            for linear in form.terms.iter().filter_map(squared) {
                linear.parts().1.iter().for_each(|term| *uses.entry(term.0).or_default() += 1);
            }
            uses.retain(|_, uses| *uses >= LEAST_SHARING);
            let is_covered = |linear: &Real| linear.parts().1.iter().all(|term| uses.contains_key(&term.0));
            let covered = || form.terms.iter().filter_map(squared).filter(is_covered);
            let (width, work) =
                (uses.len() + 1, covered().map(|linear| linear.parts().1.len() + 2).sum::<usize>());
            if width > MAX_VARIABLES || work < width * (width + 4) {
                continue;
            }
            let (mut triangle, mut row) = (vec![0.0; width * width], vec![0.0; width]);
            form.terms.retain(|term| {
                let Some(linear) = squared(term).filter(is_covered) else { return true };
                let ((constant, terms), scale) = (linear.parts(), term.1.abs().sqrt());
                row.fill(0.0);
                terms.iter().for_each(|(id, factor)| {
                    row[uses.get_index_of(id).expect("it is covered")] = scale * factor
                });
                row[width - 1] = scale * constant;
                rotate_into(&mut triangle, &mut row);
                false
            });
            for row in triangle.chunks(width) {
                let linear = self.closed(Form {
                    constant: row[width - 1],
                    terms: uses.keys().copied().zip(row.iter().copied()).collect(),
                });
                form.add(sign, &self.unary(Op::Square, &linear));
            }
        }
        self.closed(form)
    }
}

/// Adds a row to an upper triangle by Givens rotations.
fn rotate_into(triangle: &mut [f64], row: &mut [f64]) {
    for (column, kept) in triangle.chunks_mut(row.len()).enumerate() {
        let length = (kept[column] * kept[column] + row[column] * row[column]).sqrt();
        if row[column] != 0.0 && length > 0.0 {
            let (cos, sin) = (kept[column] / length, row[column] / length);
            for (kept, new) in kept[column..].iter_mut().zip(&mut row[column..]) {
                (*kept, *new) = (cos * *kept + sin * *new, cos * *new - sin * *kept);
            }
        }
    }
}
