//! Joins shards into the run that one process would have made.

use super::checkpoint::{self, Body, Header};
use super::chunk::Chunk;
use super::chunk_writer::ChunkWriter;
use super::folder::Folder;
use super::{Existing, files, is_whole_run, zarr};
use crate::error::require;
use crate::run::Rule;
use crate::{Ending, Error, Result, Run, Settings, Shard, model_from_json};
use std::path::Path;

const MAX_MISSING_NAMED: usize = 20;

/// Merges all the shards of a run, given in any order, into a stored run that can itself be resumed.
pub fn merge(shards: &[impl AsRef<Path>], out: &Path, may_replace: bool) -> Result<Run> {
    require!(is_whole_run(out), "merge writes a whole run, so --out must end in .zarr");
    let shards = in_order(shards)?;
    if let Ok(target) = out.canonicalize() {
        let is_inside = |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with(&target));
        require!(
            !shards.iter().any(|(path, _)| is_inside(path)),
            "--out {} is or holds one of the shards",
            out.display()
        );
    }
    require!(
        may_replace || !out.join(checkpoint::FILE).exists(),
        "{} exists; add --force to replace it",
        out.display()
    );
    let folder = Folder::take(out, if may_replace { Existing::Replace } else { Existing::Refuse })?;
    let (mut header, body) = joined(&shards)?;
    files::require_room(out, header.contents.bytes_per_draw(), header.draws).map_err(Error::Input)?;
    shards.iter().try_for_each(|(path, shard)| zarr::verify(path, shard))?;

    let folder = folder.map_or_else(|| Folder::create(out), Ok)?;
    // The mark lets --force replace a merge that was killed.
    zarr::mark_as_group(out)?;
    folder.clear_except(zarr::GROUP_FILE)?;
    copy_draws(&shards, out, &mut header)?;
    checkpoint::write(out, &header, &Body { state: &body.state, snapshot: body.snapshot })?;
    super::publish::publish(out, &header)?;
    header.into_run(out)
}

fn shard_of(header: &Header) -> Shard {
    header.settings.shard.unwrap_or(Shard { index: 0, count: 1 })
}

/// Each shard once, by index, if they are finished and of one run.
fn in_order(paths: &[impl AsRef<Path>]) -> Result<Vec<(&Path, Header)>> {
    let mut shards: Vec<_> =
        paths.iter().map(|path| Ok((path.as_ref(), Header::read(path.as_ref())?))).collect::<Result<_>>()?;
    shards.sort_by_key(|(_, header)| shard_of(header).index);
    let (first_path, first) =
        shards.first().ok_or_else(|| Error::Input("there are no shards to merge".into()))?;
    let count = shard_of(first).count;
    for (path, header) in &shards {
        let name = path.display();
        require!(header.settings.shard.is_some(), "{name} is a whole run, not a shard");
        let settings = Settings { shard: first.settings.shard, ..header.settings.clone() };
        let other_count = shard_of(header).count;
        let difference = first
            .difference(&header.model, &settings, &header.contents)
            .or((other_count != count).then(|| format!("shards: {count} and {other_count}")));
        let is_planned_alike =
            header.plan == crate::chains::Plan { own: header.plan.own.clone(), ..first.plan.clone() };
        if let Some(difference) =
            difference.or((!is_planned_alike).then(|| "their pilots chose different steps or bins".into()))
        {
            return Err(Error::Input(format!(
                "{} and {name} are shards of different runs ({difference})",
                first_path.display()
            )));
        }
        let is_finished = header.run.as_ref().is_some_and(|run| run.ending == Ending::Finished);
        require!(is_finished, "{name} is not finished; `metrogpu resume {name}` finishes it");
        require!(
            header.draws == first.draws,
            "{} has {} draws and {name} has {}; `metrogpu resume --draws` makes them equal",
            first_path.display(),
            first.draws,
            header.draws
        );
    }
    for pair in shards.windows(2) {
        let index = shard_of(&pair[0].1).index;
        require!(
            index != shard_of(&pair[1].1).index,
            "shard {index}/{count} is given twice: {} and {}",
            pair[0].0.display(),
            pair[1].0.display()
        );
    }
    let is_missing =
        |index: &usize| shards.binary_search_by_key(index, |(_, header)| shard_of(header).index).is_err();
    let named: Vec<String> = (0..count)
        .filter(is_missing)
        .take(MAX_MISSING_NAMED)
        .map(|index| format!("{index}/{count}"))
        .collect();
    let unnamed = count - shards.len() - named.len();
    require!(
        named.is_empty(),
        "missing shards: {}{}",
        named.join(", "),
        if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() }
    );
    Ok(shards)
}

fn joined(shards: &[(&Path, Header)]) -> Result<(Header, Body)> {
    let (mut header, mut body) = checkpoint::read(shards[0].0)?;
    for (path, shard) in &shards[1..] {
        let (_, next) = checkpoint::read(path)?;
        body.state.append(next.state);
        body.snapshot.iter_mut().zip(&next.snapshot).for_each(|(snapshot, next)| snapshot.append(next));
        shard.devices.iter().for_each(|device| header.add_device(device));
    }
    header.settings.shard = None;
    header.plan.own = 0..header.plan.chains;
    header.contents.chains = 0..header.contents.all_chains;

    let model = model_from_json(&header.model)?;
    let rule = Rule::new(
        model.as_ref(),
        Settings { draws: header.total_draws, ..header.settings.clone() },
        header.plan.clone(),
    );
    let mut run = Run::new(
        &rule,
        &body.state,
        &rule.summaries(&body.state),
        Ending::Finished,
        header.devices[0].clone(),
    );
    run.details
        .iter_mut()
        .zip(&mut header.details)
        .for_each(|(detail, first)| detail.picture = first.picture.take());
    header.set_run(Some(run));
    Ok((header, body))
}

/// A chunk holds its chains one after another, so those of the shards only need joining.
fn copy_draws(shards: &[(&Path, Header)], out: &Path, header: &mut Header) -> Result<()> {
    let mut writer = ChunkWriter::new(out);
    for (variable, stored) in header.chunks.iter_mut().enumerate() {
        let mut chunk =
            Chunk::new(&header.contents.variables[variable], header.contents.all_chains, stored.length);
        for index in 0..stored.checksums.len() {
            chunk.bytes.clear();
            for (path, shard) in shards.iter().filter(|(_, shard)| !shard.contents.chains.is_empty()) {
                let part = zarr::read_chunk(path, shard, variable, index)?;
                chunk.bytes.extend(&part.bytes);
                (chunk.first_draw, chunk.filled) = (part.first_draw, part.filled);
            }
            writer.write(&chunk, stored)?;
        }
    }
    writer.sync(&header.contents.variables)
}
