//! The list of what a checkpoint holds.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, Result, error};

pub(super) const NAME: &str = "manifest.json";
pub(super) const CHECKSUM_NAME: &str = "manifest.crc32";
const FORMAT: &str = "ranktor checkpoint";
pub(super) const VERSION: u64 = 2;
const LONGEST: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format: String,
    pub version: u64,
    pub entries: Vec<ManifestEntry>,
}

/// The identity of an entry, which is unique within a manifest.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{kind} {name:?}{}", grid.as_ref().map(|grid| format!(" of grid {grid:?}")).unwrap_or_default())]
pub(super) struct EntryKey {
    pub kind: String,
    pub name: String,
    /// The grid's name, if the entry is a field.
    pub grid: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ManifestEntry {
    #[serde(flatten)]
    pub key: EntryKey,
    #[serde(flatten)]
    pub contents: Contents,
}

/// One rank's share of an entry, or all of it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The number of actors in an array or a group.
    pub length: Option<usize>,
    /// For particles: the bounds of each axis, or `None` for an open axis.
    pub bounds: Option<Vec<Option<[f64; 2]>>>,
    /// For particles, since version 2: which axes are periodic.
    pub periodic: Option<Vec<bool>>,
    /// For particles: how many each rank had.
    pub counts: Option<Vec<usize>>,
    /// For particles: an id above all that have been assigned.
    pub next_id: Option<u64>,
    pub files: Vec<File>,
}

impl Contents {
    pub fn of(files: impl IntoIterator<Item = File>) -> Self {
        Self { files: files.into_iter().collect(), ..Self::default() }
    }

    /// Merges in the share of higher ranks. Every rank must list the shared files first, and in the same order.
    pub fn join(mut self, other: Self) -> Self {
        let shared = self.files.iter().zip(&other.files).take_while(|(own, other)| own.name == other.name).count();
        self.files.iter_mut().zip(&other.files[..shared]).for_each(|(own, other)| own.crc32 ^= other.crc32);
        self.files.extend(other.files.into_iter().skip(shared));
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| own.extend(other));
        Self { next_id: self.next_id.max(other.next_id), ..self }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct File {
    pub name: String,
    pub bytes: u64,
    pub crc32: u32,
    /// Which of its entry's arrays the file holds.
    pub column: Option<String>,
    /// The element type of an `.npy` file, as numpy names it.
    pub dtype: Option<String>,
    pub shape: Option<Vec<usize>>,
    /// Since version 2, the element type of an `.npy` file that numpy sees as opaque bytes.
    pub element: Option<Opaque>,
    /// The first and the last index in a file of records.
    pub indices: Option<[usize; 2]>,
}

/// The properties of a struct that a restore can compare, besides its size.
#[derive(Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("`{name}`, aligned to {alignment}")]
pub(super) struct Opaque {
    /// The type's name without module paths, which change when code is moved.
    pub name: String,
    pub alignment: usize,
}

fn leave_out_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(leave_out_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(leave_out_nulls),
        _ => {}
    }
}

pub(super) fn checksum(text: &[u8]) -> String {
    format!("{}\n", crc32fast::hash(text))
}

impl Manifest {
    pub fn new(entries: Vec<ManifestEntry>) -> Self {
        Self { format: FORMAT.into(), version: VERSION, entries }
    }

    pub fn text(&self) -> String {
        let mut value = serde_json::to_value(self).expect("a manifest has only names and finite numbers");
        leave_out_nulls(&mut value);
        format!("{value:#}\n")
    }

    /// Returns the manifest's text, after checking its checksum and that its version is not too new.
    pub fn read(checkpoint: &Path) -> Result<String> {
        let path = checkpoint.join(NAME);
        let read = |path: &Path| {
            let mut text = String::new();
            let read = open_listed(path)?.take(LONGEST).read_to_string(&mut text);
            read.map(|_| text).map_err(|cause| damaged(path, cause))
        };
        let text = read(&path)?;
        let value: Value = serde_json::from_str(&text).map_err(|cause| damaged(&path, cause))?;
        let version = value["version"].as_u64().unwrap_or(0);
        if value["format"] == FORMAT && version > VERSION {
            let cause = format!("has the format version {version}, and this program reads up to {VERSION}");
            return Err(error!(File, "{} {cause}; build it with a newer ranktor", path.display()));
        }
        if read(&checkpoint.join(CHECKSUM_NAME))? != checksum(text.as_bytes()) {
            return Err(damaged(&path, format_args!("its checksum is not the one in {CHECKSUM_NAME}")));
        }
        Ok(text)
    }

    pub fn parse(checkpoint: &Path, text: &str) -> Result<Self> {
        let path = checkpoint.join(NAME);
        let manifest: Self = serde_json::from_str(text).map_err(|cause| damaged(&path, cause))?;
        if manifest.format != FORMAT || !(1..=VERSION).contains(&manifest.version) {
            return Err(damaged(&path, "it is not of a ranktor checkpoint"));
        }
        let mut files = manifest.entries.iter().flat_map(|entry| &entry.contents.files);
        match files.find(|file| Path::new(&file.name).file_name() != Some(file.name.as_ref())) {
            Some(file) => Err(damaged(&path, format_args!("{:?} is not in its folder", file.name))),
            None => Ok(manifest),
        }
    }
}

pub(super) fn open_listed(path: &Path) -> Result<std::fs::File> {
    // Opening a pipe would wait for a writer.
    match path.metadata().and_then(|metadata| metadata.is_file().then(|| std::fs::File::open(path)).transpose()) {
        Ok(Some(file)) => Ok(file),
        Ok(None) => Err(damaged(path, "it is not a regular file")),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && path.parent().is_some_and(Path::exists) => {
            Err(damaged(path, "it is missing"))
        }
        Err(cause) => Err(error!(File, "cannot read {}: {cause}; all ranks must be able to", path.display())),
    }
}

pub(super) fn damaged(path: &Path, cause: impl Display) -> Error {
    error!(File, "{} is damaged: {cause}", path.display()).of_damage()
}
