//! Stan's JSON format for data and initial values.

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::fmt;

/// A variable is read only if the program declares it.
pub struct Data<'a> {
    variables: Option<HashMap<String, &'a RawValue>>,
    /// What the user knows the file as.
    role: &'static str,
}

impl<'a> Data<'a> {
    pub fn parse(text: Option<&'a str>, role: &'static str) -> Result<Self, String> {
        let unreadable =
            |error: serde_json::Error| format!("the {role} are not a JSON object of variables: {error}");
        Ok(Self { variables: text.map(serde_json::from_str).transpose().map_err(unreadable)?, role })
    }

    pub fn lacks(&self, name: &str) -> String {
        match self.variables {
            Some(_) => format!("the data have no variable `{name}`"),
            None => format!("`{name}` is data, but none are given; add --data FILE"),
        }
    }

    /// With the last index running fastest. An empty variable may be left out, and a single number may have any brackets.
    pub fn numbers(&self, name: &str, sizes: &[usize], declared: &str) -> Result<Option<Vec<f64>>, String> {
        let count: usize = sizes.iter().product();
        let Some(raw) = self.variables.as_ref().and_then(|variables| variables.get(name)) else {
            return Ok((count == 0).then(Vec::new));
        };
        let mut found = Found::default();
        let read = Reader { found: &mut found, depth: 0 }
            .deserialize(&mut serde_json::Deserializer::from_str(raw.get()));
        // The error's line and column would count from the variable.
        let cause = |error: serde_json::Error| {
            error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
        };
        read.map_err(|error| {
            format!("`{name}` in the {}, after {} numbers: {}", self.role, found.numbers.len(), cause(error))
        })?;
        let own: Vec<usize> = found.sizes.into_iter().flatten().collect();
        if own != sizes && (count > 1 || found.numbers.len() != count) {
            let own = if own.is_empty() { "one number".into() } else { format!("the sizes {own:?}") };
            return Err(format!("`{name}` is declared as {declared}, but has {own} in the {}", self.role));
        }
        Ok(Some(found.numbers))
    }
}

#[derive(Default)]
struct Found {
    numbers: Vec<f64>,
    sizes: Vec<Option<usize>>,
    number_depth: Option<usize>,
}

struct Reader<'a> {
    found: &'a mut Found,
    depth: usize,
}

const RAGGED: &str = "its rows are not all of one size";

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, or a list of them")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        if *self.found.number_depth.get_or_insert(self.depth) != self.depth {
            return Err(E::custom(RAGGED));
        }
        self.found.numbers.push(number);
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.visit_f64(truth.into())
    }

    /// Stan writes "NaN", "Inf" and "-Inf" as text.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        match text.parse::<f64>() {
            Ok(number) if !number.is_finite() => self.visit_f64(number),
            _ => Err(E::invalid_type(de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (Self { found, depth }, mut count) = (self, 0);
        while items.next_element_seed(Reader { found, depth: depth + 1 })?.is_some() {
            count += 1;
        }
        found.sizes.resize(found.sizes.len().max(depth + 1), None);
        if *found.sizes[depth].get_or_insert(count) == count {
            Ok(())
        } else {
            Err(de::Error::custom(RAGGED))
        }
    }
}
