//! The part of a manifest that one rank needs for a restore.
//!
//! A manifest grows with the number of ranks that saved, since it lists each one's files of records and count of
//! particles. So only one rank reads it. That rank broadcasts an outline, whose size does not depend on the ranks, and
//! assigns the rows and the files of records by direct messages.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::manifest::{Contents, EntryKey, File, Manifest, ManifestEntry};

#[derive(Serialize, Deserialize)]
pub(super) struct Excerpt {
    pub version: u64,
    pub entries: Vec<(EntryKey, EntryExcerpt)>,
}

#[derive(derive_more::Deref, Serialize, Deserialize)]
pub(super) struct EntryExcerpt {
    /// The entry without its `counts`. Of its files of records, only the first of each column is listed.
    #[deref]
    outline: Contents,
    /// For particles: the number of rows of all ranks.
    pub total_rows: Option<usize>,
    /// For particles: the rows that this rank restores.
    pub own_rows: Range<usize>,
    /// The files of records that this rank reads.
    pub own_records: Vec<File>,
}

impl EntryExcerpt {
    /// Returns the `.npy` files, which all ranks know of.
    pub fn arrays(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| file.indices.is_none())
    }

    /// Returns the files of records whose first record this rank restores. Each file is among them on one rank.
    pub fn records_to_check(&self) -> impl Iterator<Item = &File> {
        let starts_here = |[first, _]: [usize; 2]| self.total_rows.is_none() || self.own_rows.contains(&first);
        self.own_records.iter().filter(move |file| file.indices.is_some_and(starts_here))
    }
}

/// What one rank restores of the entry with this index.
#[derive(Serialize, Deserialize)]
pub(super) enum Assignment {
    Rows(usize, Range<usize>),
    Records(usize, File),
}

impl Excerpt {
    /// Splits a manifest into its outline and the assignments for this many ranks, each with its rank.
    pub fn split(manifest: Manifest, ranks: usize) -> (Self, Vec<(usize, Assignment)>) {
        let mut assignments = Vec::new();
        let mut entries = Vec::new();
        for (entry, ManifestEntry { key, mut contents }) in manifest.entries.into_iter().enumerate() {
            let rows = contents.counts.take().and_then(|counts| rows_by_rank(&counts, ranks));
            for (rank, rows) in rows.iter().flatten().enumerate() {
                assignments.push((rank, Assignment::Rows(entry, rows.clone())));
            }
            let (records, arrays): (Vec<_>, Vec<_>) =
                std::mem::take(&mut contents.files).into_iter().partition(|file| file.indices.is_some());
            for (number, file) in records.iter().enumerate() {
                let readers = match rows.as_ref().zip(file.indices) {
                    Some((rows, indices)) => ranks_with_some(rows, indices),
                    None => vec![number % ranks],
                };
                assignments.extend(readers.into_iter().map(|rank| (rank, Assignment::Records(entry, file.clone()))));
            }
            let first_records = records.into_iter().unique_by(|file| file.column.clone());
            let outline = Contents { files: arrays.into_iter().chain(first_records).collect(), ..contents };
            let total_rows = rows.map(|rows| rows[ranks - 1].end);
            entries.push((key, EntryExcerpt { outline, total_rows, own_rows: 0..0, own_records: Vec::new() }));
        }
        (Self { version: manifest.version, entries }, assignments)
    }

    pub fn assign(&mut self, assignment: Assignment) {
        match assignment {
            Assignment::Rows(entry, rows) => self.entries[entry].1.own_rows = rows,
            Assignment::Records(entry, file) => self.entries[entry].1.own_records.push(file),
        }
    }

    pub fn find(&self, key: &EntryKey) -> Option<&EntryExcerpt> {
        self.entries.iter().find(|(saved, _)| saved == key).map(|(_, entry)| entry)
    }
}

/// Returns one rank's even share of `rows` rows.
pub(super) fn even_share(rows: usize, rank: usize, ranks: usize) -> Range<usize> {
    let start = |rank: usize| (rows as u128 * rank as u128 / ranks as u128) as usize;
    start(rank)..start(rank + 1)
}

/// Returns the rows that each rank restores, or `None` if the counts overflow. With the same number of ranks as at the
/// save, each rank gets its own rows back.
fn rows_by_rank(counts: &[usize], ranks: usize) -> Option<Vec<Range<usize>>> {
    let total = counts.iter().try_fold(0_usize, |total, &count| total.checked_add(count))?;
    if counts.len() != ranks {
        return Some((0..ranks).map(|rank| even_share(total, rank, ranks)).collect());
    }
    let next_rows = |end: &mut usize, count: &usize| Some(std::mem::replace(end, *end + count)..*end);
    Some(counts.iter().scan(0, next_rows).collect())
}

/// Returns the ranks that restore any of the rows from `first` to `last`.
fn ranks_with_some(rows: &[Range<usize>], [first, last]: [usize; 2]) -> Vec<usize> {
    let ranks = rows.partition_point(|rows| rows.end <= first)..rows.partition_point(|rows| rows.start <= last);
    ranks.filter(|&rank| !rows[rank].is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns each rank's excerpt of an entry that has a file of records for each count above 0.
    fn excerpts(counts: &[usize], has_rows: bool, ranks: usize) -> Vec<EntryExcerpt> {
        let saved = rows_by_rank(counts, counts.len()).unwrap().into_iter().filter(|rows| !rows.is_empty());
        let files = saved.map(|rows| File { indices: Some([rows.start, rows.end - 1]), ..File::default() });
        let contents = || Contents { counts: has_rows.then(|| counts.to_vec()), ..Contents::of(files.clone()) };
        let excerpt = |rank| {
            let key = EntryKey { kind: String::new(), name: String::new(), grid: None };
            let (mut excerpt, assignments) =
                Excerpt::split(Manifest::new(vec![ManifestEntry { key, contents: contents() }]), ranks);
            assignments.into_iter().filter(|(to, _)| *to == rank).for_each(|(_, own)| excerpt.assign(own));
            excerpt.entries.remove(0).1
        };
        (0..ranks).map(excerpt).collect()
    }

    fn indices(file: &File) -> Range<usize> {
        file.indices.map_or(0..0, |[first, last]| first..last + 1)
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn every_record_is_read_and_checked_once_and_no_rank_gets_a_file_that_it_does_not_read(
            counts in prop::collection::vec(0..5_usize, 1..7),
            has_rows: bool,
            ranks in 1..7_usize,
        ) {
            let mut read = Vec::new();
            let mut checked = Vec::new();
            for (rank, excerpt) in excerpts(&counts, has_rows, ranks).into_iter().enumerate() {
                prop_assert!(excerpt.files.len() <= 1 && excerpt.counts.is_none());
                prop_assert!(!has_rows || ranks != counts.len() || excerpt.own_rows.len() == counts[rank]);
                checked.extend(excerpt.records_to_check().flat_map(indices));
                for file in &excerpt.own_records {
                    let own = Vec::from_iter(indices(file).filter(|row| !has_rows || excerpt.own_rows.contains(row)));
                    prop_assert!(!own.is_empty());
                    read.extend(own);
                }
            }
            for records in [read, checked] {
                prop_assert!(records.into_iter().sorted().eq(0..counts.iter().sum()));
            }
        }
    }
}
