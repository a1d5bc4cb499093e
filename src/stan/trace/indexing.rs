//! Reads and writes parts of values.

use super::value::{Value, describe};
use super::{Traced, Tracer, ensure};
use crate::stan::graph::{Op, Real};
use crate::stan::syntax::{Expr, Index, Kind, Operator};

/// An index, counted from 0.
#[derive(Clone)]
enum Position {
    One(usize),
    Many(Vec<usize>),
    /// It depends on a parameter or a random number, and counts from 1.
    Unknown(Real),
}

/// The elements that some known positions pick.
struct Selection {
    kind: Kind,
    sizes: Vec<usize>,
    offsets: Vec<usize>,
}

impl<'a> Tracer<'a> {
    /// An int that is known. `role` says what it is for.
    pub(super) fn whole(&self, value: &Value, role: &str) -> Traced<i64> {
        match value {
            Value::Int(Real::Known(whole)) => Ok(*whole as i64),
            Value::Int(_) => {
                Err(format!("{role} that depends on a parameter or a random number is not supported"))
            }
            _ => Err(format!("{role} must be an int, but this is a {}", value.describe())),
        }
    }

    fn positions(
        &mut self,
        whole: &Value,
        indices: impl Iterator<Item = &'a Index>,
    ) -> Traced<Vec<Position>> {
        let mut positions = Vec::new();
        for index in indices {
            let size = *whole
                .sizes()
                .get(positions.len())
                .ok_or_else(|| format!("a {} has too many indices", whole.describe()))?;
            let within = |index: i64| {
                ensure!(
                    (1..=size as i64).contains(&index),
                    "the index {index} is outside 1 to {size}, in a {}",
                    whole.describe()
                );
                Ok(index as usize - 1)
            };
            positions.push(match index {
                Index::Range(ends) => {
                    let mut end = |end: &'a Option<Expr>, default| {
                        end.as_ref().map_or(Ok(default), |end| {
                            self.evaluate(end).and_then(|end| self.whole(&end, "a slice's end"))
                        })
                    };
                    Position::Many(
                        (end(&ends[0], 1)?..=end(&ends[1], size as i64)?)
                            .map(within)
                            .collect::<Traced<_>>()?,
                    )
                }
                Index::At(at) => match self.evaluate(at)? {
                    Value::Int(unknown @ Real::Open(_)) => Position::Unknown(unknown),
                    list if list.fits(Kind::Int, 1) => {
                        let one =
                            |index| self.whole(&list.part(index), "an array of indices").and_then(within);
                        Position::Many((0..list.sizes()[0]).map(one).collect::<Traced<_>>()?)
                    }
                    one => Position::One(within(self.whole(&one, "an index")?)?),
                },
            });
        }
        Ok(positions)
    }

    fn selection(&mut self, whole: &Value, positions: &[Position]) -> Traced<Selection> {
        let count = |axis: usize| match positions.get(axis) {
            Some(Position::Many(list)) => Some(list.len()),
            Some(_) => None,
            None => Some(whole.sizes()[axis]),
        };
        let (rank, axes) = (whole.array_rank(), 0..whole.sizes().len());
        let sizes: Vec<usize> = axes.clone().filter_map(count).collect();
        let kind = match whole.kind() {
            Kind::Matrix => match (count(rank), count(rank + 1)) {
                (None, None) => Kind::Real,
                (None, _) => Kind::RowVector,
                (_, None) => Kind::Vector,
                _ => Kind::Matrix,
            },
            Kind::Vector | Kind::RowVector if count(rank).is_none() => Kind::Real,
            kind => kind,
        };
        self.room(&sizes)?;
        let mut offsets = vec![0];
        for (axis, &size) in axes.zip(whole.sizes()) {
            match positions.get(axis) {
                Some(Position::One(one)) => {
                    offsets.iter_mut().for_each(|offset| *offset = *offset * size + one)
                }
                Some(Position::Many(list)) => {
                    offsets = offsets
                        .iter()
                        .flat_map(|offset| list.iter().map(move |one| offset * size + one))
                        .collect()
                }
                _ => offsets = offsets.iter().flat_map(|offset| offset * size..(offset + 1) * size).collect(),
            }
        }
        Ok(Selection { kind, sizes, offsets })
    }

    /// Each way in which the positions may be known, and the condition for it.
    fn cases(&mut self, whole: &Value, positions: Vec<Position>) -> Traced<Vec<(Real, Selection)>> {
        let Some((axis, unknown)) =
            positions.iter().enumerate().find_map(|(axis, position)| match position {
                Position::Unknown(unknown) => Some((axis, unknown)),
                _ => None,
            })
        else {
            return Ok(vec![(Real::ONE, self.selection(whole, &positions)?)]);
        };
        let (mut cases, size) = (Vec::new(), whole.sizes()[axis]);
        ensure!(size > 0, "an empty {} has no index", whole.describe());
        for ends in [[Real::ONE, unknown.clone()], [unknown.clone(), Real::Known(size as f64)]] {
            let is_within = self.graph.apply(Op::LessOrEqual, &ends);
            self.require(&is_within, |_| format!("an index is outside 1 to {size}"))?;
        }
        for one in 0..size {
            let (is_it, mut known) = (
                self.graph.apply(Op::Equal, &[unknown.clone(), Real::Known(one as f64 + 1.0)]),
                positions.clone(),
            );
            known[axis] = Position::One(one);
            for (condition, selection) in self.cases(whole, known)? {
                cases.push((self.graph.multiply(&is_it, &condition), selection));
            }
        }
        Ok(cases)
    }

    fn read(&mut self, whole: &Value, cases: &[(Real, Selection)]) -> Value {
        let element = |(index, &offset): (usize, &usize)| {
            let or_else = |sofar, (condition, case): &(Real, Selection)| {
                self.graph.select(condition, &whole.elements()[case.offsets[index]], &sofar)
            };
            cases[1..].iter().fold(whole.elements()[offset].clone(), or_else)
        };
        let Selection { kind, sizes, offsets } = &cases[0].1;
        Value::new(*kind, sizes.clone(), offsets.iter().enumerate().map(element).collect())
    }

    pub(super) fn pick(&mut self, whole: &Value, indices: &'a [Index]) -> Traced<Value> {
        let positions = self.positions(whole, indices.iter())?;
        if let [Position::One(index)] = positions[..] {
            return self.spend(whole.elements().len() / whole.sizes()[0]).map(|()| whole.part(index));
        }
        let cases = self.cases(whole, positions)?;
        Ok(self.read(whole, &cases))
    }

    pub(super) fn assign(
        &mut self,
        name: &str,
        indices: &'a [Vec<Index>],
        operator: Option<Operator>,
        value: &'a Expr,
    ) -> Traced<()> {
        let (variable, mut value) = (self.find(name)?, self.evaluate(value)?);
        ensure!(!self.variables[variable].is_fixed, "`{name}` cannot be assigned to here");
        let whole = self.variables[variable].value.clone();
        let positions = self.positions(&whole, indices.iter().flatten())?;
        let leading = &positions[..positions.len() - indices.last().map_or(0, Vec::len)];
        ensure!(
            leading.iter().all(|position| !matches!(position, Position::Many(_))),
            "an assignment to a part of a slice is not supported"
        );
        let cases = self.cases(&whole, positions)?;
        if let Some(operator) = operator {
            let old = self.read(&whole, &cases);
            value = self.operate(operator, [old, value])?;
        }
        // With no other owner, the elements change in place.
        drop(whole);
        let Selection { kind, sizes, .. } = &cases[0].1;
        let fits = value.fits(*kind, sizes.len()) && value.sizes() == sizes;
        ensure!(
            fits,
            "a {} cannot be assigned to a {} of `{name}`",
            value.describe(),
            describe(*kind, sizes)
        );
        let target = &mut self.variables[variable];
        let activity = if target.activity == self.activity { Real::ONE } else { self.activity.clone() };
        for (condition, selection) in &cases {
            let (condition, elements) =
                (self.graph.multiply(condition, &activity), target.value.elements_mut());
            for (&offset, new) in selection.offsets.iter().zip(value.elements()) {
                elements[offset] = self.graph.select(&condition, new, &elements[offset]);
            }
        }
        Ok(())
    }
}
