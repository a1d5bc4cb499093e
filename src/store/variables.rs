//! What is stored of each draw.

use super::Destination;
use crate::chains::{Labels, Observables};
use crate::error::require;
use crate::{Error, Model, Result, Settings};
use serde::{Deserialize, Serialize};
use std::ops::Range;

const STATE: &str = "state";

/// The variables and chains that are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub variables: Vec<Variable>,
    /// In a scan, every variable has a last dimension along these. Otherwise there are none.
    pub betas: Vec<f64>,
    /// The chains stored by the whole run, and those of them that are stored here.
    pub all_chains: usize,
    pub chains: Range<usize>,
}

/// An array with the dimensions (chain, draw) and then `shape`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub shape: Vec<usize>,
    /// One per element. With none, the elements are spins.
    pub columns: Vec<Column>,
    /// 1 for i8, 4 for f32 and 8 for f64.
    pub element_bytes: usize,
    /// Those of a graph's units.
    #[serde(default)]
    pub labels: Option<Labels>,
}

/// A quantity at one temperature, and its place in a draw.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub index: usize,
}

impl Variable {
    pub fn is_state(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Those of one draw of one chain.
    pub fn bytes(&self) -> usize {
        self.elements() * self.element_bytes
    }

    /// In the notation that NumPy and Zarr share.
    pub fn data_type(&self) -> &'static str {
        match self.element_bytes {
            1 => "|i1",
            4 => "<f4",
            _ => "<f8",
        }
    }

    /// All elements of one array, whose last name gives its shape.
    fn of_array(columns: &[Column], results: usize) -> Self {
        let indices = columns[columns.len() - 1]
            .name
            .split(['[', ',', ']'])
            .skip(1)
            .filter_map(|index| index.parse().ok());
        let shape = indices.chain((results > 1).then_some(results)).collect();
        Self { shape, ..Self::of_columns(array_name(&columns[0]), columns.into(), results) }
    }

    /// A vector, or a scalar if there is one quantity, at so many temperatures.
    fn of_columns(name: &str, columns: Vec<Column>, results: usize) -> Self {
        let shape = [columns.len() / results, results].into_iter().filter(|&size| size > 1).collect();
        Self { name: name.into(), shape, columns, element_bytes: size_of::<f64>(), labels: None }
    }
}

impl Contents {
    pub fn choose(model: &dyn Model, settings: &Settings, to: &Destination) -> Result<Self> {
        let (columns, results) = (columns(model), model.results());
        let state = model.observables(0).state.map(|state| Variable {
            name: STATE.into(),
            shape: state.shape.into_iter().chain((results > 1).then_some(results)).collect(),
            columns: Vec::new(),
            element_bytes: if state.is_real { size_of::<f32>() } else { 1 },
            labels: state.labels,
        });
        require!(
            state.is_some() || !to.save_states,
            "--save-states is for models of spins; this model's draws are its states"
        );

        let state = state.filter(|state| state.elements() > 0);
        let arrays = columns.chunk_by(|a, b| array_name(a) == array_name(b));
        let arrays: Vec<_> = arrays.map(|columns| Variable::of_array(columns, results)).collect();
        let find = |name: &String| {
            let element = columns.chunks(results).find(|columns| columns[0].name == *name);
            let whole = arrays.iter().chain(&state).find(|variable| variable.name == *name).cloned();
            whole.or(element.map(|columns| Variable::of_columns(name, columns.into(), results))).ok_or_else(
                || {
                    let known: Vec<&str> =
                        arrays.iter().chain(&state).map(|variable| variable.name.as_str()).collect();
                    Error::Input(format!(
                        "--variables names '{name}', but this model's draws are {}",
                        known.join(", ")
                    ))
                },
            )
        };
        let chosen = match &to.variables {
            Some(names) => names.iter().map(find).collect::<Result<_>>()?,
            None => arrays.clone(),
        };
        let mut variables = Vec::new();
        for variable in chosen.into_iter().chain(state.filter(|_| to.save_states)) {
            if !variables.contains(&variable) {
                variables.push(variable);
            }
        }
        let taken = variables.iter().find(|variable| ["chain", "draw"].contains(&variable.name.as_str()));
        require!(
            taken.is_none(),
            "stored draws have the dimensions `chain` and `draw`, so no variable can have those names"
        );
        require!(!variables.is_empty(), "--variables names nothing");
        require!(to.keep_chains != Some(0), "--keep-chains is 0, but must be at least 1");

        let chains = settings.chains_for(&model.scale());
        let (all_chains, own) = (
            to.keep_chains.or(model.stored_chains()).unwrap_or(chains).min(chains),
            settings.own_chains(model),
        );
        let betas = if results > 1 { model.betas().into() } else { Vec::new() };
        Ok(Self { variables, betas, all_chains, chains: own.start.min(all_chains)..own.end.min(all_chains) })
    }

    pub fn has_states(&self) -> bool {
        self.variables.iter().any(Variable::is_state)
    }

    pub fn bytes_per_draw(&self) -> u64 {
        self.variables.iter().map(|variable| (variable.bytes() * self.chains.len()) as u64).sum()
    }

    /// For formats of one table: all quantities as one variable, and the spins.
    pub fn as_table(&self) -> (Option<Variable>, Option<Variable>) {
        let columns: Vec<Column> =
            self.variables.iter().flat_map(|variable| variable.columns.clone()).collect();
        let quantities =
            (!columns.is_empty()).then(|| Variable::of_columns("draws", columns, self.betas.len().max(1)));
        (quantities, self.variables.iter().find(|variable| variable.is_state()).cloned())
    }
}

/// By quantity, then temperature.
fn columns(model: &dyn Model) -> Vec<Column> {
    let all: Vec<Observables> = (0..model.results()).map(|result| model.observables(result)).collect();
    let column = |index: usize| {
        let quantity = &all[index % all.len()].quantities[index / all.len()];
        Column { name: quantity.name.clone(), index }
    };
    (0..all.len() * all[0].histograms).map(column).collect()
}

/// `x` for `x[2]`.
fn array_name(column: &Column) -> &str {
    column.name.split('[').next().unwrap_or_default()
}
