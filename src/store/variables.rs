//! What is stored of each draw.

use super::Destination;
use crate::chains::Observables;
use crate::error::require;
use crate::{Error, Model, Result, Settings};
use serde::{Deserialize, Serialize};
use std::ops::Range;

const STATE: &str = "state";

/// The variables and chains that are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub variables: Vec<Variable>,
    /// The chains stored by the whole run, and those of them that are stored here.
    pub all_chains: usize,
    pub chains: Range<usize>,
}

/// An array with the dimensions (chain, draw) and then `shape`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub shape: Vec<usize>,
    /// One per element, as f64. With none, the elements are spins, as i8.
    pub columns: Vec<Column>,
}

/// A quantity, which the chains return as (value − offset) / scale.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub index: usize,
    pub offset: f64,
    pub scale: f64,
}

impl Column {
    pub fn value(&self, scaled: f64) -> f64 {
        self.offset + self.scale * scaled
    }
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
        self.elements() * if self.is_state() { 1 } else { size_of::<f64>() }
    }

    /// In the notation that NumPy and Zarr share.
    pub fn data_type(&self) -> &'static str {
        if self.is_state() { "|i1" } else { "<f8" }
    }

    /// A vector, or a scalar if there is one column.
    pub fn of_columns(name: &str, columns: Vec<Column>) -> Self {
        let shape = if columns.len() == 1 { Vec::new() } else { vec![columns.len()] };
        Self { name: name.into(), shape, columns }
    }
}

impl Contents {
    pub fn choose(model: &dyn Model, settings: &Settings, to: &Destination) -> Result<Self> {
        let observables = model.observables();
        let columns = columns(&observables);
        let state = observables.spin_shape.map(|shape| Variable {
            name: STATE.into(),
            shape: shape.into(),
            columns: Vec::new(),
        });
        require!(
            state.is_some() || !to.save_states,
            "--save-states is for models of spins; this model's draws are its states"
        );

        let arrays = columns.chunk_by(|a, b| array_name(a) == array_name(b));
        let arrays: Vec<_> =
            arrays.map(|columns| Variable::of_columns(array_name(&columns[0]), columns.into())).collect();
        let find = |name: &String| {
            let element = columns.iter().find(|column| column.name == *name);
            let whole = arrays.iter().chain(&state).find(|variable| variable.name == *name).cloned();
            whole.or(element.map(|column| Variable::of_columns(name, vec![column.clone()]))).ok_or_else(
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
        require!(!variables.is_empty(), "--variables names nothing");
        require!(to.keep_chains != Some(0), "--keep-chains is 0, but must be at least 1");

        let chains = settings.chains_for(&model.scale());
        let (all_chains, own) = (to.keep_chains.unwrap_or(chains).min(chains), settings.own_chains(chains));
        Ok(Self { variables, all_chains, chains: own.start.min(all_chains)..own.end.min(all_chains) })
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
        let quantities = (!columns.is_empty()).then(|| Variable::of_columns("draws", columns));
        (quantities, self.variables.iter().find(|variable| variable.is_state()).cloned())
    }
}

fn columns(observables: &Observables) -> Vec<Column> {
    let quantities = observables.with_histograms().iter().enumerate();
    quantities
        .map(|(index, quantity)| Column {
            name: quantity.name.clone(),
            index,
            offset: quantity.offset,
            scale: quantity.scale,
        })
        .collect()
}

/// `x` for `x[2]`.
fn array_name(column: &Column) -> &str {
    column.name.split('[').next().unwrap_or_default()
}
