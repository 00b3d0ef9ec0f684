//! Records are values encoded with serde, each with an index. Every rank that has any writes a file of its own.

use std::path::{Path, PathBuf};

use super::checked::CheckedReader;
use super::writer::CheckedWriter;
use super::{damaged, manifest};
use crate::base::Result;

/// Writes one rank's records. The file is created with the first record.
pub(super) struct RecordWriter {
    path: PathBuf,
    begun: Option<(CheckedWriter, [usize; 2])>,
}

impl RecordWriter {
    pub fn new(path: PathBuf) -> Self {
        Self { path, begun: None }
    }

    /// Appends a record. Indices must be writer in ascending order.
    pub fn write(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        let (writer, [_, last]) = match &mut self.begun {
            Some(begun) => begun,
            none => none.insert((CheckedWriter::open(self.path.clone())?, [index; 2])),
        };
        *last = index;
        let head = [index, bytes.len()].map(|number| (number as u64).to_le_bytes());
        [head.as_flattened(), bytes]
            .into_iter()
            .try_for_each(|bytes| writer.file.write_at(writer.file.position(), bytes))
    }

    pub fn finish(self, column: Option<&str>) -> Result<Option<manifest::File>> {
        let Some((writer, indices)) = self.begun else { return Ok(None) };
        let bytes = writer.file.position();
        let column = column.map(String::from);
        Ok(Some(manifest::File { column, indices: Some(indices), ..writer.finish(bytes)? }))
    }
}

/// Calls `each` with every record in these files whose index is in `wanted`.
pub(super) fn read<'a>(
    checkpoint: &Path,
    files: impl IntoIterator<Item = &'a manifest::File>,
    wanted: std::ops::Range<usize>,
    mut each: impl FnMut(usize, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let has_some =
        |file: &&manifest::File| file.indices.is_some_and(|[first, last]| first < wanted.end && wanted.start <= last);
    for file in files.into_iter().filter(has_some) {
        let mut source = CheckedReader::open(checkpoint, file)?;
        let mut position = 0;
        let mut head = [[0; 8]; 2];
        while position < file.bytes {
            source.read_at(position, head.as_flattened_mut())?;
            let [index, length] = head.map(u64::from_le_bytes);
            let start = source.position;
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
