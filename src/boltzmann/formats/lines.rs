//! The lines of a text format, and the numbers on them.

use crate::boltzmann::Vartype;
use crate::boltzmann::quadratic::require_weights;
use crate::text::number;
use crate::{Error, Result};
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
}

fn all(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.lines()
        .flat_map(|line| line.split('\r'))
        .zip(1..)
        .map(|(text, number)| Line { number, text: text.trim() })
}

/// The lines that say something, without their comments.
pub fn content(text: &str) -> impl Iterator<Item = Line<'_>> {
    let is_comment = |text: &str| text.starts_with('%') || text.split_whitespace().next() == Some("c");
    all(text)
        .map(|line| Line {
            text: line.text.split_once('#').map_or(line.text, |(text, _)| text.trim_end()),
            ..line
        })
        .filter(move |line| !line.text.is_empty() && !is_comment(line.text))
}

/// That of any comments such as `# vartype=SPIN`.
pub fn stated_vartype(text: &str) -> Result<Option<Vartype>> {
    let mut stated = None;
    for line in all(text).filter(|line| line.text.starts_with('#')) {
        let comment = line.text[1..].trim().to_lowercase();
        let Some(name) =
            comment.strip_prefix("vartype").and_then(|rest| rest.trim().strip_prefix(['=', ':']))
        else {
            continue;
        };
        let vartype = match name.trim() {
            "spin" => Vartype::Spin,
            "binary" => Vartype::Binary,
            _ => return Err(line.fault("the vartype must be SPIN or BINARY")),
        };
        if stated.replace(vartype).is_some_and(|earlier| earlier != vartype) {
            return Err(line.fault("an earlier line states the other vartype"));
        }
    }
    Ok(stated)
}

fn excerpt(text: &str) -> String {
    let shown: String = text.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

impl<'a> Line<'a> {
    pub fn fault(&self, cause: impl Display) -> Error {
        Error::Input(format!("line {}: {cause}, in {}", self.number, excerpt(self.text)))
    }

    /// Exactly so many fields, which `form` describes.
    pub fn fields<const N: usize>(&self, form: &str) -> Result<[&'a str; N]> {
        let mut fields = self.text.split_whitespace();
        let found = std::array::from_fn(|_| fields.next().unwrap_or_default());
        if found.contains(&"") || fields.next().is_some() {
            return Err(self.fault(format!("expected `{form}`")));
        }
        Ok(found)
    }

    /// Also as `3.0e+00`, since programs save whole tables as reals.
    pub fn whole(&self, field: &str) -> Result<u64> {
        let as_real = || number(field).filter(|value| (0.0..9e15).contains(value) && value.fract() == 0.0);
        let whole = field.parse().ok().or_else(|| as_real().map(|value| value as u64));
        whole.ok_or_else(|| self.fault(format!("{} is not a whole number from 0 up", excerpt(field))))
    }

    pub fn weight(&self, field: &str) -> Result<f64> {
        let weight =
            number(field).ok_or_else(|| self.fault(format!("{} is not a number", excerpt(field))))?;
        require_weights(&[weight]).map(|()| weight).map_err(|error| self.fault(error))
    }

    pub fn term(&self) -> Result<([u64; 2], f64)> {
        let [first, second, weight] = self.fields("i j weight")?;
        Ok(([self.whole(first)?, self.whole(second)?], self.weight(weight)?))
    }
}
