//! The `metrogpu` command.

mod anneal;
mod args;
mod layout;
mod models;
mod output;
pub mod render;
mod runs;
mod values;
mod watch;

use crate::error::require;
use crate::tables::check_verdict;
use crate::{
    Device, DeviceChoice, Error, Model, Result, adapters, bench, check_with_progress, exact, report,
};
use args::{Cli, ExactArgs, RunArgs, Verb};
use clap::{Args, CommandFactory, Parser};
use models::ModelArgs;
use output::{Output, print, warn};
use serde_json::json;
use std::ffi::OsString;
use watch::Watch;

const TRUSTED: u8 = 0;
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNTRUSTED: u8 = 3;
const OUT_OF_TIME: u8 = 4;

/// Runs the command, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { BAD_INPUT } else { TRUSTED };
        }
    };
    let output = Output::new(cli.json);
    let status = match cli.verb {
        Verb::Sample { model } => runs::sample(model, output),
        Verb::Resume(args) => runs::resume(&args, output),
        Verb::Merge(args) => runs::merge(&args, output),
        Verb::Show(args) => runs::show(&args, output),
        Verb::Check { model } => check(model, output),
        Verb::Exact { model } => print_exact(model, output),
        Verb::Anneal { model } => anneal::run(model, output),
        Verb::Devices => list_devices(output),
        Verb::Bench(on) => time_kernels(&on.device, output),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "metrogpu", &mut script);
            print(&script).map(|()| TRUSTED)
        }
    };
    status.unwrap_or_else(|error| {
        warn(&format!("error: {error}"));
        if matches!(error, Error::Device(_) | Error::Storage(_)) { FAILED } else { BAD_INPUT }
    })
}

/// The model that these words describe, as they would after a verb.
pub fn model(words: Vec<String>) -> Result<Box<dyn Model>> {
    #[derive(Args)]
    struct Nothing {}
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Words {
        #[command(subcommand)]
        model: ModelArgs<Nothing>,
    }
    let first_line = |error: clap::Error| {
        error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into()
    };
    Ok(Words::try_parse_from(words).map_err(|error| Error::Input(first_line(error)))?.model.build()?.0)
}

fn check(args: ModelArgs<RunArgs>, output: Output) -> Result<u8> {
    let (model, options) = args.build()?;
    let settings = options.settings();
    settings.validate(model.as_ref())?;
    model.caution().iter().for_each(|caution| warn(caution));
    let output = output.with_report(&options.files, false)?;
    let device = Device::open(if options.on.device == DeviceChoice::Auto {
        &DeviceChoice::Gpu
    } else {
        &options.on.device
    })?;
    let watch = Watch::start();
    let check =
        check_with_progress(model.as_ref(), &settings, &device, &mut |progress| watch.report(progress));
    let (signal_status, check) = (watch.finish(), check?);
    output.result_and_report(
        &check,
        || format!("{model}\n{}", render::check(&check)),
        || report::check_page(&check),
    )?;
    let status = if check.passed { TRUSTED } else { UNTRUSTED };
    Ok(output.explain(signal_status.unwrap_or(status), &check_verdict(&check)))
}

fn print_exact(args: ModelArgs<ExactArgs>, output: Output) -> Result<u8> {
    let (model, options, transitions): (Box<dyn Model>, _, _) = match args {
        ModelArgs::Boltzmann { model, options } if options.transition => {
            let model = model.build()?;
            let transitions = model.transitions(options.update)?;
            (Box::new(model), options, transitions)
        }
        other => other.build().map(|(model, options)| (model, options, Vec::new()))?,
    };
    require!(options.transition != transitions.is_empty(), "--transition is for a boltzmann model");
    let exact = exact(model.as_ref(), &options.bins.settings())?.with_transitions(transitions);
    output.result(&exact, || format!("{model}\n{}", render::exact(&exact)))?;
    Ok(TRUSTED)
}

fn list_devices(output: Output) -> Result<u8> {
    let gpus = adapters().into_iter().enumerate().map(|(index, adapter)| (index.to_string(), adapter.info));
    let devices: Vec<_> = gpus.chain([("cpu".into(), Device::cpu().info())]).collect();
    let infos: Vec<_> = devices.iter().map(|(_, info)| info).collect();
    output.result(&json!({"devices": infos}), || render::devices(&devices))?;
    Ok(TRUSTED)
}

fn time_kernels(choice: &DeviceChoice, output: Output) -> Result<u8> {
    let device = Device::open(choice)?;
    output.text(&format!("Device: {}\n\n{}", device.info(), render::TIMING_HEADING))?;
    let mut timings = Vec::new();
    for case in bench::cases()? {
        let timing = case.time(&device)?;
        output.text(&render::timing(&timing))?;
        timings.push(timing);
    }
    let passed = timings.iter().all(|timing| timing.passed);
    output.result(&json!({"device": device.info(), "passed": passed, "timings": timings}), String::new)?;
    Ok(output.explain(
        if passed { TRUSTED } else { UNTRUSTED },
        "A timed answer was wrong; run `metrogpu check` on this device.",
    ))
}
