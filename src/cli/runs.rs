//! The verbs that make, continue and show runs.

use super::args::{MergeArgs, ResumeArgs, SampleArgs, ShowArgs};
use super::models::ModelArgs;
use super::output::{Output, warn};
use super::watch::Watch;
use super::{OUT_OF_TIME, TRUSTED, UNTRUSTED, render};
use crate::error::require;
use crate::report::{self, Named};
use crate::tables::run_verdict;
use crate::{
    Continuation, Device, Ending, Model, Result, Run, model_from_json, sample_to, sample_with_progress, store,
};
use serde_json::json;
use std::path::Path;

pub fn sample(args: ModelArgs<SampleArgs>, output: Output) -> Result<u8> {
    let (model, options) = args.build()?;
    let (settings, destination) = (options.settings(), options.destination());
    settings.validate(model.as_ref())?;
    require!(
        settings.shard.is_none() || destination.as_ref().is_some_and(|to| store::is_whole_run(&to.path)),
        "--shard needs --out NAME.zarr, since `merge` joins stored runs"
    );
    model.caution().iter().for_each(|caution| warn(caution));
    let output = output.with_report(&options.run.files, options.resume)?;
    let device = Device::open(&options.run.on.device)?;
    let watch = Watch::start();
    let monitor = &mut |progress| watch.report(progress);
    let run = match &destination {
        Some(to) => sample_to(model.as_ref(), &settings, &device, to, monitor),
        None => sample_with_progress(model.as_ref(), &settings, &device, monitor),
    };
    let signal_status = watch.finish();
    conclude(
        (&run?, model.as_ref()),
        destination.as_ref().map(|to| to.path.as_path()),
        settings.draws.is_some(),
        signal_status,
        &output,
    )
}

pub fn resume(args: &ResumeArgs, output: Output) -> Result<u8> {
    let has_total = args.draws.or(store::total_draws(&args.run)?).is_some();
    let output = output.with_report(&args.files, true)?;
    let device = Device::open(&args.on.device)?;
    let how = Continuation {
        draws: args.draws,
        time_limit: args.time_limit,
        checkpoint_every: args.checkpoint_every,
    };
    let watch = Watch::start();
    let run = crate::resume(&args.run, &how, &device, &mut |progress| watch.report(progress));
    let signal_status = watch.finish();
    let run = run?;
    conclude(
        (&run, model_from_json(&run.model)?.as_ref()),
        Some(&args.run),
        has_total,
        signal_status,
        &output,
    )
}

pub fn merge(args: &MergeArgs, output: Output) -> Result<u8> {
    let output = output.with_report(&args.files, false)?;
    let run = crate::merge(&args.runs, &args.out, args.files.force)?;
    conclude((&run, model_from_json(&run.model)?.as_ref()), Some(&args.out), true, None, &output)
}

fn text(run: &Run) -> Result<String> {
    Ok(format!("{}\n{}", model_from_json(&run.model)?, render::run(run)))
}

/// Shows a run that has just ended, and returns its status.
fn conclude(
    (run, model): (&Run, &dyn Model),
    path: Option<&Path>,
    has_total: bool,
    signal_status: Option<u8>,
    output: &Output,
) -> Result<u8> {
    let name = path.map(Path::to_string_lossy).unwrap_or_default();
    output.result_and_report(
        run,
        || format!("{model}\n{}", render::run(run)),
        || report::runs_page(&[(&name, run)]),
    )?;
    let status = match run.ending {
        Ending::TimeLimit if has_total => OUT_OF_TIME,
        _ if run.is_trusted() => TRUSTED,
        _ => UNTRUSTED,
    };
    let status = output.explain(signal_status.unwrap_or(status), &run_verdict(run));
    if run.ending != Ending::Finished && path.is_some_and(store::is_whole_run) {
        warn(&format!("`metrogpu resume {name}` continues it."));
    }
    Ok(status)
}

pub fn show(args: &ShowArgs, output: Output) -> Result<u8> {
    require!(!(args.csv && output.json), "choose one of --csv and --json");
    let output = output.with_report(&args.files, false)?;
    let runs = args.runs.iter().map(|path| crate::open(path)).collect::<Result<Vec<Run>>>()?;
    let names: Vec<_> = args.runs.iter().map(|path| path.to_string_lossy()).collect();
    let named: Vec<Named> = names.iter().map(AsRef::as_ref).zip(&runs).collect();
    let text = match &named[..] {
        _ if args.csv => report::csv_table(&named),
        [(_, run)] => text(run)?,
        _ => named
            .iter()
            .map(|(name, run)| Ok(format!("== {name} ==\n{}", text(run)?)))
            .collect::<Result<Vec<_>>>()?
            .join("\n"),
    };
    let json = if let [run] = &runs[..] { json!(run) } else { json!({"runs": runs}) };
    output.result_and_report(&json, || text, || report::runs_page(&named))?;
    let doubts: Vec<_> = named
        .iter()
        .filter(|(_, run)| !run.is_trusted())
        .map(|(name, run)| format!("{name}: {}", run_verdict(run)))
        .collect();
    Ok(output.explain(if doubts.is_empty() { TRUSTED } else { UNTRUSTED }, &doubts.join("\n")))
}
