//! Calls functions: the program's own, the library's, and those over each element of a container.

use super::value::Value;
use super::{Frame, Traced, Tracer, Variable, ensure};
use crate::stan::graph::{Op, Real};
use crate::stan::library::{DENSITY_SUFFIXES, normalised_name};
use crate::stan::syntax::{Block, Function, Kind, Unsized};

const MAX_CALLS: usize = 48;

/// Whether a function of ints gives ints.
pub fn keeps_ints(name: &str) -> bool {
    matches!(
        name,
        "abs"
            | "min"
            | "max"
            | "sum"
            | "prod"
            | "cumulative_sum"
            | "head"
            | "tail"
            | "segment"
            | "reverse"
            | "rep_array"
            | "to_array_1d"
    )
}

/// How many dimensions an argument has beyond its parameter's, if it can be passed at all.
fn extra_rank(function: &Function, parameter: Unsized, argument: &Value) -> Option<usize> {
    let Unsized::Of { kind, array_rank } = parameter else { return Some(0) };
    let extra = argument.sizes().len().checked_sub(array_rank + kind.rank())?;
    let is_either_vector = |kind| matches!(kind, Kind::Vector | Kind::RowVector);
    let is_taken = match function.is_library {
        false => extra == 0 && argument.fits(kind, argument.sizes().len()),
        true if kind == Kind::Real && array_rank == 0 => true,
        true if is_density(&function.name) && is_either_vector(kind) => is_either_vector(argument.kind()),
        true => argument.fits(kind, argument.sizes().len()),
    };
    is_taken.then_some(extra)
}

fn is_density(name: &str) -> bool {
    DENSITY_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

impl<'a> Tracer<'a> {
    pub(super) fn value_of(&mut self, name: &str, arguments: Vec<Value>) -> Traced<Value> {
        self.call(name, arguments)?.ok_or_else(|| format!("`{name}` returns no value"))
    }

    pub(super) fn call(&mut self, name: &str, arguments: Vec<Value>) -> Traced<Option<Value>> {
        let (is_unnormalised, is_inner) =
            (name.ends_with("_lupdf") || name.ends_with("_lupmf"), self.is_in_library());
        let (name, drops_constants) =
            (&*normalised_name(name), self.frame.drops_constants && (is_unnormalised || is_inner));
        if !is_inner {
            self.require_allowed(name, is_unnormalised)?;
        }
        let are_ints = keeps_ints(name) && arguments.iter().all(|argument| argument.kind() == Kind::Int);
        // The best match has the fewest dimensions to go over, and then the fewest ints to promote.
        let mismatch = |function: &&'a Function| {
            let pairs = || function.parameters.iter().map(|parameter| parameter.0).zip(&arguments);
            let extra: usize = pairs()
                .map(|(parameter, argument)| extra_rank(function, parameter, argument))
                .sum::<Option<_>>()?;
            let promotions = pairs().filter(|(parameter, argument)| !matches!(parameter, Unsized::Of { kind, .. } if *kind == argument.kind()));
            (function.parameters.len() == arguments.len() && (function.is_library || !is_inner))
                .then(|| (function.is_library, extra, promotions.count()))
        };
        let best = self
            .functions
            .named(name)
            .iter()
            .filter_map(|function| Some((mismatch(&function)?, function)))
            .min_by_key(|found| found.0);
        let result = match best {
            Some((_, function)) => {
                if function.is_library && !is_inner && !name.ends_with("__") {
                    self.subject.replace_range(.., name);
                }
                self.call_over(function, arguments, drops_constants)?
            }
            None => Some(self.builtin(name, &arguments)?.ok_or_else(|| {
                let types: Vec<String> = arguments.iter().map(Value::describe).collect();
                format!("`{name}` is not supported for the arguments ({})", types.join(", "))
            })?),
        };
        Ok(result.map(|value| if are_ints { value.into_kind(Kind::Int) } else { value }))
    }

    fn require_allowed(&self, name: &str, is_unnormalised: bool) -> Traced<()> {
        let is_within =
            |suffix: &str| self.frame.function.is_none_or(|function| function.name.ends_with(suffix));
        if name.ends_with("_rng") {
            ensure!(self.block != Block::TransformedData, "`{name}` in transformed data is not supported");
            ensure!(
                self.block == Block::Generated && is_within("_rng"),
                "`{name}` belongs in generated quantities, or in an `_rng` function"
            );
        }
        let is_for_density =
            matches!(self.block, Block::Model | Block::TransformedParameters) && is_within("_lp");
        ensure!(
            is_for_density || !name.ends_with("_lp"),
            "`{name}` belongs in the model or transformed parameters block"
        );
        let is_in_model = self.block == Block::Model || self.frame.function.is_some();
        ensure!(is_in_model || !is_unnormalised, "`_lupdf` and `_lupmf` belong in the model block");
        Ok(())
    }

    /// Calls a function on each part of the arguments that have more dimensions than it takes.
    fn call_over(
        &mut self,
        function: &'a Function,
        arguments: Vec<Value>,
        drops_constants: bool,
    ) -> Traced<Option<Value>> {
        let is_long =
            |index: usize| extra_rank(function, function.parameters[index].0, &arguments[index]) > Some(0);
        let Some(lead) = (0..arguments.len()).find(|&index| is_long(index)).map(|index| &arguments[index])
        else {
            return self.call_once(function, arguments, drops_constants);
        };
        let long: Vec<bool> = (0..arguments.len()).map(is_long).collect();
        for (other, _) in arguments.iter().zip(&long).filter(|(_, is_long)| **is_long) {
            ensure!(
                other.sizes()[0] == lead.sizes()[0],
                "`{}` got a {} and a {}, whose sizes differ",
                function.name,
                lead.describe(),
                other.describe()
            );
        }
        let mut results = Vec::new();
        let mut total = crate::stan::graph::Form::default();
        let is_summed = is_density(&function.name) && !function.name.ends_with("_rng");
        for index in 0..lead.sizes()[0] {
            let parts = arguments
                .iter()
                .zip(&long)
                .map(|(argument, &is_long)| if is_long { argument.part(index) } else { argument.clone() });
            match self.call_over(function, parts.collect(), drops_constants)? {
                Some(term) if is_summed => total.add(1.0, &term.elements()[0]),
                result => results.extend(result),
            }
        }
        if is_summed {
            return Ok(Some(Value::Real(self.graph.closed(total))));
        }
        Ok(match function.result {
            Unsized::Void => None,
            // A vector's elements make a vector again, and a matrix's rows a matrix.
            _ if lead.array_rank() == 0 && !function.name.ends_with("_rng") && lead.elements().is_empty() => {
                Some(lead.clone())
            }
            _ if lead.array_rank() == 0 && !function.name.ends_with("_rng") => {
                let stacked = self.stack(results)?;
                ensure!(
                    stacked.sizes() == lead.sizes(),
                    "`{}` is not supported for a {}",
                    function.name,
                    lead.describe()
                );
                Some(stacked.into_kind(lead.kind()))
            }
            Unsized::Of { kind, .. } if results.is_empty() => {
                Some(Value::new(kind, vec![0; 1 + kind.rank()], Vec::new()))
            }
            _ => Some(self.stack(results)?),
        })
    }

    fn call_once(
        &mut self,
        function: &'a Function,
        arguments: Vec<Value>,
        drops_constants: bool,
    ) -> Traced<Option<Value>> {
        ensure!(
            self.calls < MAX_CALLS,
            "calls are nested past the limit of {MAX_CALLS}, or `{}` is recursive",
            function.name
        );
        let name = &function.name;
        let drops_constants = (drops_constants && (name.ends_with("_lpdf") || name.ends_with("_lpmf")))
            || (!function.is_library && name.ends_with("_lp"));
        let frame = Frame {
            function: Some(function),
            first_variable: self.variables.len(),
            drops_constants,
            ..Frame::default()
        };
        for ((parameter, name), argument) in function.parameters.iter().zip(arguments) {
            let value =
                if let Unsized::Of { kind, .. } = *parameter { argument.into_kind(kind) } else { argument };
            self.variables.push(Variable { name, value, activity: Real::ONE, is_fixed: true });
        }
        let (outer, activity, place) =
            (std::mem::replace(&mut self.frame, frame), self.activity.clone(), self.graph.place);
        self.calls += 1;
        self.run_all(&function.body)?;
        self.calls -= 1;
        let frame = std::mem::replace(&mut self.frame, outer);
        self.variables.truncate(frame.first_variable);
        (self.activity, self.graph.place) = (activity, place);
        ensure!(
            frame.result.is_some() || function.result == Unsized::Void,
            "`{name}` ends without a `return`"
        );
        Ok(frame.result)
    }

    /// One of the graph's own operations, on each element.
    pub(super) fn primitive(&mut self, op: Op, arguments: &[Value]) -> Traced<Value> {
        let kind = if matches!(op, Op::Poisson | Op::Binomial) { Kind::Int } else { Kind::Real };
        self.each(kind, arguments, |tracer, reals| Ok(tracer.graph.apply(op, reals)))
    }
}
