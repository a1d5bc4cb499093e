//! The `metrogpu` command.

mod args;
mod layout;
mod models;
mod render;
mod values;
mod watch;

use crate::{
    Device, DeviceChoice, Ending, Error, Result, adapters, bench, check_with_progress, exact,
    sample_with_progress,
};
use args::{BinArgs, Cli, RunArgs, Verb};
use clap::{CommandFactory, Parser};
use models::ModelArgs;
use serde::Serialize;
use serde_json::json;
use std::ffi::OsString;
use std::io::{self, Write};
use watch::Watch;

const TRUSTED: u8 = 0;
const DEVICE_FAILED: u8 = 1;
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
    let output = Output { json: cli.json };
    let status = match cli.verb {
        Verb::Sample { model } => sample(model, output),
        Verb::Check { model } => check(model, output),
        Verb::Exact { model } => print_exact(model, output),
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
        if matches!(error, Error::Device(_)) { DEVICE_FAILED } else { BAD_INPUT }
    })
}

/// A reader that has seen enough and closed the pipe is no failure.
fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Device(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

fn warn(message: &str) {
    _ = writeln!(io::stderr(), "{message}");
}

#[derive(Clone, Copy)]
struct Output {
    json: bool,
}

impl Output {
    /// Text that JSON leaves out.
    fn text(self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { print(text.as_bytes()) }
    }

    fn result<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json {
            serde_json::to_string(value).expect("results have string keys") + "\n"
        } else {
            render(value)
        };
        print(text.as_bytes())
    }

    /// Says why the status is not 0, where no text on the terminal has said so.
    fn explain(self, status: u8, verdict: &str) -> u8 {
        if status != TRUSTED && (self.json || !io::IsTerminal::is_terminal(&io::stdout())) {
            warn(verdict);
        }
        status
    }
}

fn sample(args: ModelArgs<RunArgs>, output: Output) -> Result<u8> {
    let (model, options) = args.build()?;
    let settings = options.settings();
    settings.validate(model.as_ref())?;
    let device = Device::open(&options.on.device)?;
    let watch = Watch::start();
    let run =
        sample_with_progress(model.as_ref(), &settings, &device, &mut |progress| watch.report(progress));
    let (signal_status, run) = (watch.finish(), run?);
    output.result(&run, |run| format!("{model}\n{}", render::run(run)))?;
    let status = match run.ending {
        Ending::TimeLimit if settings.draws.is_some() => OUT_OF_TIME,
        _ if run.converged => TRUSTED,
        _ => UNTRUSTED,
    };
    Ok(output.explain(signal_status.unwrap_or(status), &render::verdict(&run)))
}

fn check(args: ModelArgs<RunArgs>, output: Output) -> Result<u8> {
    let (model, options) = args.build()?;
    let settings = options.settings();
    settings.validate(model.as_ref())?;
    let device = Device::open(if options.on.device == DeviceChoice::Auto {
        &DeviceChoice::Gpu
    } else {
        &options.on.device
    })?;
    let watch = Watch::start();
    let check =
        check_with_progress(model.as_ref(), &settings, &device, &mut |progress| watch.report(progress));
    let (signal_status, check) = (watch.finish(), check?);
    output.result(&check, |check| format!("{model}\n{}", render::check(check)))?;
    let status = if check.passed { TRUSTED } else { UNTRUSTED };
    Ok(output.explain(signal_status.unwrap_or(status), &render::check_verdict(&check)))
}

fn print_exact(args: ModelArgs<BinArgs>, output: Output) -> Result<u8> {
    let (model, options) = args.build()?;
    output.result(&exact(model.as_ref(), &options.settings())?, |report| {
        format!("{model}\n{}", render::exact(report))
    })?;
    Ok(TRUSTED)
}

fn list_devices(output: Output) -> Result<u8> {
    let gpus = adapters().into_iter().enumerate().map(|(index, adapter)| (index.to_string(), adapter.info));
    let devices: Vec<_> = gpus.chain([("cpu".into(), Device::cpu().info())]).collect();
    let infos: Vec<_> = devices.iter().map(|(_, info)| info).collect();
    output.result(&json!({"devices": infos}), |_| render::devices(&devices))?;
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
    output
        .result(&json!({"device": device.info(), "passed": passed, "timings": timings}), |_| String::new())?;
    Ok(output.explain(
        if passed { TRUSTED } else { UNTRUSTED },
        "A timed answer was wrong; run `metrogpu check` on this device.",
    ))
}
