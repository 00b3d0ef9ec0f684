//! Files in memory. A rank has some *segments* of a file, each of which holds some of its byte ranges.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

use crate::remote::Bulk;

/// A writer keeps this many bytes on the heap, and the rest in mappings, whose huge pages take fewer faults to fill.
const ON_HEAP: usize = 1 << 20;
const MAPPING: usize = 32 << 20;

/// The start and the end of a range of a file's bytes.
pub(crate) type Extent = [u64; 2];

/// Returns the ranges as extents, with adjacent ones joined and empty ones left out.
pub(crate) fn extents(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Extent> {
    let all = ranges.into_iter().filter(|range| !range.is_empty()).map(|range| [range.start, range.end]);
    all.coalesce(|one, next| if one[1] == next[0] { Ok([one[0], next[1]]) } else { Err((one, next)) }).collect()
}

/// Returns those of some ascending extents that overlap `span`.
fn overlapping(extents: &[Extent], span: Extent) -> &[Extent] {
    let rest = &extents[extents.partition_point(|extent| extent[1] <= span[0])..];
    &rest[..rest.partition_point(|extent| extent[0] < span[1])]
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The extents are ascending, and there is at least one.
    extents: Bulk<Extent>,
    /// The bytes of all extents, one after another.
    bytes: Bulk<u8>,
}

impl Segment {
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Returns each extent with the offset of its bytes.
    fn placed(&self) -> impl Iterator<Item = (Extent, usize)> {
        let place = |next: &mut usize, &extent: &Extent| {
            Some((extent, std::mem::replace(next, *next + (extent[1] - extent[0]) as usize)))
        };
        self.extents.iter().scan(0, place)
    }

    /// Returns the bytes that lie within the ascending extents `wanted`. They are copied only if they are scattered.
    pub fn select(&self, wanted: &[Extent]) -> io::Result<Vec<Self>> {
        let pieces = Vec::from_iter(self.placed().flat_map(|(own, offset)| {
            overlapping(wanted, own).iter().map(move |other| {
                let [start, end] = [own[0].max(other[0]), own[1].min(other[1])];
                (start..end, offset + (start - own[0]) as usize..offset + (end - own[0]) as usize)
            })
        }));
        let Some(((_, first), (_, last))) = pieces.first().zip(pieces.last()) else { return Ok(Vec::new()) };
        if pieces.iter().tuple_windows().all(|((_, one), (_, next))| one.end == next.start) {
            let extents = extents(pieces.iter().map(|(range, _)| range.clone())).into();
            return Ok(vec![Self { extents, bytes: self.bytes.slice(first.start..last.end) }]);
        }
        let mut writer = SegmentWriter::default();
        pieces.into_iter().try_for_each(|(range, offsets)| writer.write_at(range.start, &self.bytes[offsets]))?;
        Ok(writer.finish())
    }
}

/// The ranges must come in rising order.
#[derive(Default)]
pub(crate) struct SegmentWriter {
    full: Vec<Segment>,
    extents: Vec<Extent>,
    heap: Vec<u8>,
    /// Once the heap is full, the current mapping and how much of it is used.
    mapping: Option<(MmapMut, usize)>,
}

impl SegmentWriter {
    pub fn write_at(&mut self, mut position: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let length = match &mut self.mapping {
                None if self.heap.len() + bytes.len() <= ON_HEAP => {
                    self.heap.extend_from_slice(bytes);
                    bytes.len()
                }
                Some((mapping, used @ ..MAPPING)) => {
                    let length = bytes.len().min(MAPPING - *used);
                    mapping[*used..][..length].copy_from_slice(&bytes[..length]);
                    *used += length;
                    length
                }
                _ => {
                    self.end_segment();
                    let mapping = MmapMut::map_anon(MAPPING)?;
                    #[cfg(target_os = "linux")]
                    let _only_advice = mapping.advise(memmap2::Advice::HugePage);
                    self.mapping = Some((mapping, 0));
                    continue;
                }
            };
            let end = position + length as u64;
            match self.extents.last_mut() {
                Some(last) if last[1] == position => last[1] = end,
                _ => self.extents.push([position, end]),
            }
            position = end;
            bytes = &bytes[length..];
        }
        Ok(())
    }

    fn end_segment(&mut self) {
        let bytes = match self.mapping.take() {
            Some((mapping, used)) => Bulk::from_bytes(Bytes::from_owner(mapping).slice(..used)),
            None => std::mem::take(&mut self.heap).into(),
        };
        if !self.extents.is_empty() {
            self.full.push(Segment { extents: std::mem::take(&mut self.extents).into(), bytes });
        }
    }

    pub fn finish(mut self) -> Vec<Segment> {
        self.end_segment();
        self.full
    }
}

/// Reads from segments that do not overlap.
pub(crate) struct SegmentReader {
    segments: Vec<Segment>,
    /// Each extent with the index of its segment and the offset of its bytes there, in ascending order.
    index: Vec<(Extent, usize, usize)>,
}

impl SegmentReader {
    pub fn new(segments: Vec<Segment>) -> Self {
        let placed = segments
            .iter()
            .enumerate()
            .flat_map(|(number, segment)| segment.placed().map(move |(extent, offset)| (extent, number, offset)));
        Self { index: placed.sorted().collect(), segments }
    }

    pub fn read_at(&self, mut position: u64, mut target: &mut [u8]) -> io::Result<()> {
        let mut entries = self.index[self.index.partition_point(|(extent, ..)| extent[1] <= position)..].iter();
        while !target.is_empty() {
            let entry = entries.next().filter(|(extent, ..)| extent[0] <= position);
            let &([start, end], segment, offset) = entry.ok_or(io::ErrorKind::UnexpectedEof)?;
            let length = target.len().min((end - position) as usize);
            let (filled, rest) = target.split_at_mut(length);
            filled.copy_from_slice(&self.segments[segment].bytes[offset + (position - start) as usize..][..length]);
            position += length as u64;
            target = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Deals out consecutive ranges of these lengths, and returns those of one of three ranks.
    fn dealt(lengths: &[(u64, usize)], rank: usize, size: u64) -> Vec<Extent> {
        let ranges = lengths.iter().cycle().scan(0, |start, &(length, owner)| {
            let range = *start..size.min(*start + length);
            *start = range.end;
            (!range.is_empty()).then_some((range, owner))
        });
        extents(ranges.filter(|(_, owner)| *owner == rank).map(|(range, _)| range))
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]
        #[test]
        fn a_file_that_is_written_in_one_split_is_read_in_any_other(
            size in prop_oneof![0..3000_u64, 3_000_000..5_000_000_u64],
            written in prop::collection::vec((prop_oneof![100..900_u64, 1..2_000_000_u64], 0..3_usize), 1..6),
            wanted in prop::collection::vec((prop_oneof![100..900_u64, 1..2_000_000_u64], 0..3_usize), 1..6),
        ) {
            let whole = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
            let wanted = dealt(&wanted, 0, size);
            let mut selected = Vec::new();
            for rank in 0..3 {
                let mut writer = SegmentWriter::default();
                for [start, end] in dealt(&written, rank, size) {
                    writer.write_at(start, &whole[start as usize..end as usize]).unwrap();
                }
                selected.extend(writer.finish().iter().flat_map(|segment| segment.select(&wanted).unwrap()));
            }
            let total: u64 = wanted.iter().map(|[start, end]| end - start).sum();
            prop_assert_eq!(selected.iter().map(Segment::len).sum::<usize>() as u64, total);
            let reader = SegmentReader::new(selected);
            for [start, end] in wanted {
                let mut bytes = vec![0; (end - start) as usize];
                reader.read_at(start, &mut bytes).unwrap();
                prop_assert!(bytes == whole[start as usize..end as usize] && reader.read_at(end, &mut [0]).is_err());
            }
        }
    }
}
