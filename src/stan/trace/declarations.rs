//! Declares variables: reads data, constrains parameters, and checks what constraints ask for.

use super::value::{Value, describe, element_name};
use super::{Coordinate, MAX_PARAMETERS, Traced, Tracer, Variable, ensure};
use crate::stan::data::Data;
use crate::stan::graph::{Op, Real};
use crate::stan::syntax::{Block, Declaration, Kind};
use crate::text::brief;

/// Lower, upper, offset and multiplier.
pub type Bounds = [Option<Value>; 4];

impl<'a> Tracer<'a> {
    /// A variable of a block may have constraints, and a local one may not.
    pub(super) fn declare(&mut self, declaration: &'a Declaration, is_of_block: bool) -> Traced<Bounds> {
        let Declaration { name, kind, structure, .. } = declaration;
        ensure!(self.find(name).is_err(), "`{name}` is declared twice");
        ensure!(
            self.is_in_library() || !name.ends_with("__"),
            "`{name}` ends in two underscores, which are reserved"
        );
        let mut sizes = self
            .evaluate_all(&declaration.sizes)?
            .iter()
            .map(|size| self.size(size))
            .collect::<Traced<Vec<_>>>()?;
        if sizes.len() < declaration.array_rank + kind.rank() {
            sizes.extend_from_within(sizes.len() - 1..);
        }
        let count = self.room(&sizes).map_err(|cause| format!("`{name}`: {cause}"))?;
        let mut bounds: Bounds = Default::default();
        for (bound, given) in bounds.iter_mut().zip(&declaration.bounds) {
            *bound = given.as_ref().map(|given| self.evaluate(given)).transpose()?;
            let misfit = bound.as_ref().filter(|bound| !sizes.ends_with(bound.sizes()));
            ensure!(
                misfit.is_none(),
                "`{name}` cannot be bounded by a {}",
                misfit.map_or(String::new(), Value::describe)
            );
        }
        let is_constrained = structure.is_some() || bounds.iter().any(Option::is_some);
        ensure!(is_of_block || !is_constrained, "the local variable `{name}` cannot have constraints");
        let is_given = is_of_block && matches!(self.block, Block::Data | Block::Parameters);
        ensure!(!is_given || declaration.value.is_none(), "`{name}` cannot be assigned to in this block");
        let is_real =
            !matches!(self.block, Block::Parameters | Block::TransformedParameters) || *kind != Kind::Int;
        ensure!(is_real || !is_of_block, "`{name}` is an int, which a parameter cannot be");

        let value = match &declaration.value {
            Some(value) => self.evaluate(value)?,
            None if is_given && self.block == Block::Data => {
                read(self.data, declaration, &sizes)?.ok_or_else(|| self.data.lacks(name))?
            }
            None if is_given => self.parameter(declaration, &sizes, &bounds)?,
            None => {
                let unset = Real::Known(if *kind == Kind::Int { i32::MIN.into() } else { f64::NAN });
                Value::new(*kind, sizes.clone(), vec![unset; count])
            }
        };
        let fits = value.fits(*kind, sizes.len()) && value.sizes() == sizes;
        ensure!(
            fits,
            "a {} cannot be assigned to the {} `{name}`",
            value.describe(),
            describe(*kind, &sizes)
        );
        self.variables.push(Variable {
            name,
            value: value.into_kind(*kind),
            activity: self.activity.clone(),
            is_fixed: is_given,
        });
        Ok(bounds)
    }

    pub(super) fn check(
        &mut self,
        declaration: &Declaration,
        variable: usize,
        bounds: &Bounds,
    ) -> Traced<()> {
        self.check_value(declaration, &self.variables[variable].value.clone(), bounds)
    }

    fn check_value(&mut self, declaration: &Declaration, value: &Value, bounds: &Bounds) -> Traced<()> {
        for (side, bound) in
            bounds[..2].iter().enumerate().filter_map(|(side, bound)| Some((side, bound.as_ref()?)))
        {
            for (offset, (element, bound)) in
                value.elements().iter().zip(bound.elements().iter().cycle()).enumerate()
            {
                let order = if side == 0 {
                    [bound.clone(), element.clone()]
                } else {
                    [element.clone(), bound.clone()]
                };
                let is_within = self.graph.apply(Op::LessOrEqual, &order);
                self.require(&is_within, |_| {
                    let found =
                        element.known().map_or(String::new(), |found| format!(" is {}, but", brief(found)));
                    let (name, bound) = (
                        element_name(&declaration.name, value.sizes(), offset),
                        bound.known().map_or("its bound".into(), brief),
                    );
                    format!("`{name}`{found} must be at {} {bound}", ["least", "most"][side])
                })?;
            }
        }
        if let Some(structure) = declaration.structure {
            self.subject = format!("`{}`", declaration.name);
            self.call(&format!("{structure}_check__"), vec![value.clone()])?;
        }
        Ok(())
    }

    /// Each part of a parameter is a function of some coordinates, which adds its Jacobian to the log density.
    fn parameter(&mut self, declaration: &Declaration, sizes: &[usize], bounds: &Bounds) -> Traced<Value> {
        let Declaration { name, kind, structure, array_rank, .. } = declaration;
        let given = self.initial.map(|initial| read(initial, declaration, sizes)).transpose()?.flatten();
        given.iter().try_for_each(|given| self.check_value(declaration, given, bounds))?;
        let (outer, inner) = sizes.split_at(if structure.is_some() { *array_rank } else { sizes.len() });
        let (length, side) = (inner.iter().product::<usize>(), inner.first().copied().unwrap_or(1));
        ensure!(side > 0 || *structure != Some("simplex"), "the simplex `{name}` has no elements");
        let free = match *structure {
            Some("simplex") => side - 1,
            Some("cholesky_factor_corr") => (length - side) / 2,
            _ => length,
        };
        let parts = outer.iter().product::<usize>();
        ensure!(
            self.coordinates.len() + parts * free <= MAX_PARAMETERS,
            "`{name}` takes the parameters past the limit of {MAX_PARAMETERS}"
        );
        self.subject = format!("`{name}`");

        let mut elements = Vec::new();
        for part in 0..parts {
            let own = |index: usize| {
                bounds[index].as_ref().map(|bound| bound.elements()[part % bound.elements().len()].clone())
            };
            let finite = |index: usize| {
                own(index).filter(|bound| bound.known().is_none_or(|bound| !bound.is_infinite()))
            };
            let (transform, arguments) = match (structure, finite(0), finite(1)) {
                (Some(structure), ..) => (*structure, vec![Real::Known(side as f64)]),
                (_, Some(lower), Some(upper)) => ("interval", vec![lower, upper]),
                (_, Some(lower), None) => ("lower", vec![lower]),
                (_, None, Some(upper)) => ("upper", vec![upper]),
                _ => ("affine", vec![own(2).unwrap_or(Real::ZERO), own(3).unwrap_or(Real::ONE)]),
            };
            let scalar_kind = if structure.is_some() { Kind::Int } else { Kind::Real };
            let with_arguments = |first: Value| {
                [first]
                    .into_iter()
                    .chain(arguments.iter().map(|real| Value::scalar(scalar_kind, real.clone())))
                    .collect()
            };
            let initial = given.as_ref().map(|given| {
                let part = Value::new(
                    if structure.is_some() { *kind } else { Kind::Real },
                    inner.into(),
                    given.elements()[part * length..][..length].into(),
                );
                self.value_of(&format!("{transform}_free__"), with_arguments(part))
            });
            let (initial, mut inputs) = (initial.transpose()?, Vec::new());
            for index in 0..free {
                let initial = initial.as_ref().and_then(|initial| initial.elements()[index].known());
                let name = element_name(name, sizes, part * length + index);
                ensure!(
                    initial.is_none_or(f64::is_finite),
                    "the initial value of `{name}` is on the edge of its support, or not finite"
                );
                inputs.push(match self.initial {
                    Some(_) => Real::Known(initial.unwrap_or(0.0)),
                    None => self.graph.input(self.coordinates.len()),
                });
                let is_transformed = transform != "affine" && !(transform == "ordered" && index == 0);
                self.coordinates.push(Coordinate { name, is_transformed, initial });
            }
            let inputs = if structure.is_some() {
                Value::new(Kind::Vector, vec![free], inputs)
            } else {
                Value::new(Kind::Real, vec![], inputs)
            };
            elements.extend_from_slice(
                self.value_of(&format!("{transform}_constrain__"), with_arguments(inputs))?.elements(),
            );
        }
        Ok(Value::new(*kind, sizes.into(), elements))
    }
}

fn read(data: &Data, declaration: &Declaration, sizes: &[usize]) -> Traced<Option<Value>> {
    let (name, kind) = (&declaration.name, declaration.kind);
    let Some(numbers) = data.numbers(name, sizes, &describe(kind, sizes))? else { return Ok(None) };
    let is_int = |number: f64| number.fract() == 0.0 && number.abs() <= i32::MAX.into();
    if let Some(offset) = numbers.iter().position(|&number| kind == Kind::Int && !is_int(number)) {
        return Err(format!(
            "`{}` is {}, but must be an int",
            element_name(name, sizes, offset),
            brief(numbers[offset])
        ));
    }
    Ok(Some(Value::new(kind, sizes.into(), numbers.into_iter().map(Real::Known).collect())))
}
