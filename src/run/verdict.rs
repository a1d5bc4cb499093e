//! Decides whether a run can be trusted.

use super::summary::Summary;
use crate::chains::{Model, Observables, Update};
use crate::stats::{MIN_UNITS, Mean};

const MAX_RHAT: f64 = 1.01;
/// How often the agreement tests reject a sound run.
const FALSE_ALARMS: f64 = 1e-4;
/// Integrated autocorrelation times that warm-up must last.
const WARMUP_TIMES: f64 = 10.0;
/// Effective draws that a batch needs to be nearly independent of the next.
pub const ESS_PER_BATCH: f64 = 20.0;

/// Why a run cannot be trusted.
pub enum Problem {
    /// More draws may mend it.
    TooShort(String),
    /// The draws still show the starts.
    NotWarm(String),
    /// Warm-up was too short for any number of draws to be trusted.
    WarmupTooShort(u64),
}

pub struct Judge<'a> {
    pub model: &'a dyn Model,
    pub observables: &'a Observables,
    pub update: Update,
}

impl Judge<'_> {
    pub fn problem(&self, summary: &Summary, warmup: u64, thin: u64) -> Option<Problem> {
        let too_short = |cause: String| Some(Problem::TooShort(cause));
        let named = || self.observables.quantities.iter().zip(&summary.quantities);
        if summary.draws_per_unit < 4.0 || summary.units < MIN_UNITS {
            return too_short("there are too few draws to judge convergence".into());
        }
        if let Some((quantity, _)) =
            named().find(|(quantity, found)| quantity.quantum == 0.0 && found.sd == 0.0)
        {
            return too_short(format!("{} never changed", quantity.name));
        }
        let worst =
            named().filter(|(_, found)| found.rhat >= MAX_RHAT).max_by(|a, b| a.1.rhat.total_cmp(&b.1.rhat));
        if let Some((quantity, found)) = worst {
            return too_short(format!(
                "R-hat of {} is {:.3}, not under {MAX_RHAT}",
                quantity.name, found.rhat
            ));
        }
        if self.update != Update::Direct {
            if summary.draws_per_unit < ESS_PER_BATCH * summary.draws_per_ess {
                return too_short("the chains are too short to measure their autocorrelation time".into());
            }
            // Only the part of the time that stands out of its own noise counts against a run.
            let time = |draws_per_ess: f64| (draws_per_ess - 1.0) / 2.0 * thin as f64;
            let noise = 5.0 * (2.0 / (summary.units - 1) as f64).sqrt();
            if ((warmup + thin) as f64) < WARMUP_TIMES * time(summary.draws_per_ess / (1.0 + noise)) {
                return Some(Problem::WarmupTooShort(
                    (2.0 * WARMUP_TIMES * time(summary.draws_per_ess)).ceil() as u64,
                ));
            }
        }
        if let Some(index) = summary.disagreement(FALSE_ALARMS) {
            let name = &self.observables.quantities[index].name;
            return Some(Problem::NotWarm(format!(
                "{name} differs between kinds of start, or between the halves of the run"
            )));
        }
        let means: Vec<Mean> = summary.quantities.iter().map(|found| found.mean).collect();
        self.model.doubt(&means, summary.ess).map(Problem::TooShort)
    }
}

impl Problem {
    /// The cause, and what to try.
    pub fn explain(&self, longer_run: &str) -> String {
        match self {
            Self::TooShort(cause) => format!("{cause}; try {longer_run}"),
            Self::NotWarm(cause) => format!("{cause}; try a longer --warmup"),
            Self::WarmupTooShort(enough) => {
                format!("warm-up lasted under {WARMUP_TIMES} autocorrelation times; try --warmup {enough}")
            }
        }
    }
}
