//! The kinds of things that a checkpoint holds.

mod actors;
mod entities;
mod field;
mod keyed;
mod particles;
mod value;

use std::cell::Cell;
use std::ops::Range;
use std::pin::Pin;

use super::array::ArrayForm;
use super::excerpt::{EntryExcerpt, even_share};
use super::files::{Checkpoint, FileExtents, FileWriter};
use super::manifest::{self, Contents, EntryKey, File, damaged};
use super::records::RecordWriter;
use crate::base::{Error, Result, Site};
use crate::rank::World;
use crate::remote::{AddressNames, Checkpointed, NamedActors};
pub(crate) use actors::Actors;
pub(crate) use keyed::Keyed;
pub(crate) use value::{Unchanged, ValuePart};

pub(super) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

/// One item of a `State`. To avoid deadlock, a part calls its collectives before anything that could fail on one rank
/// alone, or passes that failure through them.
pub(super) trait Part {
    fn key(&self) -> EntryKey;

    fn is_of(&self, _: &World) -> bool {
        true
    }

    /// Returns the array or the group, if the part saves one.
    fn actors(&self) -> Option<&dyn Checkpointed> {
        None
    }

    /// Returns the actors under the indices that they have in `contents`, for the addresses in a checkpoint.
    fn actors_as_saved(&self, _contents: &EntryExcerpt) -> Option<NamedActors> {
        self.actors().map(Checkpointed::listed)
    }

    /// Whether restoring the part only compares. Such parts are restored before anything is changed.
    fn only_compares(&self) -> bool {
        false
    }

    /// Writes this rank's share.
    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents>;

    /// Fails unless the saved contents fit this part.
    fn check(&self, _: PartContext<'_>, _: &EntryExcerpt) -> Result<()> {
        Ok(())
    }

    /// Returns all that `restore` reads on this rank. The contents have not been checked yet.
    fn extents(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents>;

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()>;
}

fn key(kind: &str, name: &str) -> EntryKey {
    EntryKey { kind: kind.into(), name: name.into(), grid: None }
}

/// The context in which a part is saved or restored.
#[derive(Clone, Copy)]
pub(super) struct PartContext<'a> {
    pub world: &'a World,
    pub site: Site,
    pub checkpoint: &'a Checkpoint,
    pub address_names: &'a AddressNames,
    /// The part's index in its `State`.
    pub number: usize,
    /// While actors are frozen, the place to report that one was active after all.
    pub disturbance: Option<&'a Cell<Option<String>>>,
}

impl<'a> PartContext<'a> {
    fn disturb(&self, cause: String) {
        self.disturbance.inspect(|disturbance| disturbance.set(Some(cause)));
    }

    /// Returns the name of one of the part's files. The numbers make it unique. The names are only for people, so they
    /// can be shortened and sanitised.
    fn file_name(&self, column: Option<usize>, names: &[&str], ending: &str) -> String {
        let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        let names = Vec::from_iter(names.iter().map(|name| String::from_iter(name.chars().take(40).map(safe))));
        let number = column.map_or(self.number.to_string(), |column| format!("{}.{column}", self.number));
        format!("{number}-{}.{ending}", names.join("-"))
    }

    /// Returns a writer of this rank's own file of records.
    fn create_records(&self, column: Option<usize>, names: &[&str]) -> RecordWriter<'a> {
        RecordWriter::new(self.checkpoint, self.file_name(column, names, &format!("{}.records", self.world.rank())))
    }

    /// Opens an array that all ranks write.
    fn create_array(&self, column: Option<usize>, names: &[&str], form: ArrayForm) -> Result<FileWriter> {
        form.create(self.world, self.checkpoint, self.file_name(column, names, "npy"))
    }

    /// A collective that returns the number of rows on all ranks, and the global index of this rank's first row.
    async fn count(&self, own: usize) -> Result<(usize, usize)> {
        let call = self.world.reserve_call("counts rows for a checkpoint".into(), self.site);
        let total = call.merge(Ok(own), |lower, higher| lower + higher).await?;
        Ok((total, self.world.scan(own, |lower, higher| lower + higher).await? - own))
    }

    /// Returns this rank's even share of `rows` rows.
    fn share(&self, rows: usize) -> Range<usize> {
        even_share(rows, self.world.rank(), self.world.size())
    }

    fn incomplete(&self, key: &EntryKey) -> Error {
        damaged(&self.checkpoint.join(manifest::NAME), format_args!("it lacks a part of {key}"))
    }
}

fn files_of<'a>(contents: &'a EntryExcerpt, column: &'a str) -> impl Iterator<Item = &'a File> {
    contents.files.iter().filter(move |file| file.column.as_deref() == Some(column))
}

/// Returns the range of bytes that some rows of this size take in an array.
fn bytes_of_rows(rows: Range<usize>, size: usize) -> Range<u64> {
    (rows.start * size) as u64..(rows.end * size) as u64
}
