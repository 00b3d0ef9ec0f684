//! A file that all ranks write: its draft, each rank's share, and its CRC. Checkpoints, `.npy` and VTK files all go
//! through this.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::iter::Peekable;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::memory_file::{Segment, SegmentWriter};
use super::reader::{FILE_PIECE, cannot};
use crate::base::{AtomicFile, Error, Result, Site, open_shared};
use crate::rank::World;
use crate::remote::Bulk;

/// In two-phase I/O, each rank writes one stripe of this size in a round.
const STRIPE: u64 = 1 << 20;

/// How an array lies in a file.
#[derive(Clone, Copy)]
pub(crate) struct ArrayRange {
    pub bytes: u64,
    /// The ranks' runs are short and interleaved. All ranks have the same value.
    pub is_interleaved: bool,
}

/// A position in an array, and the consecutive bytes that start there.
pub(crate) type ByteRun<'a> = (u64, Cow<'a, [u8]>);

/// One rank's writer. The ranges must come in rising order.
pub(crate) struct ParallelFile {
    sink: Sink,
    describe: Box<dyn Fn(io::Error) -> Error>,
    /// Where the current array starts. Callers count their positions from here.
    origin: u64,
}

enum Sink {
    Disk(DiskWriter),
    Memory(SegmentWriter),
}

/// What a rank has written of a file.
pub(crate) enum Written {
    /// The rank's contribution to the file's CRC.
    OnDisk(u32),
    InMemory(Vec<Segment>),
}

impl ParallelFile {
    /// `describe` converts an error of the operating system into the error that the user sees.
    pub fn open(path: &Path, creates: bool, describe: impl Fn(io::Error) -> Error + 'static) -> Result<Self> {
        let file = open_shared(path, creates).map_err(&describe)?;
        let sink = Sink::Disk(DiskWriter { file, pending: Vec::new(), start: 0, crc: 0, end: 0 });
        Ok(Self { sink, describe: Box::new(describe), origin: 0 })
    }

    pub fn in_memory(describe: impl Fn(io::Error) -> Error + 'static) -> Self {
        Self { sink: Sink::Memory(SegmentWriter::default()), describe: Box::new(describe), origin: 0 }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.sink, Sink::Memory(_))
    }

    /// Has rank 0 write what lies before, between or after the arrays, such as a header. Every rank calls this, and
    /// counts its positions from the end of these bytes from now on.
    pub fn write_framing(&mut self, world: &World, position: u64, bytes: &[u8]) -> Result<()> {
        let written = if world.rank() == 0 { self.write_at(position, bytes) } else { Ok(()) };
        self.origin += position + bytes.len() as u64;
        written
    }

    pub fn write_at(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.sink {
            Sink::Disk(writer) => writer.write_at(self.origin + position, bytes),
            Sink::Memory(writer) => writer.write_at(self.origin + position, bytes),
        };
        written.map_err(&self.describe)
    }

    fn sync(&mut self) -> Result<()> {
        let Sink::Disk(writer) = &mut self.sink else { return Ok(()) };
        writer.flush().and_then(|()| writer.file.sync_data()).map_err(&self.describe)
    }

    /// Syncs this rank's share of a file of this length.
    pub fn finish(mut self, length: u64) -> Result<Written> {
        self.sync()?;
        Ok(match self.sink {
            Sink::Disk(writer) => Written::OnDisk(crc_contribution(writer.crc, length - writer.end)),
            Sink::Memory(writer) => Written::InMemory(writer.finish()),
        })
    }
}

/// Joins adjacent ranges, and tracks their contribution to the file's CRC.
struct DiskWriter {
    file: File,
    /// The bytes from `start` on that are not written yet.
    pending: Vec<u8>,
    start: u64,
    /// The CRC of what is written, as if the file ended there.
    crc: u32,
    end: u64,
}

impl DiskWriter {
    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()> {
        if position != self.start + self.pending.len() as u64 || self.pending.len() + bytes.len() > FILE_PIECE {
            self.flush()?;
            self.start = position;
        }
        if bytes.len() < FILE_PIECE {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        bytes.chunks(FILE_PIECE).try_for_each(|piece| self.put(piece))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        self.put(&pending)?;
        pending.clear();
        self.pending = pending;
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.start + bytes.len() as u64;
        self.crc = crc_contribution(self.crc, end - self.end) ^ crc32fast::hash(bytes);
        self.file.write_all_at(bytes, self.start)?;
        self.start = end;
        self.end = end;
        Ok(())
    }
}

/// Returns what a range with this CRC contributes to the CRC of a file, if `bytes` bytes follow the range. The file's
/// CRC is the XOR of the contributions of all its ranges.
pub(crate) fn crc_contribution(crc: u32, bytes: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.combine(&crc32fast::Hasher::new_with_initial_len(0, bytes));
    hasher.finalize()
}

/// Writes a file collectively. Rank 0 creates a temporary file, every rank writes its `part` there, and rank 0 then
/// commits the file. All ranks get the same error, also if they name different files.
pub(crate) async fn write_together<P>(
    world: &World,
    (action, site): (String, Site),
    path: &Path,
    part: Result<P>,
    write: impl AsyncFnOnce(&mut ParallelFile, P) -> Result<()>,
) -> Result<()> {
    let action = format!("{action} to {path:?}");
    let agree = |own: Result<()>| world.agree(action.clone(), site, own);
    let failed = |cause| cannot("write", path, cause);
    let draft = (world.rank() == 0).then(|| AtomicFile::create(path)).transpose().map_err(failed);
    let name = draft.as_ref().map(|draft| draft.as_ref().map(|draft| OsString::from(draft.draft_path())));
    let name = part.as_ref().and(name).map_err(Clone::clone);
    let name = world.agree(action.clone(), site, name).await?.unwrap_or_default();
    let target = path.to_owned();
    let unseen = format!(" on rank {}; all ranks must share the folder", world.rank());
    let file = ParallelFile::open(name.as_ref(), false, move |cause| {
        cannot("write", &target, &cause).and(if cause.kind() == io::ErrorKind::NotFound { &unseen } else { "" })
    });
    agree(file.as_ref().map(drop).map_err(Clone::clone)).await?;
    // The file stays open: closing any of a process's descriptors for the draft ends the lock that marks it as in use.
    let mut file = file?;
    agree(write(&mut file, part?).await.and_then(|()| file.sync())).await?;
    agree(draft?.map_or(Ok(()), AtomicFile::commit).map_err(failed)).await
}

/// Writes an array of which each rank has some runs, in rising order. Every rank calls this, even one that has failed.
///
/// Interleaved runs are written by two-phase I/O: the ranks first exchange them, so that each writes whole stripes.
pub(crate) async fn write_array<'a>(
    world: &World,
    site: Site,
    array: ArrayRange,
    own: Result<(&mut ParallelFile, impl Iterator<Item = ByteRun<'a>>)>,
) -> Result<()> {
    if !array.is_interleaved {
        let (file, runs) = own?;
        let mut since_yield = 0;
        for (position, bytes) in runs {
            file.write_at(position, &bytes)?;
            since_yield += bytes.len() as u64;
            if since_yield >= STRIPE {
                since_yield = 0;
                world.rank_state().yield_now().await;
            }
        }
        return Ok(());
    }
    let action = || "writes an array to a file".to_owned();
    let mut own = own.map(|(file, runs)| (file, runs.peekable()));
    let round_bytes = STRIPE * world.size() as u64;
    for round in (0..array.bytes).step_by(round_bytes as usize) {
        let outgoing =
            own.as_mut().map(|(_, runs)| by_stripe(runs, round..round + round_bytes)).map_err(|error| error.clone());
        let incoming = world.reserve_call(action(), site).exchange(outgoing).await?;
        let start = round + STRIPE * world.rank() as u64;
        let mut stripe = vec![0; array.bytes.saturating_sub(start).min(STRIPE) as usize];
        for (_, (ranges, bytes)) in incoming {
            let mut bytes = &bytes[..];
            for &[offset, length] in &ranges {
                stripe[offset as usize..][..length as usize]
                    .copy_from_slice(bytes.split_off(..length as usize).expect("all ranks run the same build"));
            }
        }
        if !stripe.is_empty() {
            own = own.and_then(|(file, runs)| file.write_at(start, &stripe).map(|()| (file, runs)));
        }
    }
    world.agree(action(), site, own.map(drop)).await
}

/// One rank's part of a stripe: the offset and length of each range, and the bytes of all those ranges.
type StripePart = (Bulk<[u32; 2]>, Bulk<u8>);

/// Consumes the runs' bytes within `round`, and groups them by the rank that writes their stripe.
fn by_stripe<'a>(
    runs: &mut Peekable<impl Iterator<Item = ByteRun<'a>>>,
    round: Range<u64>,
) -> Vec<(usize, StripePart)> {
    let mut parts = BTreeMap::<usize, (Vec<[u32; 2]>, Vec<u8>)>::new();
    while let Some((position, bytes)) = runs.peek().filter(|(position, _)| *position < round.end) {
        let end = position + bytes.len() as u64;
        let mut next = round.start.max(*position);
        while next < end.min(round.end) {
            let offset = (next - round.start) % STRIPE;
            let length = (end - next).min(STRIPE - offset);
            let (ranges, data) = parts.entry(((next - round.start) / STRIPE) as usize).or_default();
            ranges.push([offset as u32, length as u32]);
            data.extend_from_slice(&bytes[(next - position) as usize..][..length as usize]);
            next += length;
        }
        if end > round.end {
            break;
        }
        runs.next();
    }
    parts.into_iter().map(|(rank, (ranges, bytes))| (rank, (ranges.into(), bytes.into()))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(12))]

        #[test]
        fn the_stripes_of_all_rounds_have_every_byte_of_the_runs_once(
            lengths in prop::collection::vec(1..1_500_000_usize, 0..6), ranks in 1..4_u64,
        ) {
            let whole = Vec::from_iter((0..lengths.iter().sum()).map(|at: usize| (at % 251) as u8));
            let runs = lengths.iter().scan(0, |start, &length| {
                *start += length;
                Some(((*start - length) as u64, Cow::from(&whole[*start - length..*start])))
            });
            let mut runs = runs.peekable();
            let mut joined = Vec::<u8>::new();
            for round in (0..whole.len() as u64).step_by((STRIPE * ranks) as usize) {
                for (rank, (ranges, bytes)) in by_stripe(&mut runs, round..round + STRIPE * ranks) {
                    prop_assert_eq!(round + STRIPE * rank as u64 + u64::from(ranges[0][0]), joined.len() as u64);
                    prop_assert_eq!(ranges.iter().map(|range| range[1] as usize).sum::<usize>(), bytes.len());
                    joined.extend_from_slice(&bytes);
                }
            }
            prop_assert!(joined == whole);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]
        #[test]
        fn the_ranges_of_a_file_give_its_crc(
            ranges in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..70), 0..9),
        ) {
            let whole = ranges.concat();
            let mut end = 0;
            let crc = ranges.iter().fold(0, |crc, range| {
                end += range.len();
                crc ^ crc_contribution(crc32fast::hash(range), (whole.len() - end) as u64)
            });
            prop_assert_eq!(crc, crc32fast::hash(&whole));
        }
    }
}
