//! Traces statements.

use super::value::Value;
use super::{Traced, Tracer, Variable, ensure};
use crate::stan::graph::{Op, Real};
use crate::stan::syntax::{Action, Block, Expr, Kind, Operator, Statement, Unsized};

impl<'a> Tracer<'a> {
    pub(super) fn run_all(&mut self, statements: &'a [Statement]) -> Traced<()> {
        let first = self.variables.len();
        statements.iter().try_for_each(|statement| self.run(statement))?;
        self.variables.truncate(first);
        Ok(())
    }

    pub(super) fn run(&mut self, statement: &'a Statement) -> Traced<()> {
        if self.activity == Real::ZERO {
            return Ok(());
        }
        if !self.is_in_library() {
            self.graph.place = statement.place as u32;
        }
        self.spend(1)?;
        match &statement.action {
            Action::Declare(all) => {
                all.iter().try_for_each(|declaration| self.declare(declaration, false).map(drop))
            }
            Action::Assign { name, indices, operator, value } => self.assign(name, indices, *operator, value),
            Action::Sample { distribution, arguments, truncation } => {
                self.sample(distribution, arguments, truncation)
            }
            Action::Increment(terms) => {
                self.require_density_block()?;
                let terms = self.evaluate(terms)?;
                self.increment(terms.elements())
            }
            Action::Call(name, arguments) => {
                let arguments = self.evaluate_all(arguments)?;
                ensure!(self.call(name, arguments)?.is_none(), "the value of `{name}` is not used");
                Ok(())
            }
            Action::Reject(text) => {
                let subject = |tracer: &Self| {
                    if tracer.is_in_library() { tracer.subject.clone() } else { "rejected".into() }
                };
                self.require(&Real::ZERO, |tracer| format!("{}: {text}", subject(tracer)))?;
                Ok(())
            }
            Action::If(condition, then, otherwise) => self.branch(condition, then, otherwise.as_deref()),
            Action::For { name, from, to, body } => self.count_through(name, from, to.as_ref(), body),
            Action::While(condition, body) => self.repeat(body, |tracer, round| {
                let condition = tracer.evaluate(condition)?;
                let goes_on = tracer
                    .truth(&condition)?
                    .known()
                    .filter(|_| round < 1000 || tracer.activity.known().is_some());
                ensure!(
                    round < tracer.limits.elements / 4,
                    "this loop makes more than the limit of {round} rounds"
                );
                Ok(goes_on.ok_or(
                    "a `while` loop whose end depends on a parameter or a random number is not supported",
                )? != 0.0)
            }),
            Action::Break | Action::Continue => {
                let left = std::mem::replace(&mut self.activity, Real::ZERO);
                let jumps = self.frame.jumps.as_mut().ok_or("`break` and `continue` belong in a loop")?;
                let jumped = &mut jumps[usize::from(matches!(statement.action, Action::Continue))];
                *jumped = self.graph.add(jumped, &left);
                Ok(())
            }
            Action::Return(result) => self.give_back(result.as_ref()),
            Action::Block(statements) => self.run_all(statements),
        }
    }

    fn require_density_block(&self) -> Traced<()> {
        let is_allowed = match self.frame.function {
            Some(function) => function.is_library || function.name.ends_with("_lp"),
            None => self.block == Block::Model,
        };
        ensure!(
            is_allowed,
            "`~` and `target +=` belong in the model block, or in a function whose name ends in `_lp`"
        );
        Ok(())
    }

    fn branch(
        &mut self,
        condition: &'a Expr,
        then: &'a Statement,
        otherwise: Option<&'a Statement>,
    ) -> Traced<()> {
        let condition = self.evaluate(condition)?;
        let holds = self.truth(&condition)?;
        // The library's checks of arguments need no activity of their own.
        if let (Action::Reject(text), None, true) = (&then.action, otherwise, self.is_in_library()) {
            let is_valid = self.graph.subtract(&Real::ONE, &holds);
            return self.require(&is_valid, |tracer| format!("{}: {text}", tracer.subject));
        }
        let taken = self.graph.multiply(&self.activity, &holds);
        let passed = self.graph.subtract(&self.activity, &taken);
        self.activity = taken;
        self.run_all(std::slice::from_ref(then))?;
        let after_then = std::mem::replace(&mut self.activity, passed);
        self.run_all(otherwise.map_or(&[], std::slice::from_ref))?;
        self.activity = self.graph.add(&self.activity, &after_then);
        Ok(())
    }

    /// Runs a body for as long as `begins` starts a round.
    fn repeat(
        &mut self,
        body: &'a Statement,
        mut begins: impl FnMut(&mut Self, usize) -> Traced<bool>,
    ) -> Traced<()> {
        let (outer, first, place) =
            (self.frame.jumps.replace([Real::ZERO, Real::ZERO]), self.variables.len(), self.graph.place);
        let mut round = 0;
        while self.activity != Real::ZERO && begins(self, round)? {
            self.run(body)?;
            self.variables.truncate(first);
            let jumps = self.frame.jumps.as_mut().expect("they were set above");
            self.activity = self.graph.add(&self.activity, &std::mem::replace(&mut jumps[1], Real::ZERO));
            (round, self.graph.place) = (round + 1, place);
        }
        let [broken, _] = std::mem::replace(&mut self.frame.jumps, outer).expect("they were set above");
        self.activity = self.graph.add(&self.activity, &broken);
        Ok(())
    }

    fn count_through(
        &mut self,
        name: &'a str,
        from: &'a Expr,
        to: Option<&'a Expr>,
        body: &'a Statement,
    ) -> Traced<()> {
        let mut items = self.evaluate(from)?;
        let rounds = match to.map(|to| self.evaluate(to)).transpose()? {
            Some(to) => {
                (self.whole(&to, "a loop's end")? - self.whole(&items, "a loop's start")? + 1).max(0) as usize
            }
            None => {
                ensure!(!items.sizes().is_empty(), "a loop goes over a range or a container");
                if items.array_rank() == 0 {
                    items = self.builtin("to_vector", &[items])?.expect("it is a builtin");
                }
                items.sizes()[0]
            }
        };
        self.room(&[rounds])?;
        self.repeat(body, |tracer, round| {
            if round < rounds {
                let value = match items {
                    Value::Int(Real::Known(first)) => Value::Int(Real::Known(first + round as f64)),
                    _ => items.part(round),
                };
                tracer.variables.push(Variable { name, value, activity: Real::ONE, is_fixed: true });
            }
            Ok(round < rounds)
        })
    }

    fn give_back(&mut self, result: Option<&'a Expr>) -> Traced<()> {
        let function = self.frame.function.ok_or("`return` belongs in a function")?;
        ensure!(
            result.is_some() != (function.result == Unsized::Void),
            "this `return` does not match the type of `{}`",
            function.name
        );
        if let Some(result) = result {
            let drops_constants = function.is_library && self.frame.drops_constants;
            let mut value = if drops_constants {
                Value::Real(self.varying_terms(result)?)
            } else {
                self.evaluate(result)?
            };
            if let Unsized::Of { kind, array_rank } = function.result {
                ensure!(
                    value.fits(kind, array_rank + kind.rank()),
                    "`{}` cannot return a {}",
                    function.name,
                    value.describe()
                );
                value = value.into_kind(kind);
            }
            if let Some(earlier) = self.frame.result.take() {
                value = self.either(&self.activity.clone(), &value, &earlier)?;
            }
            self.frame.result = Some(value);
        }
        self.activity = Real::ZERO;
        Ok(())
    }

    /// A sum without its finite constant terms.
    fn varying_terms(&mut self, sum: &'a Expr) -> Traced<Real> {
        if let Expr::Binary(operator @ (Operator::Plus | Operator::Minus), operands) = sum {
            let (first, second) = (self.varying_terms(&operands[0])?, self.varying_terms(&operands[1])?);
            return Ok(self
                .graph
                .sum([(1.0, &first), (if *operator == Operator::Plus { 1.0 } else { -1.0 }, &second)]));
        }
        let term = self.evaluate(sum)?.elements()[0].clone();
        Ok(if term.known().is_some_and(f64::is_finite) { Real::ZERO } else { term })
    }

    fn sample(
        &mut self,
        distribution: &str,
        arguments: &'a [Expr],
        truncation: &'a [Option<Expr>; 2],
    ) -> Traced<()> {
        self.require_density_block()?;
        let arguments = self.evaluate_all(arguments)?;
        let name = self
            .functions
            .density_name(distribution)
            .ok_or_else(|| format!("there is no distribution `{distribution}`"))?;
        let density =
            self.value_of(&name.replace("_lpdf", "_lupdf").replace("_lpmf", "_lupmf"), arguments.clone())?;
        self.increment(density.elements())?;
        let ends = truncation.iter().map(|end| end.as_ref().map(|end| self.evaluate(end)).transpose());
        let ends = ends.collect::<Traced<Vec<_>>>()?;
        if ends.iter().all(Option::is_none) {
            return Ok(());
        }
        ensure!(name.ends_with("_lpdf"), "the truncation of a discrete distribution is not supported");
        ensure!(
            ends.iter().flatten().all(|end| end.sizes().is_empty()),
            "a truncation's ends must be numbers"
        );
        ensure!(
            arguments.iter().all(|argument| argument.sizes().len() < 2),
            "only a distribution of numbers can be truncated"
        );
        let count =
            arguments.iter().filter_map(|argument| argument.sizes().first()).copied().next().unwrap_or(1);
        for index in 0..count {
            let own = |value: &Value| Value::scalar(value.kind(), value.broadcast(index).clone());
            let outcome = arguments[0].broadcast(index);
            for (side, end) in ends
                .iter()
                .enumerate()
                .filter_map(|(side, end)| Some((side, end.as_ref()?.elements()[0].clone())))
            {
                let order = if side == 0 { [end, outcome.clone()] } else { [outcome.clone(), end] };
                let is_inside = self.graph.apply(Op::LessOrEqual, &order);
                self.require(&is_inside, |_| "the outcome lies outside its truncation".into())?;
            }
            let mut tail = |suffix: &str, end: &Value| {
                let arguments = [end.clone()].into_iter().chain(arguments[1..].iter().map(own)).collect();
                self.value_of(&format!("{distribution}{suffix}"), arguments)
            };
            let mass = match &ends[..] {
                [Some(lower), Some(upper)] => {
                    let tails = vec![
                        tail("_lcdf", lower)?,
                        tail("_lcdf", upper)?,
                        tail("_lccdf", lower)?,
                        tail("_lccdf", upper)?,
                    ];
                    self.value_of("log_mass_between__", tails)?
                }
                [Some(lower), None] => tail("_lccdf", lower)?,
                ends => tail("_lcdf", ends[1].as_ref().expect("one end is given"))?,
            };
            let correction = self.graph.scaled(-1.0, &mass.into_kind(Kind::Real).elements()[0]);
            self.increment(&[correction])?;
        }
        Ok(())
    }
}
