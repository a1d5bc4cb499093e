//! Traces expressions and operators.

use super::value::Value;
use super::{Traced, Tracer, ensure};
use crate::stan::graph::{Form, Op, Real};
use crate::stan::syntax::{Expr, Kind, Operator};

impl<'a> Tracer<'a> {
    /// Its place among the variables.
    pub(super) fn find(&self, name: &str) -> Traced<usize> {
        let found =
            self.variables[self.frame.first_variable..].iter().rposition(|variable| variable.name == name);
        found
            .map(|index| self.frame.first_variable + index)
            .ok_or_else(|| format!("`{name}` is not declared"))
    }

    pub(super) fn evaluate_all(&mut self, expressions: &'a [Expr]) -> Traced<Vec<Value>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    pub(super) fn evaluate(&mut self, expression: &'a Expr) -> Traced<Value> {
        self.steps += 1;
        match expression {
            Expr::Int(value) => Ok(Value::Int(Real::Known(*value))),
            Expr::Real(value) => Ok(Value::Real(Real::Known(*value))),
            Expr::Variable(name) => Ok(self.variables[self.find(name)?].value.clone()),
            Expr::Call(name, arguments) => {
                let arguments = self.evaluate_all(arguments)?;
                self.value_of(name, arguments)
            }
            Expr::Negative(operand) => {
                let operand = self.evaluate(operand)?;
                self.each(operand.kind(), &[operand], |tracer, reals| {
                    Ok(tracer.graph.sum([(-1.0, &reals[0])]))
                })
            }
            Expr::Not(operand) => {
                let operand = self.evaluate(operand)?;
                let holds = self.truth(&operand)?;
                Ok(Value::Int(self.graph.subtract(&Real::ONE, &holds)))
            }
            Expr::Transposed(operand) => {
                let operand = self.evaluate(operand)?;
                self.transposed(operand)
            }
            Expr::Binary(operator @ (Operator::And | Operator::Or), operands) => {
                self.logical(*operator == Operator::And, operands)
            }
            Expr::Binary(operator, operands) => {
                let operands = [self.evaluate(&operands[0])?, self.evaluate(&operands[1])?];
                self.operate(*operator, operands)
            }
            Expr::Ternary(parts) => {
                let condition = self.evaluate(&parts[0])?;
                let holds = self.truth(&condition)?;
                let Some(known) = holds.known() else {
                    let fails = self.graph.subtract(&Real::ONE, &holds);
                    let (then, otherwise) =
                        (self.evaluate_where(&holds, &parts[1])?, self.evaluate_where(&fails, &parts[2])?);
                    return self.either(&holds, &then, &otherwise);
                };
                let (taken, other) =
                    if known != 0.0 { (&parts[1], &parts[2]) } else { (&parts[2], &parts[1]) };
                let value = self.evaluate(taken)?;
                // The other branch is not run, but its type counts.
                let is_promoted = value.kind() == Kind::Int && !self.is_in_library() && self.is_real(other);
                Ok(if is_promoted { value.into_kind(Kind::Real) } else { value })
            }
            Expr::Indexed(whole, indices) => {
                let whole = self.evaluate(whole)?;
                self.pick(&whole, indices)
            }
            Expr::Array(items) | Expr::Row(items) => {
                let items = self.evaluate_all(items)?;
                let mut stacked = self.stack(items)?;
                if let Expr::Row(_) = expression {
                    let kind = match (stacked.sizes().len(), stacked.kind()) {
                        (1, _) => Kind::RowVector,
                        (2, Kind::RowVector) => Kind::Matrix,
                        _ => return Err("`[...]` holds numbers, or row vectors".into()),
                    };
                    stacked = stacked.into_kind(kind);
                }
                Ok(stacked)
            }
        }
    }

    /// Whether an expression's type is real and not int, without running it.
    fn is_real(&self, expression: &Expr) -> bool {
        use Operator::*;
        match expression {
            Expr::Int(_) | Expr::Not(_) => false,
            Expr::Variable(name) => {
                self.find(name).is_ok_and(|index| self.variables[index].value.kind() != Kind::Int)
            }
            Expr::Negative(inner) | Expr::Indexed(inner, _) => self.is_real(inner),
            Expr::Binary(Plus | Minus | Times | Over | EachTimes | EachOver, operands) => {
                operands.iter().any(|part| self.is_real(part))
            }
            Expr::Binary(operator, _) => matches!(operator, Power | EachPower),
            Expr::Ternary(parts) => parts[1..].iter().any(|part| self.is_real(part)),
            Expr::Array(items) => items.iter().any(|item| self.is_real(item)),
            Expr::Call(name, arguments) if super::calls::keeps_ints(name) => {
                arguments.iter().any(|part| self.is_real(part))
            }
            Expr::Call(name, _) => !self.functions.returns_ints(name),
            Expr::Real(_) | Expr::Transposed(_) | Expr::Row(_) => true,
        }
    }

    /// Its checks count only where the condition is 1.
    fn evaluate_where(&mut self, condition: &Real, expression: &'a Expr) -> Traced<Value> {
        let inner = self.graph.multiply(&self.activity, condition);
        let outer = std::mem::replace(&mut self.activity, inner);
        let value = self.evaluate(expression);
        self.activity = outer;
        value
    }

    fn logical(&mut self, is_and: bool, operands: &'a [Expr; 2]) -> Traced<Value> {
        let first = self.evaluate(&operands[0])?;
        let first = self.truth(&first)?;
        let undecided = if is_and { first.clone() } else { self.graph.subtract(&Real::ONE, &first) };
        if undecided == Real::ZERO {
            return Ok(Value::Int(first));
        }
        let second = self.evaluate_where(&undecided, &operands[1])?;
        let second = self.truth(&second)?;
        let by_second = self.graph.multiply(&undecided, &second);
        Ok(Value::Int(if is_and { by_second } else { self.graph.add(&first, &by_second) }))
    }

    pub(super) fn either(&mut self, condition: &Real, then: &Value, otherwise: &Value) -> Traced<Value> {
        let are_alike = then.sizes() == otherwise.sizes() && then.real_kind() == otherwise.real_kind();
        ensure!(
            are_alike,
            "a choice between a {} and a {} cannot depend on a parameter",
            then.describe(),
            otherwise.describe()
        );
        let kind = if then.kind() == otherwise.kind() { then.kind() } else { then.real_kind() };
        self.each(kind, &[then.clone(), otherwise.clone()], |tracer, reals| {
            Ok(tracer.graph.select(condition, &reals[0], &reals[1]))
        })
    }

    /// An array of values that are alike.
    pub(super) fn stack(&mut self, items: Vec<Value>) -> Traced<Value> {
        let Some(first) = items.first() else { return Ok(Value::new(Kind::Real, vec![0], Vec::new())) };
        let unlike =
            items.iter().find(|item| item.sizes() != first.sizes() || item.real_kind() != first.real_kind());
        ensure!(
            unlike.is_none(),
            "a {} and a {} cannot be in one array",
            first.describe(),
            unlike.map_or(String::new(), Value::describe)
        );
        let kind =
            if items.iter().all(|item| item.kind() == Kind::Int) { Kind::Int } else { first.real_kind() };
        let sizes = [&[items.len()], first.sizes()].concat();
        self.room(&sizes)?;
        Ok(Value::new(kind, sizes, items.iter().flat_map(Value::elements).cloned().collect()))
    }

    /// A function of the operands' elements in turn. Scalars go with every element.
    pub(super) fn each(
        &mut self,
        kind: Kind,
        operands: &[Value],
        function: impl Fn(&mut Self, &[Real]) -> Traced<Real>,
    ) -> Traced<Value> {
        let mut reals = [Real::ZERO, Real::ZERO, Real::ZERO];
        let mut at = |tracer: &mut Self, index: usize| {
            reals
                .iter_mut()
                .zip(operands)
                .for_each(|(real, operand)| *real = operand.broadcast(index).clone());
            function(tracer, &reals[..operands.len()])
        };
        let Some(shape) = operands.iter().find(|operand| !operand.sizes().is_empty()) else {
            return Ok(Value::scalar(kind, at(self, 0)?));
        };
        for other in operands.iter().filter(|operand| !operand.sizes().is_empty()) {
            let are_alike = other.sizes() == shape.sizes() && other.real_kind() == shape.real_kind();
            ensure!(are_alike, "a {} and a {} do not match", shape.describe(), other.describe());
        }
        let elements = (0..shape.elements().len())
            .map(|index| at(self, index).and_then(|real| self.spend(1).map(|()| real)));
        let kind = if kind == Kind::Int { kind } else { shape.real_kind() };
        Ok(Value::new(kind, shape.sizes().into(), elements.collect::<Traced<_>>()?))
    }

    pub(super) fn transposed(&mut self, value: Value) -> Traced<Value> {
        match (value.kind(), value.sizes()) {
            (Kind::Vector, [_]) => Ok(value.into_kind(Kind::RowVector)),
            (Kind::RowVector, [_]) => Ok(value.into_kind(Kind::Vector)),
            (Kind::Matrix, &[rows, columns]) => {
                let elements = (0..self.room(&[rows, columns])?)
                    .map(|index| value.elements()[index % rows * columns + index / rows].clone());
                Ok(Value::new(Kind::Matrix, vec![columns, rows], elements.collect()))
            }
            _ => Err(format!("a {} cannot be transposed", value.describe())),
        }
    }

    pub(super) fn operate(&mut self, operator: Operator, operands: [Value; 2]) -> Traced<Value> {
        use Operator::*;
        let [first, second] = &operands;
        let [is_first_scalar, is_second_scalar] = [first, second].map(|operand| operand.sizes().is_empty());
        let are_ints = first.kind() == Kind::Int && second.kind() == Kind::Int;
        let is_valid = match operator {
            EachPower => true,
            _ if first.array_rank() + second.array_rank() > 0 => false,
            Plus | Minus | Times | EachTimes | EachOver => true,
            Over => is_second_scalar,
            Modulo | WholeOver => are_ints,
            _ => is_first_scalar && is_second_scalar,
        };
        ensure!(
            is_valid,
            "`{}` is not supported between a {} and a {}",
            operator.text(),
            first.describe(),
            second.describe()
        );
        if operator == Times && !is_first_scalar && !is_second_scalar {
            return self.product(first, second);
        }
        let kind = match operator {
            Equal | Unequal | Less | LessOrEqual | Greater | GreaterOrEqual => Kind::Int,
            Power | EachPower => Kind::Real,
            _ if are_ints => Kind::Int,
            _ => Kind::Real,
        };
        self.each(kind, &operands, |tracer, reals| {
            let (graph, a, b) = (&mut tracer.graph, &reals[0], &reals[1]);
            let real = match operator {
                Plus => graph.add(a, b),
                Minus => graph.subtract(a, b),
                Times | EachTimes => graph.multiply(a, b),
                Over | EachOver if !are_ints => graph.divide(a, b),
                Over | EachOver | WholeOver => tracer.quotient(a, b)?,
                Modulo => {
                    let quotient = tracer.quotient(a, b)?;
                    let multiple = tracer.graph.multiply(&quotient, b);
                    tracer.graph.subtract(a, &multiple)
                }
                Power | EachPower => graph.apply(Op::Pow, reals),
                Less => graph.apply(Op::Less, reals),
                LessOrEqual => graph.apply(Op::LessOrEqual, reals),
                Greater => graph.apply(Op::Less, &[b.clone(), a.clone()]),
                GreaterOrEqual => graph.apply(Op::LessOrEqual, &[b.clone(), a.clone()]),
                Equal => graph.apply(Op::Equal, reals),
                Unequal | And | Or => {
                    let is_equal = graph.apply(Op::Equal, reals);
                    graph.subtract(&Real::ONE, &is_equal)
                }
            };
            let overflows =
                kind == Kind::Int && real.known().is_some_and(|value| value.abs() > 2f64.powi(31));
            ensure!(!overflows, "an int overflows: it would be {}", real.parts().0);
            Ok(real)
        })
    }

    /// Rounded towards 0.
    fn quotient(&mut self, a: &Real, b: &Real) -> Traced<Real> {
        let is_nonzero = self.truth(&Value::Int(b.clone()))?;
        self.require(&is_nonzero, |_| "an int is divided by 0".into())?;
        let graph = &mut self.graph;
        // Half a step keeps a whole quotient from being rounded down.
        let (size, divisor) = (graph.unary(Op::Abs, a), graph.unary(Op::Abs, b));
        let padded = graph.add(&size, &Real::Known(0.5));
        let ratio = graph.divide(&padded, &divisor);
        let (whole, product) = (graph.unary(Op::Floor, &ratio), graph.multiply(a, b));
        let (is_negative, negated) =
            (graph.apply(Op::Less, &[product, Real::ZERO]), graph.subtract(&Real::ZERO, &whole));
        Ok(graph.select(&is_negative, &negated, &whole))
    }

    fn product(&mut self, first: &Value, second: &Value) -> Traced<Value> {
        let sides = |value: &Value| match (value.kind(), value.sizes()) {
            (Kind::RowVector, sizes) => [1, sizes[0]],
            (_, sizes) => [sizes[0], sizes.get(1).copied().unwrap_or(1)],
        };
        let ([rows, inner], [other_inner, columns]) = (sides(first), sides(second));
        let (kind, sizes) = match (first.kind(), second.kind()) {
            (Kind::RowVector, Kind::Vector) => (Some(Kind::Real), vec![]),
            (Kind::Matrix, Kind::Vector) => (Some(Kind::Vector), vec![rows]),
            (Kind::RowVector, Kind::Matrix) => (Some(Kind::RowVector), vec![columns]),
            (Kind::Matrix, Kind::Matrix) | (Kind::Vector, Kind::RowVector) => {
                (Some(Kind::Matrix), vec![rows, columns])
            }
            _ => (None, vec![]),
        };
        let kind = kind.filter(|_| inner == other_inner);
        let kind = kind.ok_or_else(|| {
            format!("a {} cannot be multiplied by a {}", first.describe(), second.describe())
        })?;
        let count = self.room(&sizes)?;
        self.spend(count.saturating_mul(inner))?;
        let element = |index: usize| {
            let mut form = Form { constant: 0.0, terms: Vec::with_capacity(inner) };
            for step in 0..inner {
                match (
                    &first.elements()[index / columns * inner + step],
                    &second.elements()[step * columns + index % columns],
                ) {
                    (Real::Known(factor), other) | (other, Real::Known(factor)) if factor.is_finite() => {
                        form.add(*factor, other)
                    }
                    (a, b) => form.add(1.0, &self.graph.multiply(a, b)),
                }
            }
            self.spend(0).map(|()| self.graph.closed(form))
        };
        Ok(Value::new(kind, sizes, (0..count).map(element).collect::<Traced<_>>()?))
    }
}
