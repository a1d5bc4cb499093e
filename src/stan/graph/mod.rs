//! The checked program: scalar operations on the unconstrained parameters, each of them once.
//!
//! Tracing unrolls a program's loops and folds its data in, so all that is left depends on a parameter.

mod centring;
mod condensing;
mod ops;

pub use ops::Op;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

/// A node's place. Its operands come before it.
pub type Id = u32;
/// A longer sum becomes a node, so that adding to it stays cheap.
const MAX_OPEN_TERMS: usize = 96;

/// A constant plus multiples of nodes, in their order.
#[derive(Debug, Clone, Default)]
pub struct Form {
    pub constant: f64,
    pub terms: Vec<(Id, f64)>,
}

impl Form {
    fn bits(&self) -> impl Iterator<Item = (Id, u64)> {
        [(0, self.constant)]
            .into_iter()
            .chain(self.terms.iter().copied())
            .map(|(id, value)| (id, value.to_bits()))
    }
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        self.bits().eq(other.bits())
    }
}

impl Eq for Form {}

impl Hash for Form {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().for_each(|(id, bits)| state.write_u64(bits.swap_bytes() ^ u64::from(id) << 20));
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Input(u32),
    Sum(Form),
    Apply(Op, [Id; 3]),
}

impl Node {
    pub fn operands(&self) -> impl Iterator<Item = Id> {
        let (terms, operands) = match self {
            Self::Input(_) => (&[][..], &[][..]),
            Self::Sum(form) => (&form.terms[..], &[][..]),
            Self::Apply(op, operands) => (&[][..], &operands[..op.arity()]),
        };
        terms.iter().map(|term| term.0).chain(operands.iter().copied())
    }
}

/// A number as the tracer holds it. Sums stay open, so that their like terms can be gathered.
#[derive(Debug, Clone, PartialEq)]
pub enum Real {
    Known(f64),
    Open(Rc<Form>),
}

impl Real {
    pub const ZERO: Self = Self::Known(0.0);
    pub const ONE: Self = Self::Known(1.0);

    pub fn of(id: Id) -> Self {
        Self::Open(Form { constant: 0.0, terms: vec![(id, 1.0)] }.into())
    }

    pub fn known(&self) -> Option<f64> {
        if let Self::Known(value) = *self { Some(value) } else { None }
    }

    pub fn parts(&self) -> (f64, &[(Id, f64)]) {
        match self {
            Self::Known(value) => (*value, &[]),
            Self::Open(form) => (form.constant, &form.terms),
        }
    }
}

#[derive(Default)]
pub struct Graph {
    nodes: IndexSet<Node, FxBuildHasher>,
    /// By node: the place of the statement that first made it.
    pub places: Vec<u32>,
    pub place: u32,
    /// The nodes and their terms, as a measure of memory.
    pub size: usize,
    draws: u32,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    fn intern(&mut self, node: Node) -> Id {
        let size = 1 + node.operands().count() / 4;
        let (index, is_new) = self.nodes.insert_full(node);
        if is_new {
            self.places.push(self.place);
            self.size += size;
        }
        index as Id
    }

    pub fn input(&mut self, index: usize) -> Real {
        Real::of(self.intern(Node::Input(index as u32)))
    }

    /// The one node that has this value.
    pub fn id(&mut self, real: &Real) -> Id {
        match real.parts() {
            (0.0, &[(id, 1.0)]) => id,
            (constant, terms) => self.intern(Node::Sum(Form { constant, terms: terms.into() })),
        }
    }

    /// Gathers the like terms of a form in any order.
    pub fn closed(&mut self, mut form: Form) -> Real {
        form.gather();
        let Form { constant, mut terms } = form;
        if terms.len() > MAX_OPEN_TERMS {
            terms = vec![(self.intern(Node::Sum(Form { constant: 0.0, terms })), 1.0)];
        }
        if terms.is_empty() || !constant.is_finite() {
            Real::Known(constant)
        } else {
            Real::Open(Form { constant, terms }.into())
        }
    }

    /// Σ factor × real, for finite factors.
    pub fn sum<'a>(&mut self, parts: impl IntoIterator<Item = (f64, &'a Real)>) -> Real {
        let mut form = Form::default();
        parts.into_iter().for_each(|(factor, real)| form.add(factor, real));
        self.closed(form)
    }

    pub fn add(&mut self, a: &Real, b: &Real) -> Real {
        self.sum([(1.0, a), (1.0, b)])
    }

    pub fn subtract(&mut self, a: &Real, b: &Real) -> Real {
        self.sum([(1.0, a), (-1.0, b)])
    }

    pub fn scaled(&mut self, factor: f64, real: &Real) -> Real {
        match real {
            Real::Known(value) => Real::Known(factor * value),
            _ if factor.is_finite() => self.sum([(factor, real)]),
            _ => self.node(Op::Mul, &[Real::Known(factor), real.clone()]),
        }
    }

    /// A real as a multiple of one node.
    fn factored(&mut self, real: &Real) -> (f64, Id) {
        if let (0.0, &[(id, factor)]) = real.parts() { (factor, id) } else { (1.0, self.id(real)) }
    }

    fn operand_of(&self, op: Op, id: Id) -> Option<[Id; 3]> {
        if let Node::Apply(own, operands) = self[id]
            && own == op
        {
            Some(operands)
        } else {
            None
        }
    }

    /// A node's value, with a short sum open again.
    fn opened(&self, id: Id) -> Real {
        match &self[id] {
            Node::Sum(form) if form.terms.is_empty() => Real::Known(form.constant),
            Node::Sum(form) if form.terms.len() <= MAX_OPEN_TERMS => Real::Open(form.clone().into()),
            _ => Real::of(id),
        }
    }

    fn node(&mut self, op: Op, operands: &[Real]) -> Real {
        let mut ids = [0; 3];
        ids.iter_mut().zip(operands).for_each(|(id, operand)| *id = self.id(operand));
        if op.is_random() {
            (ids[2], self.draws) = (self.draws, self.draws + 1);
        }
        Real::of(self.intern(Node::Apply(op, ids)))
    }

    fn multiple(&mut self, factor: f64, op: Op, operands: [Id; 3]) -> Real {
        let id = self.intern(Node::Apply(op, operands));
        self.closed(Form { constant: 0.0, terms: vec![(id, factor)] })
    }

    pub fn multiply(&mut self, a: &Real, b: &Real) -> Real {
        if let (Real::Known(factor), other) | (other, Real::Known(factor)) = (a, b) {
            return self.scaled(*factor, other);
        }
        let ((first_factor, first), (second_factor, second)) = (self.factored(a), self.factored(b));
        if first == second {
            let square = self.unary(Op::Square, &Real::of(first));
            return self.scaled(first_factor * second_factor, &square);
        }
        self.multiple(first_factor * second_factor, Op::Mul, [first.min(second), first.max(second), 0])
    }

    pub fn divide(&mut self, a: &Real, b: &Real) -> Real {
        if let (Real::Known(a), Real::Known(b)) = (a, b) {
            return Real::Known(a / b);
        }
        let reciprocal = self.unary(Op::Recip, b);
        self.multiply(a, &reciprocal)
    }

    /// Whether it is a sum of exponentials, as a parameter with a lower bound of 0 is.
    fn is_positive(&self, real: &Real) -> bool {
        let (constant, terms) = real.parts();
        let is_exponential =
            |&(id, factor): &(Id, f64)| factor > 0.0 && self.operand_of(Op::Exp, id).is_some();
        constant >= 0.0 && (constant > 0.0 || !terms.is_empty()) && terms.iter().all(is_exponential)
    }

    pub fn unary(&mut self, op: Op, real: &Real) -> Real {
        if let Real::Known(value) = *real {
            return Real::Known(op.value([value, 0.0, 0.0]));
        }
        if !matches!(op, Op::Square | Op::Recip | Op::Log) {
            return self.node(op, std::slice::from_ref(real));
        }
        let (factor, id) = self.factored(real);
        let (inner, [first, second, _]) =
            if let Node::Apply(op, operands) = self[id] { (Some(op), operands) } else { (None, [0; 3]) };
        let is_scale = |id: Id| matches!(self[id], Node::Apply(Op::Recip | Op::Exp, _));
        match (op, inner) {
            // (y / σ)² is y² / σ², so that many such terms can share the last factor.
            (Op::Square, Some(Op::Mul)) if is_scale(first) || is_scale(second) => {
                let [first, second] = [first, second].map(|id| self.multiple(1.0, Op::Square, [id, 0, 0]));
                let product = self.multiply(&first, &second);
                self.scaled(factor * factor, &product)
            }
            (Op::Square, _) => self.multiple(factor * factor, op, [id, 0, 0]),
            (Op::Recip, Some(Op::Exp)) => {
                let negated = self.scaled(-1.0, &self.opened(first));
                let negated = self.id(&negated);
                self.multiple(factor.recip(), Op::Exp, [negated, 0, 0])
            }
            (Op::Recip, _) => self.multiple(factor.recip(), op, [id, 0, 0]),
            (_, Some(Op::Exp)) if factor > 0.0 => self.add(&Real::Known(factor.ln()), &self.opened(first)),
            (_, Some(inner @ (Op::Recip | Op::Sqrt))) if factor > 0.0 => {
                let log = self.unary(Op::Log, &self.opened(first));
                self.sum([
                    (1.0, &Real::Known(factor.ln())),
                    (if inner == Op::Sqrt { 0.5 } else { -1.0 }, &log),
                ])
            }
            _ => self.node(op, std::slice::from_ref(real)),
        }
    }

    fn power(&mut self, base: &Real, exponent: &Real) -> Real {
        match exponent.known() {
            Some(0.0) => Real::ONE,
            Some(1.0) => base.clone(),
            Some(0.5) => self.unary(Op::Sqrt, base),
            Some(power) if power < 0.0 && (power == -0.5 || (power.fract() == 0.0 && power >= -64.0)) => {
                let inverse = self.power(base, &Real::Known(-power));
                self.unary(Op::Recip, &inverse)
            }
            Some(power) if power.fract() == 0.0 && (2.0..=64.0).contains(&power) => {
                let half = self.power(base, &Real::Known((power / 2.0).floor()));
                let square = self.unary(Op::Square, &half);
                if power % 2.0 == 0.0 { square } else { self.multiply(&square, base) }
            }
            _ if self.is_positive(base) => {
                let log = self.unary(Op::Log, base);
                let product = self.multiply(exponent, &log);
                self.unary(Op::Exp, &product)
            }
            _ => self.node(Op::Pow, &[base.clone(), exponent.clone()]),
        }
    }

    pub fn apply(&mut self, op: Op, operands: &[Real]) -> Real {
        if !op.is_random() && operands.iter().all(|operand| operand.known().is_some()) {
            return Real::Known(
                op.value([0, 1, 2].map(|index| operands.get(index).and_then(Real::known).unwrap_or(0.0))),
            );
        }
        let infinity = f64::INFINITY;
        match (op, operands) {
            (_, [only]) => self.unary(op, only),
            (Op::Mul, [a, b]) => self.multiply(a, b),
            (Op::Pow, [base, exponent]) => self.power(base, exponent),
            (Op::Less | Op::LessOrEqual, [Real::Known(low), high])
                if *low == -infinity || (*low <= 0.0 && self.is_positive(high)) =>
            {
                Real::ONE
            }
            (Op::Less | Op::LessOrEqual, [_, Real::Known(high)]) if *high == infinity => Real::ONE,
            (Op::Equal, [Real::Known(0.0), other] | [other, Real::Known(0.0)]) if self.is_positive(other) => {
                Real::ZERO
            }
            (Op::Max, [Real::Known(low), other] | [other, Real::Known(low)]) if *low == -infinity => {
                other.clone()
            }
            (Op::Select, [Real::Known(condition), then, otherwise]) => {
                if *condition != 0.0 { then } else { otherwise }.clone()
            }
            (Op::Select, [_, then, otherwise]) if then == otherwise => then.clone(),
            _ => self.node(op, operands),
        }
    }

    pub fn select(&mut self, condition: &Real, then: &Real, otherwise: &Real) -> Real {
        self.apply(Op::Select, &[condition.clone(), then.clone(), otherwise.clone()])
    }

    /// Which nodes these need, themselves included.
    pub fn needed_by(&self, outputs: &[Id]) -> Vec<bool> {
        let mut is_needed = vec![false; self.len()];
        outputs.iter().for_each(|&id| is_needed[id as usize] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[id] {
                node.operands().for_each(|operand| is_needed[operand as usize] = true);
            }
        }
        is_needed
    }

    /// The values of the needed nodes at one point, one node at a time.
    pub fn values(&self, is_needed: &[bool], inputs: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.len()];
        for (id, node) in self.nodes.iter().enumerate().filter(|&(id, _)| is_needed[id]) {
            values[id] = match node {
                Node::Input(index) => inputs[*index as usize],
                Node::Sum(form) => form
                    .terms
                    .iter()
                    .fold(form.constant, |sum, &(id, factor)| sum + factor * values[id as usize]),
                Node::Apply(op, operands) => {
                    op.value(operands.map(|id| values.get(id as usize).copied().unwrap_or(0.0)))
                }
            };
        }
        values
    }
}

impl Form {
    fn gather(&mut self) {
        self.terms.sort_by_key(|term| term.0);
        self.terms.dedup_by(|repeat, kept| {
            kept.1 += if repeat.0 == kept.0 { repeat.1 } else { 0.0 };
            repeat.0 == kept.0
        });
        self.terms.retain(|term| term.1 != 0.0);
    }

    pub fn add(&mut self, factor: f64, real: &Real) {
        let (constant, terms) = real.parts();
        self.constant += factor * constant;
        self.terms.extend(terms.iter().map(|&(id, own)| (id, factor * own)));
    }
}
