//! A Boltzmann machine as a run's JSON holds it.

use super::{Boltzmann, Objective, Quadratic, Vartype};
use crate::chains::Labels;
use crate::error::require;
use crate::{Error, Result};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt::Write;

#[derive(Serialize, Deserialize)]
struct Stored {
    vartype: Vartype,
    objective: Objective,
    units: usize,
    edges: usize,
    offset: f64,
    clamp: IndexMap<String, i8>,
    log_z: bool,
    labels: Labels,
    /// Lines of `i j weight`, by place among the labels; `i i` is a bias. As JSON values they would take ten times the memory.
    terms: String,
}

pub fn write(model: &Boltzmann) -> Value {
    let Quadratic { vartype, objective, labels, offset, biases, edges, weights } = &*model.quadratic;
    let biased = biases.iter().zip(0..).filter(|(bias, _)| **bias != 0.0);
    let mut terms: String = biased.map(|(bias, unit)| format!("{unit} {unit} {bias:?}\n")).collect();
    let line = |mut text: String, ([first, second], weight): (&[u32; 2], &f64)| {
        _ = writeln!(text, "{first} {second} {weight:?}");
        text
    };
    terms.par_extend(edges.par_iter().zip(weights).with_min_len(1 << 12).fold(String::new, line));
    let clamp =
        model.clamps.iter().map(|(&unit, &is_set)| (labels.get(unit), vartype.value(is_set))).collect();
    let stored = Stored {
        vartype: *vartype,
        objective: *objective,
        units: biases.len(),
        edges: edges.len(),
        offset: *offset,
        clamp,
        log_z: model.has_log_z,
        labels: labels.clone(),
        terms,
    };
    let beta = if let [beta] = model.betas[..] { json!(beta) } else { json!(model.betas) };
    let mut json = json!({"name": "boltzmann", "beta": beta});
    if let (Value::Object(json), Value::Object(stored)) = (&mut json, json!(stored)) {
        json.extend(stored);
    }
    json
}

impl Boltzmann {
    pub(crate) fn from_json(json: &Value, betas: &[f64]) -> Result<Self> {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::Input(format!("the model cannot be read: {cause}"));
        let stored = Stored::deserialize(json).map_err(|error| unreadable(&error))?;
        Quadratic::require_size(stored.units as u64, 0)?;
        require!(stored.labels.len() == stored.units, "the model's labels do not match its units");
        let (mut biases, mut couplings) = (vec![0.0; stored.units], Vec::new());
        let term = |line: &str| {
            let mut fields = line.split(' ');
            Some((
                [fields.next()?.parse::<u32>().ok()?, fields.next()?.parse().ok()?],
                fields.next()?.parse().ok()?,
            ))
        };
        for line in stored.terms.lines() {
            match term(line).ok_or_else(|| unreadable(&line))? {
                ([unit, same], bias) if unit == same && (unit as usize) < stored.units => {
                    biases[unit as usize] = bias
                }
                coupling => couplings.push(coupling),
            }
        }
        let quadratic = Quadratic::new(stored.vartype, biases, couplings, stored.offset)?;
        let quadratic = Quadratic { objective: stored.objective, labels: stored.labels, ..quadratic };
        Ok(Self { has_log_z: stored.log_z, ..Self::new(quadratic, betas)?.clamped(stored.clamp)? })
    }
}
