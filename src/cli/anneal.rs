//! The verb `anneal`.

use super::args::{DeviceArgs, saturated};
use super::models::GraphArgs;
use super::output::Output;
use super::values::{count, duration, number, range};
use super::watch::Watch;
use super::{OUT_OF_TIME, TRUSTED, UNTRUSTED, render};
use crate::{AnnealSettings, Cooling, Device, Ending, Result, anneal_with_progress};
use clap::{Args, Subcommand};
use std::time::Duration;

#[derive(Subcommand)]
pub enum Annealed {
    /// A QUBO, Ising or max-cut problem
    #[command(allow_negative_numbers = true)]
    Boltzmann {
        #[command(flatten)]
        graph: GraphArgs,
        #[command(flatten)]
        options: AnnealArgs,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Run options")]
pub struct AnnealArgs {
    #[command(flatten)]
    on: DeviceArgs,
    /// Independent chains [default: 64 to 256, from the model]
    #[arg(long, value_name = "N", value_parser = count)]
    chains: Option<u64>,
    /// Make one anneal of this length [default: anneals of growing length, for a few seconds]
    #[arg(long, value_name = "N", value_parser = count)]
    sweeps: Option<u64>,
    /// Cool by even ratios over this range, or in even steps if it starts at 0 [default: from the weights]
    #[arg(long, value_name = "FROM:TO", value_parser = range, allow_hyphen_values = true)]
    beta: Option<(f64, f64)>,
    /// Stop once the file's objective is this good
    #[arg(long, value_name = "VALUE", value_parser = number, allow_hyphen_values = true)]
    target: Option<f64>,
    /// Spend this long, such as 90s or 2h, on anneals of growing length [default: 10m with --target]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    /// Any 64-bit unsigned number [default: fresh, and printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

pub fn run(Annealed::Boltzmann { graph, options }: Annealed, output: Output) -> Result<u8> {
    let AnnealArgs { on, chains, sweeps, beta, target, time_limit, seed } = options;
    let cooling = Cooling::between(beta);
    let settings = AnnealSettings {
        chains: chains.map(saturated),
        sweeps,
        cooling,
        target,
        time_limit,
        seed,
        ..Default::default()
    };
    let (model, device, watch) = (graph.build(&[0.0])?, Device::open(&on.device)?, Watch::start());
    let found = anneal_with_progress(&model, &settings, &device, &mut |progress| watch.report(progress));
    let (signal_status, found) = (watch.finish(), found?);
    let (status, verdict) = match (found.ending, found.reached_target) {
        (Ending::Interrupted, _) => (UNTRUSTED, "Interrupted: this is the best state so far."),
        (_, Some(true)) => (TRUSTED, "The target was reached."),
        (Ending::TimeLimit, _) => {
            (OUT_OF_TIME, "The time limit came before the last sweep, so the chains were quenched.")
        }
        (_, Some(false)) => {
            (UNTRUSTED, "The target was NOT REACHED; try a longer --time-limit, or more --sweeps.")
        }
        (_, None) => (TRUSTED, "Annealing proves no optimum; a longer --time-limit may find a better state."),
    };
    output.result(&found, || format!("{}\n{verdict}\n", render::anneal(&model, &found)))?;
    Ok(output.explain(signal_status.unwrap_or(status), verdict))
}
