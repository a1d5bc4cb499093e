//! Rolls a long sum up again: terms that are computed alike become the rows of one loop.

use crate::stan::graph::{Form, Graph, Id, Node, Op};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A sum with more terms is looked at.
pub const LONG_SUM: usize = 256;
/// A node that this many terms need is computed once, before the loops.
const LEAST_SHARING: u32 = 64;
const MAX_ROW_STEPS: usize = 512;
const LEAST_ROWS: usize = 8;

/// One step of a row. Each operand is an earlier step.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Step {
    /// The row's next shared node.
    Shared,
    /// Its next numbers are the constant and then the factors.
    Sum(Vec<usize>),
    Apply(Op, Vec<usize>),
}

/// By row. A row's last two numbers are its term's reference value and its factor.
#[derive(Default)]
pub struct Rows {
    pub terms: Vec<(Id, f64)>,
    pub numbers: Vec<f32>,
    pub shared: Vec<Id>,
}

pub struct Rolled {
    pub loops: Vec<(Vec<Step>, Rows)>,
    /// With the loops' references in its constant.
    pub rest: Form,
}

pub fn is_long(node: &Node) -> bool {
    matches!(node, Node::Sum(form) if form.terms.len() > LONG_SUM)
}

struct Row<'a> {
    graph: &'a Graph,
    needs: &'a [u32],
    steps: Vec<Step>,
    ids: Vec<Id>,
    numbers: Vec<f32>,
    shared: Vec<Id>,
    visits: usize,
}

impl Row<'_> {
    /// The step that gives a node, unless the row has grown too long.
    fn step(&mut self, id: Id) -> Option<usize> {
        let node = &self.graph[id];
        let is_constant = matches!(node, Node::Sum(form) if form.terms.is_empty());
        if let Some(step) = self.ids.iter().position(|&known| known == id).filter(|_| !is_constant) {
            return Some(step);
        }
        self.visits = Some(self.visits + 1).filter(|&visits| visits <= MAX_ROW_STEPS)?;
        let is_shared = matches!(node, Node::Input(_))
            || is_long(node)
            || (self.needs[id as usize] >= LEAST_SHARING && !is_constant);
        let operands = node
            .operands()
            .filter(|_| !is_shared)
            .map(|operand| self.step(operand))
            .collect::<Option<_>>()?;
        self.ids.push(id);
        self.steps.push(match node {
            Node::Sum(form) if !is_shared => {
                self.numbers.extend(
                    [form.constant].into_iter().chain(form.terms.iter().map(|term| term.1)).map(finite),
                );
                Step::Sum(operands)
            }
            Node::Apply(op, _) if !is_shared => Step::Apply(*op, operands),
            _ => {
                self.shared.push(id);
                Step::Shared
            }
        });
        Some(self.steps.len() - 1)
    }
}

/// A shader has no infinity and no NaN. Either makes a density impossible.
pub fn finite(value: f64) -> f32 {
    if value.is_nan() { -1e30 } else { value.clamp(-1e30, 1e30) as f32 }
}

/// `references` are the nodes' values at the centre.
pub fn roll(graph: &Graph, id: Id, form: &Form, references: &[f64]) -> Rolled {
    // Counting by the busiest reader, and adding the others' terms, keeps paths that part and meet within a row from counting twice.
    let (mut needs, mut last_term) = (vec![0u32; id as usize], vec![0; id as usize]);
    form.terms.iter().for_each(|&(term, _)| (needs[term as usize], last_term[term as usize]) = (1, term));
    for node in (0..id).rev() {
        let (own, term) = (needs[node as usize], last_term[node as usize]);
        for operand in graph[node].operands().take_while(|_| own > 0).map(|operand| operand as usize) {
            let is_same = needs[operand] > 0 && last_term[operand] == term;
            needs[operand] =
                if is_same { needs[operand].max(own) } else { needs[operand].saturating_add(own) };
            last_term[operand] = term;
        }
    }
    let mut groups: IndexMap<Vec<Step>, Rows, FxBuildHasher> = IndexMap::default();
    let mut rest = Form { constant: form.constant, terms: Vec::new() };
    for &(term, factor) in &form.terms {
        let mut row = Row {
            graph,
            needs: &needs,
            steps: Vec::new(),
            ids: Vec::new(),
            numbers: Vec::new(),
            shared: Vec::new(),
            visits: 0,
        };
        if row.step(term).is_none() {
            rest.terms.push((term, factor));
            continue;
        }
        let (rows, reference) = (groups.entry(row.steps).or_default(), references[term as usize]);
        rows.terms.push((term, factor));
        rows.numbers.extend(
            row.numbers
                .into_iter()
                .chain([if reference.is_finite() { finite(reference) } else { 0.0 }, finite(factor)]),
        );
        rows.shared.extend(row.shared);
    }
    let (loops, few): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|(_, rows)| rows.terms.len() >= LEAST_ROWS);
    rest.terms.extend(few.into_iter().flat_map(|(_, rows)| rows.terms));
    for (_, rows) in &loops {
        let numbers = rows.numbers.chunks(rows.numbers.len() / rows.terms.len());
        rest.constant += rows
            .terms
            .iter()
            .zip(numbers)
            .map(|(term, row)| term.1 * f64::from(row[row.len() - 2]))
            .sum::<f64>();
    }
    Rolled { loops, rest }
}
