//! dimod's `BinaryQuadraticModel.to_serializable`, as JSON.

use super::settled;
use crate::boltzmann::{Quadratic, Vartype};
use crate::error::require;
use crate::{Error, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashSet;

/// Read first, since other types and schemas have other fields.
#[derive(Deserialize)]
struct Kind {
    r#type: String,
    version: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum VariableType {
    Spin,
    Binary,
}

#[derive(Deserialize)]
struct Serialized {
    variable_type: VariableType,
    variable_labels: Vec<Value>,
    num_variables: Option<usize>,
    num_interactions: Option<usize>,
    offset: f64,
    linear_biases: Vec<f64>,
    quadratic_biases: Vec<f64>,
    quadratic_head: Vec<u32>,
    quadratic_tail: Vec<u32>,
}

pub fn read(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    let unreadable =
        |error: serde_json::Error| Error::Input(format!("not a serialised dimod model: {error}"));
    let Kind { r#type, version } = serde_json::from_str(text).map_err(unreadable)?;
    require!(r#type == "BinaryQuadraticModel", "the type is {type:?}, but must be BinaryQuadraticModel");
    require!(
        version["bqm_schema"].as_str().is_some_and(|schema| schema.starts_with("3.")),
        "the bqm_schema is {}, but must be 3; load and save the model with a current dimod",
        version["bqm_schema"]
    );
    let bqm: Serialized = serde_json::from_str(text).map_err(unreadable)?;
    let (units, edges) = (bqm.variable_labels.len(), bqm.quadratic_biases.len());
    for (name, found, expected) in [
        ("linear_biases", bqm.linear_biases.len(), units),
        ("num_variables", bqm.num_variables.unwrap_or(units), units),
        ("quadratic_head", bqm.quadratic_head.len(), edges),
        ("quadratic_tail", bqm.quadratic_tail.len(), edges),
        ("num_interactions", bqm.num_interactions.unwrap_or(edges), edges),
    ] {
        require!(found == expected, "{name} counts {found}, but the other fields count {expected}");
    }
    let stated =
        if matches!(bqm.variable_type, VariableType::Spin) { Vartype::Spin } else { Vartype::Binary };
    let edges = bqm.quadratic_head.into_iter().zip(bqm.quadratic_tail).map(Into::into);
    let couplings = edges.zip(bqm.quadratic_biases);
    Quadratic::new(settled(Some(stated), vartype)?, bqm.linear_biases, couplings, bqm.offset)?
        .with_labels(names(&bqm.variable_labels))
}

/// A string stands as it is, unless another label is written the same: "1" beside 1.
fn names(labels: &[Value]) -> Vec<String> {
    let others: HashSet<String> =
        labels.iter().filter(|label| !label.is_string()).map(Value::to_string).collect();
    let name = |label: &Value| match label {
        Value::String(text) if !others.contains(text) => text.clone(),
        _ => label.to_string(),
    };
    labels.iter().map(name).collect()
}
