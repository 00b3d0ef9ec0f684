//! Records are values encoded with serde, each with an index. Every rank that has any writes a file of its own.

use std::path::{Path, PathBuf};

use super::checked::{CheckedWriter, open_reader};
use super::manifest::{self, damaged};
use crate::base::Result;

/// Writes one rank's records. The file is created with the first record.
pub(super) struct RecordWriter {
    path: PathBuf,
    begun: Option<CheckedWriter>,
}

impl RecordWriter {
    pub fn new(path: PathBuf) -> Self {
        Self { path, begun: None }
    }

    /// Appends a record. Indices must come in ascending order.
    pub fn write(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        let writer = match &mut self.begun {
            Some(begun) => begun,
            none => none.insert(CheckedWriter::open(self.path.clone())?),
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
        let mut source = open_reader(checkpoint, file, 0)?;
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
