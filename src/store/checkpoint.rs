//! The one file that says what a stored run holds. Replacing it is the commit.
//!
//! It is [`MAGIC`], the format version, a [`Header`] and a [`Body`] in MessagePack with named fields,
//! and the CRC-32 of all that. The two numbers are little-endian u32.

use super::files::{Partial, cannot_read, cannot_write};
use super::variables::Contents;
use crate::chains::{Plan, Snapshot};
use crate::error::require;
use crate::run::State;
use crate::{Detail, DeviceInfo, Error, Result, Run, Settings};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

pub const FILE: &str = "checkpoint";
pub const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"metrogpu";
const BUFFER_BYTES: usize = 1 << 20;

/// All that describes a run.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub model: Value,
    /// As the run began, with its seed.
    pub settings: Settings,
    /// The draws asked for now.
    pub total_draws: Option<u64>,
    pub plan: Plan,
    pub contents: Contents,
    /// The draws stored, and by variable how they are cut.
    pub draws: u64,
    pub chunks: Vec<Chunks>,
    /// All that have run a part.
    pub devices: Vec<DeviceInfo>,
    /// None in warm-up.
    pub run: Option<Run>,
    pub details: Vec<Detail>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Chunks {
    /// Draws per chunk.
    pub length: usize,
    /// Of each chunk's stored draws.
    pub checksums: Vec<u32>,
}

/// All that only continuing needs. With no snapshot, the chains are at their starts.
#[derive(Serialize, Deserialize)]
pub struct Body<S = State> {
    pub state: S,
    pub snapshot: Option<Snapshot>,
}

pub fn damaged(folder: &Path, cause: impl Display) -> Error {
    Error::Input(format!("the run {} is damaged: {cause}", folder.display()))
}

/// Passes bytes on, and sums them.
struct Summed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn write(folder: &Path, header: &Header, body: &Body<&State>) -> Result<()> {
    let path = folder.join(FILE);
    let mut partial = Partial::create(&path)?;
    let encode = || {
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, Summed(&partial.file, Default::default()));
        output.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        let encoded = rmp_serde::encode::write_named(&mut output, header)
            .and_then(|()| rmp_serde::encode::write_named(&mut output, body));
        // First, because the disk's own error says more than the encoder's.
        let Summed(mut file, sum) = output.into_inner()?;
        encoded.map_err(io::Error::other)?;
        file.write_all(&sum.finalize().to_le_bytes())
    };
    encode().map_err(cannot_write(&path))?;
    partial.finish_durably()
}

/// The file at its header, once all of it has proved sound.
fn open(folder: &Path) -> Result<BufReader<File>> {
    Header::require_at(folder)?;
    let path = folder.join(FILE);
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(&path).map_err(cannot_read(&path))?);
    let mut verify = || {
        let (mut summed, mut sum, mut start) = (Summed(io::sink(), Default::default()), [0; 4], [0; 12]);
        let length = file.get_ref().metadata()?.len();
        io::copy(&mut file.by_ref().take(length.saturating_sub(4)), &mut summed)?;
        file.read_exact(&mut sum)?;
        file.seek(SeekFrom::Start(0))?;
        file.read_exact(&mut start)?;
        let is_sound = start.starts_with(MAGIC) && summed.1.finalize().to_le_bytes() == sum;
        io::Result::Ok(start.last_chunk().filter(|_| is_sound).copied().map(u32::from_le_bytes))
    };
    let version = match verify() {
        Ok(Some(version)) => version,
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(cannot_read(&path)(error)),
        _ => return Err(damaged(folder, "its checkpoint fails its checksum")),
    };
    require!(
        version <= FORMAT_VERSION,
        "{} has format version {version}, and needs a newer metrogpu",
        folder.display()
    );
    Ok(file)
}

fn decode<T: DeserializeOwned>(folder: &Path, file: &mut impl Read) -> Result<T> {
    rmp_serde::from_read(file)
        .map_err(|error| damaged(folder, format!("its checkpoint cannot be read ({error})")))
}

pub fn read(folder: &Path) -> Result<(Header, Body)> {
    let mut file = open(folder)?;
    Ok((decode(folder, &mut file)?, decode(folder, &mut file)?))
}

impl Header {
    pub fn require_at(folder: &Path) -> Result<()> {
        let name = folder.display();
        require!(folder.exists(), "there is no run at {name}");
        require!(folder.is_dir(), "{name} is a file, not a stored run; --out NAME.zarr stores one");
        require!(
            folder.join(FILE).exists(),
            "{name} has no checkpoint: it is not a stored run, or it is damaged"
        );
        Ok(())
    }

    pub fn read(folder: &Path) -> Result<Self> {
        decode(folder, &mut open(folder)?)
    }

    pub fn set_run(&mut self, mut run: Option<Run>) {
        self.details = run.as_mut().map(|run| std::mem::take(&mut run.details)).unwrap_or_default();
        (self.draws, self.run) = (run.as_ref().map_or(0, |run| run.draws), run);
    }

    pub fn add_device(&mut self, device: &DeviceInfo) {
        if !self.devices.contains(device) {
            self.devices.push(device.clone());
        }
    }

    pub fn into_run(self, folder: &Path) -> Result<Run> {
        let run = self.run.ok_or_else(|| {
            Error::Input(format!(
                "{0} has no draws yet; `metrogpu resume {0}` continues it",
                folder.display()
            ))
        })?;
        Ok(Run { details: self.details, ..run })
    }

    /// The first thing in which another run differs, as the command line names it, with both values.
    pub fn difference(&self, model: &Value, settings: &Settings, contents: &Contents) -> Option<String> {
        let describe = |model: &Value, settings: &Settings, contents: &Contents| {
            let names: Vec<&String> = contents.variables.iter().map(|variable| &variable.name).collect();
            let stored = json!({"keep-chains": contents.all_chains, "variables": names});
            [model.clone(), json!(settings), stored]
        };
        let (ours, theirs) =
            (describe(&self.model, &self.settings, &self.contents), describe(model, settings, contents));
        let fields = ours.iter().zip(&theirs).flat_map(|(ours, theirs)| {
            ours.as_object().into_iter().flatten().map(|(name, value)| (name, value, &theirs[name]))
        });
        let (name, ours, theirs) = fields.into_iter().find(|(_, ours, theirs)| ours != theirs)?;
        let show = |value: &Value| match value.to_string() {
            _ if value.is_null() => "not given".into(),
            text if text.len() > 60 => format!("{}...", text.chars().take(60).collect::<String>()),
            text => text,
        };
        let name = if name == "name" { "model" } else { name };
        Some(format!("{name}: {} and {}", show(ours), show(theirs)))
    }

    /// Refuses a command that would not make this run. It may leave out the seed, and ask for other draws.
    pub fn require_same(
        &self,
        folder: &Path,
        model: &Value,
        settings: &Settings,
        contents: &Contents,
    ) -> Result<()> {
        let draws = if settings.draws.is_some() { self.settings.draws } else { None };
        let settings = Settings { seed: settings.seed.or(self.settings.seed), draws, ..settings.clone() };
        match self.difference(model, &settings, contents) {
            Some(difference) => Err(Error::Input(format!(
                "{} and this command are different runs ({difference}); choose another --out, or use --force in place of --resume",
                folder.display()
            ))),
            None => Ok(()),
        }
    }
}
