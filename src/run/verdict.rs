//! Decides whether a run can be trusted, and says why.

use super::result::Ending;
use super::rule::Rule;
use super::state::State;
use super::summary::{Summary, UNSEEN_EVENTS};
use crate::chains::Update;
use crate::stats::{MIN_UNITS, Mean};

const MAX_RHAT: f64 = 1.01;
/// What rounding may change a log-probability by.
const MAX_ROUNDING: f64 = 0.02;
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
    /// Warm-up was too short for any number of draws to be trusted. This many steps would do.
    WarmupTooShort(u64),
    /// No length of these chains would mend it. The text says what may.
    Beyond(String),
}

/// What is wrong with a result whose chains are sound.
pub fn other_problem(rule: &Rule, state: &State, result: usize, summary: &Summary) -> Option<Problem> {
    let observables = &rule.observables[result];
    if observables.rounding.log_probability > MAX_ROUNDING {
        let cause = "at this beta the weights need more than 31 bits; try a lower beta, or whole weights of a smaller range";
        return Some(Problem::Beyond(cause.into()));
    }
    let cause = match state.log_z.get(result) {
        None => observables.has_log_z.then(|| "log_z was not reached; try a longer run".into()),
        Some(log_z) => log_z.doubt.clone().or_else(|| {
            let (energy, limit) = (&summary.quantities[0], FALSE_ALARMS / state.log_z.len() as f64);
            // The weighted energy may have missed rare states too.
            let weighted = log_z
                .energy
                .widened(observables.quantities[0].quantum * UNSEEN_EVENTS / log_z.energy.degrees_of_freedom);
            (weighted.p_value(energy.mean) < limit).then(|| {
                "the annealing for log_z ends at another energy than the chains; try a higher --ess".into()
            })
        }),
    };
    cause.map(Problem::Beyond)
}

pub fn problem(rule: &Rule, state: &State, result: usize, summary: &Summary) -> Option<Problem> {
    let quantities = &rule.observables[result].quantities;
    let too_short = |cause: String| Some(Problem::TooShort(cause));
    let named = || quantities.iter().zip(&summary.quantities);
    if summary.draws_per_unit < 4.0 || summary.units < MIN_UNITS {
        return too_short("there are too few draws to judge convergence".into());
    }
    if let Some(disorder) = summary.disorder.as_ref().filter(|disorder| disorder.unequilibrated().count() > 0)
    {
        let (stuck, all) = (disorder.unequilibrated().count(), disorder.ess.len());
        return too_short(format!("{stuck} of {all} disorder samples did not equilibrate"));
    }
    if let Some((quantity, _)) = named().find(|(quantity, found)| quantity.quantum == 0.0 && found.sd == 0.0)
    {
        return too_short(format!("{} never changed", quantity.name));
    }
    let worst =
        named().filter(|(_, found)| found.rhat >= MAX_RHAT).max_by(|a, b| a.1.rhat.total_cmp(&b.1.rhat));
    if let Some((quantity, found)) = worst {
        return too_short(format!("R-hat of {} is {:.3}, not under {MAX_RHAT}", quantity.name, found.rhat));
    }
    if rule.plan.tuning.update != Update::Direct {
        if summary.draws_per_unit < ESS_PER_BATCH * summary.draws_per_ess {
            let slowest = summary.counted.as_ref().and_then(|counted| {
                counted
                    .slowest()
                    .filter(|&(_, ess)| ess == summary.ess)
                    .map(|(item, _)| counted.moments.name(item))
            });
            let time = slowest.map_or("their autocorrelation time".into(), |name| {
                format!("the autocorrelation time of {name}")
            });
            return too_short(format!("the chains are too short to measure {time}"));
        }
        // Only the part of the time that stands out of its own noise counts against a run.
        let time = |draws_per_ess: f64| (draws_per_ess - 1.0) / 2.0 * state.thin as f64;
        let noise = 5.0 * (2.0 / (summary.units - 1) as f64).sqrt();
        if ((state.window_start + state.thin) as f64)
            < WARMUP_TIMES * time(summary.draws_per_ess / (1.0 + noise))
        {
            return Some(Problem::WarmupTooShort(
                (2.0 * WARMUP_TIMES * time(summary.draws_per_ess)).ceil() as u64
            ));
        }
    }
    if let Some(name) =
        summary.disagreement(&rule.observables[result], FALSE_ALARMS / rule.observables.len() as f64)
    {
        return Some(Problem::NotWarm(format!(
            "{name} differs between kinds of start, or between the halves of the run"
        )));
    }
    let means: Vec<Mean> = summary.quantities.iter().map(|found| found.mean).collect();
    rule.model.doubt(&means, summary.ess).map(Problem::TooShort)
}

/// Why the run can be trusted, or why not and what to try.
pub fn reason(rule: &Rule, problem: Option<&Problem>, summary: &Summary, ending: Ending) -> String {
    let target = rule.settings.target_ess(&rule.scale);
    match problem {
        None if rule.settings.draws.is_none() && summary.ess < target => {
            format!("the chains agree, but stopped at an ESS of {:.0}, short of {target}", summary.ess)
        }
        None => {
            let agreed = if summary.disorder.is_some() {
                "every sample equilibrated, and"
            } else {
                "and the kinds of start and"
            };
            format!("R-hat is under {MAX_RHAT}, {agreed} the halves of the run agree")
        }
        Some(Problem::TooShort(cause)) if rule.settings.shard.is_some() => {
            format!("{cause} in this shard alone; merge the shards")
        }
        Some(Problem::TooShort(cause)) => {
            let remedy = match (ending, rule.settings.draws) {
                (Ending::TimeLimit, _) => "a longer --time-limit",
                (Ending::Interrupted, _) => "a longer run",
                (_, Some(_)) => "more --draws (or leave it out)",
                _ => "more --warmup and --draws",
            };
            let better = rule.model.better_update(rule.plan.tuning.update);
            format!(
                "{cause}; try {remedy}{}",
                better.map_or(String::new(), |update| format!(", or --update {update}"))
            )
        }
        Some(Problem::Beyond(cause)) => cause.clone(),
        Some(Problem::NotWarm(cause)) => format!("{cause}; try a longer --warmup"),
        Some(Problem::WarmupTooShort(enough)) => {
            format!("warm-up lasted under {WARMUP_TIMES} autocorrelation times; try --warmup {enough}")
        }
    }
}
