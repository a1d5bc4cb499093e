//! Parsers of option values.

use crate::Shard;
use std::time::Duration;

type Parsed<T> = Result<T, String>;

/// Takes the minus sign of typeset text too, since values get pasted from papers.
pub fn number(text: &str) -> Parsed<f64> {
    text.trim().replace('−', "-").parse().map_err(|_| format!("'{}' is not a number", text.trim()))
}

/// A whole number, also as `1e6` or `1_000_000`.
pub fn count(text: &str) -> Parsed<u64> {
    let value = number(&text.replace('_', ""))?;
    if value >= 0.0 && value.fract() == 0.0 {
        Ok(value as u64)
    } else {
        Err("expected a whole number that is not negative".into())
    }
}

pub fn range(text: &str) -> Parsed<(f64, f64)> {
    let (from, to) = text.split_once(':').ok_or("expected FROM:TO, such as -5:5")?;
    Ok((number(from)?, number(to)?))
}

pub fn shard(text: &str) -> Parsed<Shard> {
    let parts = text
        .split_once('/')
        .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
    parts.map(|(index, count)| Shard { index, count }).ok_or_else(|| "expected I/N, such as 0/8".into())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Parsed<Duration> {
    let parsed = match number(text) {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a positive time, such as 90s, 10m or 2h".into())
}

pub fn size(text: &str) -> Parsed<[usize; 2]> {
    let sides: Option<Vec<usize>> =
        text.split(['x', 'X', '×']).map(|side| side.trim().parse().ok()).collect();
    sides
        .and_then(|sides| sides.try_into().ok())
        .ok_or_else(|| "expected the two sides of a 2D lattice, such as 64x64".into())
}
