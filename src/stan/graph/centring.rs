//! Rewrites a log density for f32, as its change from a reference point.
//!
//! A value that stays near its reference is carried as that f64 constant plus a small node, so that the
//! large parts cancel here and not on the device.

use super::{Form, Graph, Id, Node, Op, Real};

/// Smaller terms keep a sum right to about 10⁻³ in f32 as they are.
const LARGE: f64 = 4096.0;
/// A value is carried as a change while that is under this share of it.
const NEAR: f64 = 0.25;

impl Graph {
    /// The graph of `target − offset` as a function of the distance from `centre`, judged by some typical points.
    pub fn centred(&self, target: Id, centre: &[f64], typical: &[Vec<f64>], offset: f64) -> (Graph, Id) {
        let is_needed = self.needed_by(&[target]);
        let references = self.values(&is_needed, centre);
        let size: f64 = match &self[target] {
            Node::Sum(form) => {
                form.terms.iter().map(|&(id, factor)| (factor * references[id as usize]).abs()).sum()
            }
            _ => references[target as usize].abs(),
        };
        let is_far = |reference: f64, value: f64| {
            (value - reference).abs().partial_cmp(&(NEAR * reference.abs())) != Some(std::cmp::Ordering::Less)
        };
        let mut is_near = vec![size > LARGE; self.len()];
        for point in typical.iter().filter(|_| size > LARGE) {
            let values = self.values(&is_needed, point).into_iter().zip(&references);
            is_near
                .iter_mut()
                .zip(values)
                .for_each(|(is_near, (value, &reference))| *is_near &= !is_far(reference, value));
        }

        let (mut graph, mut reals) = (Graph::default(), vec![Real::ZERO; self.len()]);
        for id in (0..self.len()).filter(|&id| is_needed[id]) {
            let around = |id: Id| if is_near[id as usize] { references[id as usize] } else { 0.0 };
            let real = match self[id as Id] {
                Node::Input(index) => {
                    let change = graph.input(index as usize);
                    reals[id] = graph.add(&Real::Known(centre[index as usize]), &change);
                    continue;
                }
                Node::Sum(ref old) => {
                    let mut form = Form {
                        constant: old.constant - if id == target as usize { offset } else { 0.0 },
                        terms: Vec::new(),
                    };
                    old.terms.iter().for_each(|&(id, factor)| form.add(factor, &reals[id as usize]));
                    form.gather();
                    if id == target as usize {
                        let target = graph.intern(Node::Sum(form));
                        return (graph, target);
                    }
                    // The constant stays inside a long sum, whose terms the shader takes from their references.
                    form.constant -= around(id as Id);
                    let change = if form.terms.len() < 2 {
                        graph.closed(form)
                    } else {
                        Real::of(graph.intern(Node::Sum(form)))
                    };
                    graph.add(&change, &Real::Known(around(id as Id)))
                }
                Node::Apply(op, ids) => {
                    let operands: Vec<Real> =
                        ids[..op.arity()].iter().map(|&id| reals[id as usize].clone()).collect();
                    // An exponent matters by its change, whatever its size.
                    let first = if op == Op::Exp { references[ids[0] as usize] } else { around(ids[0]) };
                    match is_near[id] || matches!(op, Op::Log | Op::Log1p) {
                        true => graph.around(
                            op,
                            &operands,
                            [first, if op == Op::Mul { around(ids[1]) } else { 0.0 }],
                        ),
                        false => graph.apply(op, &operands),
                    }
                }
            };
            reals[id] = graph.settled(real, around(id as Id));
        }
        let shifted = graph.add(&reals[target as usize], &Real::Known(-offset));
        let target = graph.id(&shifted);
        (graph, target)
    }

    /// The same value as at most one node beside a constant.
    fn settled(&mut self, real: Real, reference: f64) -> Real {
        if real.parts().1.len() < 2 {
            return real;
        }
        let change = self.add(&real, &Real::Known(-reference));
        let change = Real::of(self.id(&change));
        self.add(&change, &Real::Known(reference))
    }

    /// An operation, expanded about references of its operands. A reference of 0 is none.
    fn around(&mut self, op: Op, operands: &[Real], [a, b]: [f64; 2]) -> Real {
        let change = self.add(&operands[0], &Real::Known(-a));
        let reference = Real::Known(op.value([a, b, 0.0]));
        match op {
            Op::Mul | Op::Square => {
                let (b, other) = if op == Op::Mul {
                    (b, self.add(&operands[1], &Real::Known(-b)))
                } else {
                    (a, change.clone())
                };
                let product = self.multiply(&change, &other);
                self.sum([(1.0, &reference), (b, &change), (a, &other), (1.0, &product)])
            }
            Op::Exp => {
                let growth = self.unary(Op::Expm1, &change);
                self.sum([(1.0, &reference), (a.exp(), &growth)])
            }
            Op::Log | Op::Log1p if a != 0.0 => {
                let ratio = self.scaled((a + f64::from(op == Op::Log1p)).recip(), &change);
                let log = self.unary(Op::Log1p, &ratio);
                self.add(&reference, &log)
            }
            Op::Recip if a != 0.0 => {
                let ratio = self.divide(&change, &operands[0]);
                self.sum([(1.0, &reference), (-a.recip(), &ratio)])
            }
            Op::Sqrt if a != 0.0 => {
                let root = self.unary(op, &operands[0]);
                let both = self.add(&root, &reference);
                let ratio = self.divide(&change, &both);
                self.add(&reference, &ratio)
            }
            _ => self.apply(op, operands),
        }
    }
}
