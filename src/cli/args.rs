//! The command line's verbs and options.

use super::anneal::Annealed;
use super::models::ModelArgs;
use super::values::{count, duration, names, range, shard};
use crate::{Destination, DeviceChoice, Existing, Settings, Shard, Update};
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

/// Metropolis sampling on any GPU, with honest error bars and a CPU cross-check
#[derive(Parser)]
#[command(
    name = "metrogpu",
    version,
    after_help = "Try: metrogpu sample ising --size 64x64 --temperature 2.4"
)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
    /// Print one JSON object in place of the tables
    #[arg(long, global = true, display_order = 1000)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run the chains and print estimates with error bars
    #[command(subcommand_value_name = "MODEL", subcommand_help_heading = "Models")]
    Sample {
        #[command(subcommand)]
        model: ModelArgs<SampleArgs>,
    },
    /// Compare the GPU with the CPU reference, and both with the exact answer
    #[command(subcommand_value_name = "MODEL", subcommand_help_heading = "Models")]
    Check {
        #[command(subcommand)]
        model: ModelArgs<RunArgs>,
    },
    /// Print the exact answer
    #[command(subcommand_value_name = "MODEL", subcommand_help_heading = "Models")]
    Exact {
        #[command(subcommand)]
        model: ModelArgs<ExactArgs>,
    },
    /// Search for the lowest energy
    #[command(subcommand_value_name = "MODEL", subcommand_help_heading = "Models")]
    Anneal {
        #[command(subcommand)]
        model: Annealed,
    },
    /// Finish a stored run, on any device
    Resume(ResumeArgs),
    /// Join the shards of a run
    Merge(MergeArgs),
    /// Print, tabulate or plot stored runs
    Show(ShowArgs),
    /// List the devices that can run chains
    Devices,
    /// Time each kernel, checking its answers
    Bench(DeviceArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct DeviceArgs {
    /// auto, cpu, gpu (software drivers included), hardware, an index or a PCI address
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
}

#[derive(Args)]
#[command(next_help_heading = "Run options")]
pub struct RunArgs {
    #[command(flatten)]
    pub on: DeviceArgs,
    /// Independent chains [default: from the model and --ess]
    #[arg(long, value_name = "N", value_parser = count)]
    chains: Option<u64>,
    /// Steps or sweeps discarded per chain [default: until the starts are forgotten]
    #[arg(long, value_name = "N", value_parser = count)]
    warmup: Option<u64>,
    /// Measurements per chain [default: until converged and at --ess]
    #[arg(long, value_name = "N", value_parser = count)]
    draws: Option<u64>,
    /// Steps or sweeps between measurements [default: 1 with --draws or --warmup, else by autocorrelation]
    #[arg(long, value_name = "K", value_parser = count)]
    thin: Option<u64>,
    /// The effective sample size to reach [default: 40000, or 2500 for spins]
    #[arg(long, value_name = "N", value_parser = count)]
    ess: Option<u64>,
    /// How the chains move
    #[arg(long, value_name = "NAME", default_value = "auto", ignore_case = true)]
    update: Update,
    /// Any 64-bit unsigned number [default: fresh, and printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop after this long, such as 90s or 2h, and report [default: 10m without --draws]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    #[command(flatten)]
    bins: BinArgs,
    #[command(flatten)]
    pub files: ReportArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Output options")]
pub struct ReportArgs {
    /// Write one self-contained page of plots
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Replace the files that this command writes, if they exist
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct SampleArgs {
    #[command(flatten)]
    pub run: RunArgs,
    /// Store the whole run (.zarr) or plain draws (.npy, .csv)
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Continue the same run at --out, if it is there
    #[arg(long, requires = "out", conflicts_with = "force")]
    pub resume: bool,
    /// Store each draw's spins too
    #[arg(long, requires = "out")]
    save_states: bool,
    /// Store the draws of only so many chains; estimates always use all [default: all, or 64 for stan]
    #[arg(long, value_name = "N", value_parser = count, requires = "out")]
    keep_chains: Option<u64>,
    /// Store only these, such as energy,state
    #[arg(long, value_name = "LIST", requires = "out")]
    variables: Option<Vec<String>>,
    /// The time between checkpoints [default: a tenth of the time run, from 1s to 5m]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "out")]
    checkpoint_every: Option<Duration>,
    /// Run share I of N, counted from 0; needs --seed, --warmup and --draws
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<Shard>,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// A .zarr folder
    pub run: PathBuf,
    #[command(flatten)]
    pub on: DeviceArgs,
    /// A new total of measurements per chain
    #[arg(long, value_name = "N", value_parser = count)]
    pub draws: Option<u64>,
    /// Stop after this long, such as 90s or 2h [default: 10m if the length is automatic]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub time_limit: Option<Duration>,
    /// The time between checkpoints [default: a tenth of the time run, from 1s to 5m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub checkpoint_every: Option<Duration>,
    #[command(flatten)]
    pub files: ReportArgs,
}

#[derive(Args)]
pub struct MergeArgs {
    /// Every shard, in any order
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// The whole run
    #[arg(long, value_name = "RUN.zarr")]
    pub out: PathBuf,
    #[command(flatten)]
    pub files: ReportArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    /// .zarr folders
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Print one row per model and temperature
    #[arg(long)]
    pub csv: bool,
    #[command(flatten)]
    pub files: ReportArgs,
}

#[derive(Args)]
pub struct BinArgs {
    /// Bins per histogram; a discrete quantity gets whole levels, and so may get fewer
    #[arg(long, value_name = "N", default_value_t = Settings::default().bins)]
    bins: usize,
    /// The range of every histogram [default: where the draws fall]
    #[arg(long, value_name = "FROM:TO", value_parser = range, allow_hyphen_values = true)]
    range: Option<(f64, f64)>,
}

#[derive(Args)]
pub struct ExactArgs {
    #[command(flatten)]
    pub bins: BinArgs,
    /// Solve the master equation of one sweep too (boltzmann, up to 10 free units)
    #[arg(long)]
    pub transition: bool,
    /// The sweep of --transition: metropolis or gibbs
    #[arg(
        long,
        value_name = "NAME",
        default_value = "metropolis",
        ignore_case = true,
        requires = "transition",
        hide_possible_values = true
    )]
    pub update: Update,
}

impl BinArgs {
    pub fn settings(&self) -> Settings {
        Settings { bins: self.bins, range: self.range, ..Settings::default() }
    }
}

impl RunArgs {
    pub fn settings(&self) -> Settings {
        Settings {
            chains: self.chains.map(saturated),
            warmup: self.warmup,
            draws: self.draws,
            thin: self.thin,
            ess: self.ess.map(|ess| ess as f64),
            update: self.update,
            seed: self.seed,
            time_limit: self.time_limit,
            ..self.bins.settings()
        }
    }
}

impl SampleArgs {
    pub fn settings(&self) -> Settings {
        Settings { shard: self.shard, ..self.run.settings() }
    }

    pub fn destination(&self) -> Option<Destination> {
        Some(Destination {
            path: self.out.clone()?,
            existing: Existing::new(self.resume, self.run.files.force),
            save_states: self.save_states,
            keep_chains: self.keep_chains.map(saturated),
            variables: self
                .variables
                .as_ref()
                .map(|lists| lists.iter().flat_map(|list| names(list)).collect()),
            checkpoint_every: self.checkpoint_every,
        })
    }
}

pub fn saturated(count: u64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}
