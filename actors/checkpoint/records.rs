//! Records are values encoded with serde, each with an index. Every rank that has any writes a file of its own.

use std::ops::Range;

use super::files::{Checkpoint, FileExtents, FileWriter};
use super::manifest::{self, damaged};
use crate::base::Result;

/// Writes one rank's records. The file is created with the first record.
pub(super) struct RecordWriter<'a> {
    checkpoint: &'a Checkpoint,
    name: String,
    begun: Option<FileWriter>,
}

impl<'a> RecordWriter<'a> {
    pub fn new(checkpoint: &'a Checkpoint, name: String) -> Self {
        Self { checkpoint, name, begun: None }
    }

    /// Appends a record. Indices must come in ascending order.
    pub fn write(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        let writer = match &mut self.begun {
            Some(begun) => begun,
            none => none.insert(self.checkpoint.create(self.name.clone())?),
        };
        writer.entry.indices = Some([writer.entry.indices.map_or(index, |[first, _]| first), index]);
        let head = [index, bytes.len()].map(|number| (number as u64).to_le_bytes());
        for bytes in [head.as_flattened(), bytes] {
            writer.file.write_at(writer.entry.bytes, bytes)?;
            writer.entry.bytes += bytes.len() as u64;
        }
        Ok(())
    }

    pub fn finish(self, column: Option<&str>) -> Result<Option<manifest::File>> {
        self.begun.map(|writer| writer.finish(column)).transpose()
    }
}

/// All indices that a record can have.
pub(super) const ALL: Range<usize> = 0..usize::MAX;

fn has_some(file: &manifest::File, wanted: &Range<usize>) -> bool {
    file.indices.is_some_and(|[first, last]| first < wanted.end && wanted.start <= last)
}

/// Returns the extents that [`read`] reads with these arguments.
pub(super) fn extents<'a>(
    files: impl IntoIterator<Item = &'a manifest::File>,
    wanted: Range<usize>,
) -> Vec<FileExtents> {
    let files = files.into_iter().filter(|file| has_some(file, &wanted));
    files.map(|file| (file.name.clone(), vec![[0, file.bytes]])).collect()
}

/// Calls `each` with every record in these files whose index is in `wanted`.
pub(super) fn read<'a>(
    checkpoint: &Checkpoint,
    files: impl IntoIterator<Item = &'a manifest::File>,
    wanted: Range<usize>,
    mut each: impl FnMut(usize, Vec<u8>) -> Result<()>,
) -> Result<()> {
    for file in files.into_iter().filter(|file| has_some(file, &wanted)) {
        let mut source = checkpoint.open(file, 0)?;
        let mut position = 0;
        let mut head = [[0; 8]; 2];
        while position < file.bytes {
            source.read_at(position, head.as_flattened_mut())?;
            let [index, length] = head.map(u64::from_le_bytes);
            let start = position + size_of_val(&head) as u64;
            if length > file.bytes - start {
                return Err(damaged(&source.path, "a record runs past its end"));
            }
            if wanted.contains(&(index as usize)) {
                let mut bytes = vec![0; length as usize];
                source.read_at(start, &mut bytes)?;
                each(index as usize, bytes)?;
            }
            position = start + length;
        }
    }
    Ok(())
}
