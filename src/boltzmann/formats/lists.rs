//! The formats that list one term per line.

use super::lines::{self, Line};
use super::settled;
use crate::boltzmann::{Objective, Quadratic, Vartype};
use crate::chains::Labels;
use crate::{Error, Result};

type Terms = Vec<([u32; 2], f64)>;

/// What a file's first line promises.
struct Header<'a> {
    line: Line<'a>,
    first_label: u64,
    units: u64,
    terms: u64,
}

impl<'a> Header<'a> {
    /// `n m`, and perhaps a remark that is no number.
    fn counts(line: Option<Line<'a>>) -> Result<Self> {
        let line =
            line.ok_or_else(|| Error::Input("the file is empty; expected the header `nodes edges`".into()))?;
        let counts = line.text.find(|letter: char| letter.is_whitespace()).and_then(|gap| {
            let mut remarks = line.text[gap..].split_whitespace();
            let terms = remarks.next()?;
            remarks.all(|word| word.starts_with(char::is_alphabetic)).then_some([&line.text[..gap], terms])
        });
        let [units, terms] = counts.ok_or_else(|| line.fault("expected the header `nodes edges`"))?;
        Ok(Self { line, first_label: 1, units: line.whole(units)?, terms: line.whole(terms)? })
    }

    /// Reads exactly the terms that were promised.
    fn terms(&self, lines: impl Iterator<Item = Line<'a>>) -> Result<Terms> {
        Quadratic::require_size(self.units, self.terms).map_err(|error| self.line.fault(error))?;
        let (mut terms, mut last) = (Terms::new(), self.line);
        let known = self.first_label..self.first_label + self.units;
        for line in lines {
            let (labels, weight) = line.term()?;
            if let Some(label) = labels.iter().find(|label| !known.contains(label)) {
                let Self { units, first_label, .. } = self;
                return Err(
                    line.fault(format!("there is no node {label} among {units}, counted from {first_label}"))
                );
            }
            if terms.len() as u64 == self.terms {
                return Err(line.fault(format!("the header promises only {} entries", self.terms)));
            }
            terms.push((labels.map(|label| (label - self.first_label) as u32), weight));
            last = line;
        }
        if (terms.len() as u64) < self.terms {
            let cause =
                format!("the file is truncated: it ends after {} of {} entries", terms.len(), self.terms);
            return Err(last.fault(cause));
        }
        Ok(terms)
    }

    fn model(&self, vartype: Vartype, terms: Terms) -> Result<Quadratic> {
        let labels = Labels::Counted { first: self.first_label as usize, count: self.units as usize };
        Ok(Quadratic { labels, ..Quadratic::new(vartype, vec![0.0; self.units as usize], terms, 0.0)? })
    }
}

pub fn gset(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    let (vartype, mut lines) = (settled(Some(Vartype::Spin), vartype)?, lines::content(text));
    let header = Header::counts(lines.next())?;
    Ok(Quadratic { objective: Objective::Cut, ..header.model(vartype, header.terms(lines)?)? })
}

pub fn biqmac(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    let (vartype, mut lines) = (settled(Some(Vartype::Binary), vartype)?, lines::content(text));
    let header = Header::counts(lines.next())?;
    let mut terms = header.terms(lines)?;
    terms.iter_mut().filter(|([row, column], _)| row != column).for_each(|(_, entry)| *entry *= 2.0);
    header.model(vartype, terms)
}

pub fn qbsolv(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    const FORM: &str = "p qubo TOPOLOGY MAXNODES NODES COUPLERS";
    let (vartype, mut lines) = (settled(Some(Vartype::Binary), vartype)?, lines::content(text));
    let line = lines.next().ok_or_else(|| Error::Input(format!("the file has no line `{FORM}`")))?;
    let ["p", "qubo", _, units, diagonal, couplers] = line.fields(FORM)? else {
        return Err(line.fault(format!("expected `{FORM}`")));
    };
    let terms = line.whole(diagonal)?.saturating_add(line.whole(couplers)?);
    let header = Header { line, first_label: 0, units: line.whole(units)?, terms };
    header.model(vartype, header.terms(lines)?)
}

/// The units are the labels that appear, in ascending order.
pub fn coo(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    let vartype = settled(lines::stated_vartype(text)?, vartype)?;
    let terms = lines::content(text).map(|line| line.term()).collect::<Result<Vec<_>>>()?;
    let mut labels: Vec<u64> = terms.iter().flat_map(|(labels, _)| *labels).collect();
    labels.sort_unstable();
    labels.dedup();
    let (first, count) = (labels.first().copied().unwrap_or(0), labels.len());
    let is_counted = labels.last().is_none_or(|&last| last < 1 << 31 && last - first + 1 == count as u64);
    let unit = |label: u64| {
        if is_counted { (label - first) as usize } else { labels.partition_point(|&l| l < label) }
    };

    let mut biases = vec![0.0; count];
    terms.iter().filter(|([i, j], _)| i == j).for_each(|&([label, _], bias)| biases[unit(label)] += bias);
    let couplings = terms.into_iter().filter(|([i, j], _)| i != j);
    let couplings = couplings.map(|(labels, weight)| (labels.map(|label| unit(label) as u32), weight));
    let model = Quadratic::new(vartype, biases, couplings, 0.0)?;
    if is_counted {
        Ok(Quadratic { labels: Labels::Counted { first: first as usize, count }, ..model })
    } else {
        model.with_labels(labels.iter().map(u64::to_string).collect())
    }
}
