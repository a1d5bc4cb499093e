//! Parsers of option values.

use crate::Shard;
use crate::chains::MAX_TEMPERATURES;
use std::time::Duration;

type Parsed<T> = Result<T, String>;

pub fn number(text: &str) -> Parsed<f64> {
    crate::text::number(text).ok_or_else(|| format!("'{}' is not a number", text.trim()))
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

#[derive(Clone)]
pub struct Size(pub Vec<usize>);

pub fn size(text: &str) -> Parsed<Size> {
    let side = |side: &str| count(side).ok().map(|side| side.try_into().unwrap_or(usize::MAX));
    let sides: Option<Vec<usize>> = text.split(['x', 'X', '×']).map(side).collect();
    sides.map(Size).ok_or_else(|| "expected a lattice's sides, such as 1000, 64x64 or 16x16x16".into())
}

#[derive(Clone)]
pub struct Scan(pub Vec<f64>);

/// One value, a list, or FROM:TO:COUNT.
pub fn scan(text: &str) -> Parsed<Scan> {
    let (from, to, points) = match text.split(':').collect::<Vec<_>>()[..] {
        [list] => return list.split(',').map(number).collect::<Parsed<_>>().map(Scan),
        [from, to, points] => (number(from)?, number(to)?, count(points)?),
        _ => return Err("expected one value, a list such as 2.0,2.2, or FROM:TO:COUNT".into()),
    };
    if !(2..=MAX_TEMPERATURES as u64).contains(&points) {
        return Err(format!("COUNT must be from 2 to the limit of {MAX_TEMPERATURES}"));
    }
    // Rounded to 15 digits, so that 2:3:11 holds 2.3 as it would be typed.
    let point =
        |index: u64| number(&format!("{:.14e}", from + (to - from) * index as f64 / (points - 1) as f64));
    [Ok(from)].into_iter().chain((1..points - 1).map(point)).chain([Ok(to)]).collect::<Parsed<_>>().map(Scan)
}

#[derive(Clone)]
pub struct Clamps(pub Vec<(String, i8)>);

/// LABEL=VALUE,... A label may hold commas, as `[0,1]` does.
pub fn clamps(text: &str) -> Parsed<Clamps> {
    let (mut clamps, mut start) = (Vec::new(), 0);
    for end in text.match_indices(',').map(|(comma, _)| comma).chain([text.len()]) {
        let clamp =
            text[start..end].rsplit_once('=').and_then(|(label, value)| Some((label, number(value).ok()?)));
        match clamp {
            Some((label, value)) if [-1.0, 0.0, 1.0].contains(&value) => {
                clamps.push((label.trim().into(), value as i8))
            }
            Some((label, value)) => {
                return Err(format!("'{}' is given {value}, but a unit is -1, 0 or 1", label.trim()));
            }
            None if end < text.len() => continue,
            None => return Err("expected LABEL=VALUE,... such as 3=1,7=-1".into()),
        }
        start = end + 1;
    }
    Ok(Clamps(clamps))
}

/// The commas within brackets belong to a name, as in `Sigma[1,2]`.
pub fn names(text: &str) -> Vec<String> {
    let mut depth = 0;
    let ends_name = |letter: char| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        letter == ',' && depth == 0
    };
    text.split(ends_name).map(|name| name.replace(' ', "")).collect()
}
