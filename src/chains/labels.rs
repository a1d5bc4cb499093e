//! The names of a model's units.

use crate::Result;
use crate::error::require;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Labels {
    Counted { first: usize, count: usize },
    Named(Arc<[String]>),
}

impl Labels {
    pub fn named(names: Vec<String>) -> Result<Self> {
        let mut seen = HashSet::new();
        let repeated = names.iter().find(|name| !seen.insert(*name));
        require!(repeated.is_none(), "two units have the label {:?}", repeated.map_or("", String::as_str));
        Ok(Self::Named(names.into()))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Counted { count, .. } => *count,
            Self::Named(names) => names.len(),
        }
    }

    pub fn get(&self, unit: usize) -> String {
        match self {
            Self::Counted { first, .. } => (first + unit).to_string(),
            Self::Named(names) => names[unit].clone(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = String> + Clone {
        (0..self.len()).map(|unit| self.get(unit))
    }

    /// The unit of each label.
    pub fn units(&self) -> HashMap<String, usize> {
        self.iter().zip(0..).collect()
    }
}
