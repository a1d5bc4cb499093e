//! Numbers and labels as people read them.

/// At most ten significant digits, without trailing zeros, and with an exponent only for extreme sizes.
pub fn brief(value: f64) -> String {
    let rounded: f64 = format!("{value:.9e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-5..1e12).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// The value to the decimal place of the second significant digit of `precision`.
pub fn to_precision(value: f64, precision: f64) -> String {
    if !value.is_finite() {
        return "-".into();
    }
    if !(precision.is_finite() && precision > 0.0) {
        return brief(value);
    }
    let place = precision.log10().floor() as i32 - 1;
    let digits = (value.abs().max(precision).log10().floor() as i32 - place).min(16) as usize;
    if (-12..=6).contains(&place) {
        format!("{value:.*}", (-place).max(0) as usize)
    } else {
        format!("{value:.digits$e}")
    }
}

/// A size in decimal units, as disks are sold.
pub fn bytes(count: f64) -> String {
    let power = (count.max(1.0).log10() as usize / 3).min(6);
    format!("{:.1} {}B", count / 1e3f64.powi(power as i32), ["", "k", "M", "G", "T", "P", "E"][power])
}

/// A CSV cell that no spreadsheet takes for a formula.
pub fn spreadsheet_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

/// One inverse temperature, or the ends of a scan.
pub fn temperatures(betas: &[f64]) -> String {
    match betas {
        [first, .., last] => {
            format!("{} temperatures from {} to {}", betas.len(), brief(first.recip()), brief(last.recip()))
        }
        _ => format!("beta = {} (T = {})", brief(betas[0]), brief(betas[0].recip())),
    }
}

/// Takes the minus sign of typeset text too, since values get pasted from papers.
pub fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.trim().replace('−', "-").parse().ok())
}
