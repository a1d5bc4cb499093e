//! The functions that the library cannot write in Stan: those of sizes and shapes, and the graph's operations.

use super::value::Value;
use super::{Traced, Tracer, ensure};
use crate::stan::graph::{Op, Real};
use crate::stan::syntax::Kind;

const SHAPE_FUNCTIONS: [&str; 14] = [
    "size",
    "num_elements",
    "rows",
    "cols",
    "dims",
    "sum",
    "transpose",
    "rep_array",
    "to_vector",
    "to_row_vector",
    "to_array_1d",
    "to_matrix",
    "whole__",
    "like__",
];

pub fn is_builtin(name: &str) -> bool {
    SHAPE_FUNCTIONS.contains(&name) || Op::named(name).is_some()
}

impl Tracer<'_> {
    /// `None` if there is no such function of such arguments.
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Value]) -> Traced<Option<Value>> {
        if let Some((op, arity)) = Op::named(name) {
            return (arity == arguments.len()).then(|| self.primitive(op, arguments)).transpose();
        }
        let Some((value, rest)) = arguments.split_first() else { return Ok(None) };
        let (sizes, kind, is_array) = (value.sizes(), value.kind(), value.array_rank() > 0);
        Ok(Some(match (name, rest) {
            ("size", []) if is_array => Value::count(sizes[0]),
            ("size" | "num_elements", []) => Value::count(value.elements().len()),
            ("rows", []) if kind == Kind::RowVector && !is_array => Value::count(1),
            ("cols", []) if kind == Kind::Vector && !is_array => Value::count(1),
            ("rows", []) if kind.rank() > 0 && !is_array => Value::count(sizes[0]),
            ("cols", []) if kind.rank() > 0 && !is_array => Value::count(sizes[sizes.len() - 1]),
            ("dims", []) => Value::new(
                Kind::Int,
                vec![sizes.len()],
                sizes.iter().map(|&size| Real::Known(size as f64)).collect(),
            ),
            ("sum", []) => {
                self.spend(value.elements().len())?;
                Value::Real(self.graph.sum(value.elements().iter().map(|element| (1.0, element))))
            }
            ("transpose", []) => self.transposed(value.clone())?,
            ("rep_array", [_, ..]) => {
                let counts = rest.iter().map(|count| self.size(count)).collect::<Traced<Vec<_>>>()?;
                let sizes = [&counts, sizes].concat();
                let elements = value.elements().iter().cycle().take(self.room(&sizes)?).cloned().collect();
                Value::new(kind, sizes, elements)
            }
            ("to_vector" | "to_row_vector" | "to_array_1d", []) if !sizes.is_empty() => {
                // A matrix is read by columns, and an array by rows.
                let source = if kind == Kind::Matrix && !is_array {
                    self.transposed(value.clone())?
                } else {
                    value.clone()
                };
                let kind = [Kind::Vector, Kind::RowVector][usize::from(name != "to_vector")];
                let kind = if name == "to_array_1d" { Kind::Real } else { kind };
                Value::new(kind, vec![self.room(&[value.elements().len()])?], source.elements().into())
            }
            ("to_matrix", []) if sizes.len() == 2 && (kind != Kind::Vector) => {
                value.clone().into_kind(Kind::Matrix)
            }
            ("to_matrix", []) if kind.rank() == 1 && !is_array => {
                let sizes = if kind == Kind::Vector { vec![sizes[0], 1] } else { vec![1, sizes[0]] };
                Value::new(Kind::Matrix, sizes, value.elements().into())
            }
            ("to_matrix", [rows, columns]) if !sizes.is_empty() => {
                let (sizes, flat) = (
                    vec![self.size(columns)?, self.size(rows)?],
                    self.builtin("to_vector", &arguments[..1])?,
                );
                ensure!(
                    self.room(&sizes)? == value.elements().len(),
                    "a {} does not fill that matrix",
                    value.describe()
                );
                self.transposed(Value::new(
                    Kind::Matrix,
                    sizes,
                    flat.expect("it has sizes").elements().into(),
                ))?
            }
            ("whole__", []) if kind.rank() == 0 => value.clone().into_kind(Kind::Int),
            // The elements of the first, in the shape of the second.
            ("like__", [shape]) if value.elements().len() == shape.elements().len() => {
                Value::new(shape.kind(), shape.sizes().into(), value.elements().into())
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn size(&self, value: &Value) -> Traced<usize> {
        let size = self.whole(value, "a size")?;
        size.try_into().map_err(|_| format!("a size is {size}, but must not be negative"))
    }
}
