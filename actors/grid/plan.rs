//! Works out one rank's part in a halo exchange: the copies that it makes itself, and its messages.
//!
//! Every halo cell has the value of one owned cell somewhere, or a fixed value. Along each axis the halo falls into
//! *segments* with one source, and a *piece* is a product of three. So one round of messages serves corners, mirrors
//! and halos wider than a neighbour alike.
//!
//! An axis that is not split is wrapped or mirrored locally first, and then travels with its halo. That makes the
//! faces of a slab contiguous at both ends, and they go from field to field without packing.

use std::array::from_fn;
use std::collections::BTreeSet;
use std::ops::Range;

use super::decomposition::{Coordinates, Decomposition};
use super::edge::{Ends, Side};
use super::layout::Layout;
use crate::actors::device::{BoxCopy, Cuboid, Strided};
use crate::rank::Rank;

/// A contiguous piece of this many elements is worth a message of its own.
const DIRECT: usize = 256;

/// All in elements. The copies, then the fills, then the copies of corners come before the messages.
#[derive(Default)]
pub(super) struct Plan {
    /// Within the field.
    pub wraps: Vec<BoxCopy>,
    /// From a table of the fixed values, where an edge is number `2 * axis + side`.
    pub fills: Vec<BoxCopy>,
    /// Within the field: pieces for which this rank is its own neighbour.
    pub own_pieces: Vec<BoxCopy>,
    pub sends: Vec<Message>,
    pub receives: Vec<Message>,
    /// How much room the packed messages need.
    pub staging: usize,
    /// Those that are sent lie before this, and those that are received after it.
    pub sent: usize,
}

pub(super) struct Message {
    pub peer: Rank,
    /// Counts the messages between two ranks in one direction.
    pub number: usize,
    /// In the field if there are no `copies`, and otherwise in the staging memory.
    pub elements: Range<usize>,
    /// Between the field and the staging memory.
    pub copies: Vec<BoxCopy>,
}

/// Consecutive cells of a receiver along one axis.
#[derive(Clone, Debug)]
struct Segment {
    cells: Range<isize>,
    source: Result<Source, Side>,
    is_halo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Source {
    part: usize,
    /// In that part's own cells.
    first: isize,
    /// 1, or -1 in a mirror.
    step: isize,
}

/// A field's geometry, which is the same on all ranks.
pub(super) struct Geometry<'a> {
    pub decomposition: &'a Decomposition,
    pub halo: [usize; 3],
    pub ends: [Ends; 3],
    /// Whether edges and corners are wanted, or only faces.
    pub corners: bool,
    /// No copy depends on another, and every message is packed. So a GPU can make many in one launch, and can pack
    /// before the cells far from the neighbours are known.
    pub is_flat: bool,
}

impl Geometry<'_> {
    /// Whether the halo along this axis comes in pieces, and is not wrapped first.
    fn is_split(&self, axis: usize) -> bool {
        self.is_flat || self.decomposition.is_split(axis)
    }

    pub fn plan(&self, rank: Rank) -> Plan {
        let mut plan = Plan::default();
        let Some(own) = self.decomposition.coordinates(rank) else { return plan };
        (plan.wraps, plan.fills) = (self.wraps(own), self.fills(own));
        plan.own_pieces = self.pieces(own, own);
        // Being within a halo's width of each other is mutual, so these are the ranks to send to as well.
        let near: [BTreeSet<usize>; 3] = from_fn(|axis| {
            self.segments(axis, own[axis]).iter().filter_map(|segment| Some(segment.source.ok()?.part)).collect()
        });
        let others = product(near.map(Vec::from_iter)).into_iter().filter(|&other| other != own);
        let peers = others.map(|other| (other, self.decomposition.rank(other)));
        for (other, peer) in peers.clone() {
            plan.sends.extend(self.messages(peer, self.pieces(own, other), true, &mut plan.staging));
        }
        plan.sent = plan.staging;
        for (other, peer) in peers {
            plan.receives.extend(self.messages(peer, self.pieces(other, own), false, &mut plan.staging));
        }
        plan
    }

    fn layout(&self, at: Coordinates) -> Layout {
        let shape = from_fn(|axis| self.decomposition.range(axis, at[axis]).len());
        Layout::new(shape, self.halo).expect("no block is larger than the grid, whose layout was checked")
    }

    /// The halo below, the owned cells and the halo above of one part.
    fn segments(&self, axis: usize, part: usize) -> Vec<Segment> {
        let (range, width) = (self.decomposition.range(axis, part), self.halo[axis] as isize);
        let (length, size) = (range.len() as isize, self.decomposition.size()[axis]);
        let owned = Segment { cells: 0..length, source: Ok(Source { part, first: 0, step: 1 }), is_halo: false };
        let mut segments = vec![owned];
        for cell in (-width..0).chain(length..length + width) {
            let source = self.ends[axis].resolve(range.start as isize + cell, size).map(|global| {
                let part = self.decomposition.owner(axis, global);
                Source { part, first: (global - self.decomposition.range(axis, part).start) as isize, step: 1 }
            });
            if !segments.last_mut().is_some_and(|last| last.extend(cell, source)) {
                segments.push(Segment { cells: cell..cell + 1, source, is_halo: true });
            }
        }
        segments
    }

    /// The halos of the axes that are not split, last axis first. Each takes along the halos already made.
    fn wraps(&self, own: Coordinates) -> Vec<BoxCopy> {
        let layout = self.layout(own);
        let (mut done, mut copies) = (layout.owned(), Vec::new());
        for axis in (0..3).rev().filter(|&axis| !self.is_split(axis)) {
            let mut along_axis = Vec::new();
            for segment in self.segments(axis, own[axis]).into_iter().filter(|segment| segment.is_halo) {
                let Ok(source) = segment.source else { continue };
                let cells = done.with(axis, segment.cells);
                let mut from = layout.place(&done.with(axis, source.first..source.first));
                from.strides[axis] *= source.step;
                along_axis.push(BoxCopy { from, to: layout.place(&cells), shape: cells.shape() });
            }
            copies.extend(pair_columns(along_axis));
            done.0[axis] = layout.with_halo().0[axis].clone();
        }
        copies
    }

    fn fills(&self, own: Coordinates) -> Vec<BoxCopy> {
        let layout = self.layout(own);
        // Where fixed edges meet, the later axis wins: by coming later, or in a flat plan by being spared.
        let unfixed = |axis: usize| {
            let sourced = self.segments(axis, own[axis]).into_iter().filter(|segment| segment.source.is_ok());
            sourced.fold(0..0, |all, segment| all.start.min(segment.cells.start)..all.end.max(segment.cells.end))
        };
        let along = |axis: usize| {
            let later = (axis + 1..3).filter(|_| self.is_flat);
            let slab = later.fold(layout.with_halo(), |slab, later| slab.with(later, unfixed(later)));
            let fills = self.segments(axis, own[axis]).into_iter().filter_map(|segment| {
                let from = Strided { first: 2 * axis + segment.source.err()? as usize, strides: [0; 3] };
                let cells = slab.with(axis, segment.cells);
                Some(BoxCopy { from, to: layout.place(&cells), shape: cells.shape() })
            });
            pair_columns(fills.collect())
        };
        (0..3).flat_map(along).collect()
    }

    /// What one block's halo gets from another block, from field to field.
    fn pieces(&self, sender: Coordinates, receiver: Coordinates) -> Vec<BoxCopy> {
        let (from_layout, to_layout) = (self.layout(sender), self.layout(receiver));
        let choices: [Vec<(Range<isize>, Source, bool)>; 3] = from_fn(|axis| {
            if !self.is_split(axis) {
                let cells = to_layout.with_halo().0[axis].clone();
                return vec![(cells.clone(), Source { part: sender[axis], first: cells.start, step: 1 }, false)];
            }
            let segments = self.segments(axis, receiver[axis]).into_iter();
            let sourced = segments.filter_map(|segment| Some((segment.cells, segment.source.ok()?, segment.is_halo)));
            sourced.filter(|(_, source, _)| source.part == sender[axis]).collect()
        });
        let wanted = 1..=if self.corners { 3 } else { 1 };
        let pieces =
            product(choices).into_iter().filter(|piece| wanted.contains(&piece.iter().filter(|axis| axis.2).count()));
        pieces
            .map(|piece| {
                let cells = Cuboid(from_fn(|axis| piece[axis].0.clone()));
                let mut from = from_layout.origin.at(from_fn(|axis| piece[axis].1.first));
                from.strides = from_fn(|axis| from.strides[axis] * piece[axis].1.step);
                BoxCopy { from, to: to_layout.place(&cells), shape: cells.shape() }
            })
            .collect()
    }

    /// Whether a piece is one run of memory at both ends, but for the padding of its rows.
    fn is_direct(&self, piece: &BoxCopy) -> bool {
        let last_split = (0..3).rfind(|&axis| self.decomposition.is_split(axis)).unwrap_or(0);
        !self.is_flat
            && piece.shape[..last_split].iter().all(|&length| length == 1)
            && piece.from.strides[last_split] > 0
            && piece.shape.iter().product::<usize>() >= DIRECT
    }

    /// Both ends cut the same pieces into the same messages: the direct ones, then one for all the rest.
    fn messages(&self, peer: Rank, pieces: Vec<BoxCopy>, sending: bool, staging: &mut usize) -> Vec<Message> {
        let (mut messages, mut copies, start) = (Vec::new(), Vec::new(), *staging);
        for piece in pieces {
            if self.is_direct(&piece) {
                let elements = if sending { piece.from } else { piece.to }.span(piece.shape);
                messages.push(Message { peer, number: messages.len(), elements, copies: Vec::new() });
            } else {
                let packed = Strided::packed(*staging, piece.shape);
                copies.push(if sending { BoxCopy { to: packed, ..piece } } else { BoxCopy { from: packed, ..piece } });
                *staging += piece.shape.iter().product::<usize>();
            }
        }
        if !copies.is_empty() {
            messages.push(Message { peer, number: messages.len(), elements: start..*staging, copies });
        }
        messages
    }
}

impl Segment {
    /// Adds the cell, if it and its source continue this segment.
    fn extend(&mut self, cell: isize, next: Result<Source, Side>) -> bool {
        let length = self.cells.len() as isize;
        let continues = self.is_halo
            && self.cells.end == cell
            && match (&mut self.source, next) {
                (Err(side), Err(next)) => *side == next,
                (Ok(source), Ok(next)) if source.part == next.part => {
                    if length == 1 && next.first == source.first - 1 {
                        source.step = -1;
                    }
                    next.first == source.first + length * source.step
                }
                _ => false,
            };
        self.cells.end += isize::from(continues);
        continues
    }
}

fn product<T: Clone>([first, second, third]: [Vec<T>; 3]) -> Vec<[T; 3]> {
    let indices = ndarray::indices((first.len(), second.len(), third.len())).into_iter();
    indices.map(|(a, b, c)| [first[a].clone(), second[b].clone(), third[c].clone()]).collect()
}

/// The two ends of a row lie in the same or neighbouring cache lines. Two copies one cell wide become one that is two
/// wide, which passes over the field once.
fn pair_columns(copies: Vec<BoxCopy>) -> Vec<BoxCopy> {
    let pair = |low: Strided, high: Strided| {
        let strides = [low.strides[0], low.strides[1], high.first as isize - low.first as isize];
        (low.strides[..2] == high.strides[..2]).then_some(Strided { strides, ..low })
    };
    if let [low, high] = copies[..]
        && low.shape == high.shape
        && low.shape[2] == 1
        && let (Some(from), Some(to)) = (pair(low.from, high.from), pair(low.to, high.to))
    {
        return vec![BoxCopy { from, to, shape: [low.shape[0], low.shape[1], 2] }];
    }
    copies
}

#[cfg(test)]
mod tests;
