//! Plans a halo exchange.
//!
//! Every halo cell has the value of one owned cell somewhere, or a fixed value. Along each axis the halo divides into
//! *segments* that have one source each, and a *piece* is the product of three segments. So one round of messages
//! serves corners, mirrors and halos wider than a neighbour's block alike.
//!
//! A cell beyond a user edge belongs to the block next to it, and other blocks' halos copy it from there.
//!
//! Unless the plan is flat, the halo of an axis that is not split is first filled by local copies, called *wraps*, and
//! the pieces then include that halo. The faces of a slab are therefore contiguous on both the sender and the receiver,
//! and go from field to field without packing.

use std::array::from_fn;
use std::collections::BTreeSet;
use std::ops::Range;

use super::pieces::{BoxPlan, Piece, product};
use crate::actors::geometry::{
    BoxCopy, CellBox, Coordinates, Decomposition, Direction, Directions, FieldLayout, Strided, Widths,
};
use crate::actors::grid::edge::{AxisBoundary, BoundaryKind, Side};
use crate::base::Rank;

/// A contiguous piece of at least this many elements is worth a message of its own.
const DIRECT: usize = 256;

/// Consecutive cells of a receiver along one axis.
#[derive(Clone, Debug)]
struct Segment {
    cells: Range<isize>,
    source: Result<Source, Side>,
    /// -1 in the halo below, 0 among the owned cells and 1 in the halo above.
    side: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Source {
    part: usize,
    /// The source of the segment's first cell, counted from the start of that part.
    first: isize,
    /// 1, or -1 in a mirror.
    step: isize,
}

/// A field's geometry, which is the same on all ranks.
pub(crate) struct HaloGeometry<'a> {
    pub decomposition: &'a Decomposition,
    pub halo: Widths,
    pub ends: [AxisBoundary; 3],
    pub directions: Directions,
    /// In a *flat* plan no copy depends on another, every message is packed, and only the requested cells are written.
    /// So a GPU can make many copies in one launch, and can pack before the cells far from the neighbours are computed.
    /// Only a flat plan handles user edges.
    pub is_flat: bool,
}

impl HaloGeometry<'_> {
    /// Whether the halo along this axis is filled by pieces rather than by wraps.
    fn is_split(&self, axis: usize) -> bool {
        self.is_flat || self.decomposition.is_split(axis)
    }

    pub fn plan(&self, rank: Rank) -> BoxPlan {
        let mut plan = BoxPlan::default();
        let Some(own) = self.decomposition.coordinates(rank) else { return plan };
        let projected = |direction: Direction| from_fn(|axis| direction[axis] * isize::from(self.is_split(axis)));
        let wanted = self.directions.iter().map(projected).collect();
        let wraps = self.wraps(own);
        plan.row_wraps = wraps[0].len();
        plan.wraps = wraps.concat();
        plan.own_pieces = self.pieces(own, own, wanted);
        plan.fills = if self.is_flat { self.flat_fills(own) } else { self.fills(own) };
        // With the wider side's width on both sides, being neighbours is symmetric. So `near` covers the ranks to send
        // to as well as those to receive from.
        let widest = Self { halo: self.halo.map(|[below, above]| [below.max(above); 2]), ..*self };
        let near: [BTreeSet<usize>; 3] = from_fn(|axis| {
            widest.segments(axis, own[axis]).iter().filter_map(|segment| Some(segment.source.ok()?.part)).collect()
        });
        for other in product(near.map(Vec::from_iter)).into_iter().filter(|&other| other != own) {
            plan.sends.insert(self.decomposition.rank(other), self.pieces(own, other, wanted));
            plan.receives.insert(self.decomposition.rank(other), self.pieces(other, own, wanted));
        }
        plan
    }

    /// Plans to set the whole halo to zero, except for the cells beyond user edges.
    pub fn clearing(&self, rank: Rank) -> BoxPlan {
        let Some(own) = self.decomposition.coordinates(rank) else { return BoxPlan::default() };
        let layout = self.layout(own);
        let zero = Strided { first: 6, strides: [0; 3] };
        let halo = self.boxes(own).into_iter().filter(|of| direction_of(of) != [0; 3] && !self.is_user_edge(of));
        let fill = |cells: CellBox| BoxCopy { from: zero, to: layout.place(&cells), shape: cells.shape() };
        BoxPlan { fills: halo.map(|segments| fill(cells_of(&segments))).collect(), ..BoxPlan::default() }
    }

    /// Returns the halo cells beyond user edges, as disjoint boxes.
    pub fn user_cells(&self, rank: Rank) -> Vec<CellBox> {
        let Some(own) = self.decomposition.coordinates(rank) else { return Vec::new() };
        self.user_boxes(own).iter().map(cells_of).collect()
    }

    /// Returns the boxes of [`Self::user_cells`] that belong to this block. An exchange reads them, and never writes
    /// them.
    pub fn own_user_cells(&self, rank: Rank) -> Vec<CellBox> {
        let Some(own) = self.decomposition.coordinates(rank) else { return Vec::new() };
        let is_own = |segments: &&[Segment; 3]| {
            (0..3).all(|axis| {
                let source = self.users_source(axis, own[axis], &segments[axis]);
                source.part == own[axis] && source.first == segments[axis].cells.start
            })
        };
        self.user_boxes(own).iter().filter(is_own).map(cells_of).collect()
    }

    /// Returns the cells that a boundary condition of this axis may compute: the block and the requested parts of its
    /// halo, except beyond a user edge, and beyond a fixed edge of a later axis.
    pub(super) fn computed_boxes(&self, own: Coordinates, axis: usize) -> Vec<CellBox> {
        let is_computed = |segments: &&[Segment; 3]| {
            let direction = direction_of(segments);
            let is_given = self.is_user_edge(segments) || segments[axis..].iter().any(|it| it.source.is_err());
            !is_given && (direction == [0; 3] || self.directions.contains(direction))
        };
        self.boxes(own).iter().filter(is_computed).map(cells_of).collect()
    }

    /// Returns those of a block's [boxes](Self::boxes) that lie beyond a user edge.
    fn user_boxes(&self, own: Coordinates) -> Vec<[Segment; 3]> {
        let has_user_edge = self.ends.iter().any(|ends| ends.has(BoundaryKind::User));
        let boxes = if has_user_edge { self.boxes(own) } else { Vec::new() };
        boxes.into_iter().filter(|segments| self.is_user_edge(segments)).collect()
    }

    fn is_user_edge(&self, segments: &[Segment; 3]) -> bool {
        (0..3).any(|axis| segments[axis].source.is_err_and(|side| self.ends[axis].is(BoundaryKind::User, side)))
    }

    /// Returns the source of a segment of user cells. Beyond the end of an axis that is not periodic, the source is the
    /// halo of the part at that end.
    fn users_source(&self, axis: usize, part: usize, segment: &Segment) -> Source {
        let start = |part| self.decomposition.range(axis, part).start as isize;
        let position = start(part) + segment.cells.start;
        let size = self.decomposition.size()[axis] as isize;
        if let (AxisBoundary::Periodic, Ok(source)) = (self.ends[axis], segment.source) {
            return source;
        }
        let part = self.decomposition.owner(axis, position.clamp(0, size - 1) as usize);
        Source { part, first: position - start(part), step: 1 }
    }

    fn layout(&self, at: Coordinates) -> FieldLayout {
        FieldLayout::of_block(self.decomposition, at, self.halo)
    }

    /// Returns the segments of one part: its owned cells, the halo below, and the halo above.
    fn segments(&self, axis: usize, part: usize) -> Vec<Segment> {
        let range = self.decomposition.range(axis, part);
        let [below, above] = self.halo[axis].map(|width| width as isize);
        let length = range.len() as isize;
        let size = self.decomposition.size()[axis];
        let mut segments = vec![Segment { cells: 0..length, source: Ok(Source { part, first: 0, step: 1 }), side: 0 }];
        for cell in (-below..0).chain(length..length + above) {
            let source = self.ends[axis].resolve(range.start as isize + cell, size).map(|global| {
                let part = self.decomposition.owner(axis, global);
                Source { part, first: (global - self.decomposition.range(axis, part).start) as isize, step: 1 }
            });
            if !segments.last_mut().is_some_and(|last| last.extend(cell, source)) {
                segments.push(Segment { cells: cell..cell + 1, source, side: cell.signum() });
            }
        }
        segments
    }

    /// Divides a block and its halo into boxes that have one source each.
    fn boxes(&self, own: Coordinates) -> Vec<[Segment; 3]> {
        product(from_fn(|axis| self.segments(axis, own[axis])))
    }

    /// Whether any requested direction points to this side of an axis.
    fn is_wanted(&self, axis: usize, side: isize) -> bool {
        side != 0 && self.directions.iter().any(|direction| direction[axis] == side)
    }

    fn wanted_segments(&self, axis: usize, part: usize) -> impl Iterator<Item = Segment> {
        self.segments(axis, part).into_iter().filter(move |segment| self.is_wanted(axis, segment.side))
    }

    /// Returns a block with the wanted sides of its halo. Only a direct message touches the other sides, which a
    /// field that streams in place lacks.
    fn wanted_cells(&self, layout: &FieldLayout) -> CellBox {
        let width = |axis: usize, side: usize| self.halo[axis][side] * usize::from(self.is_wanted(axis, [-1, 1][side]));
        layout.owned().grown(from_fn(|axis| from_fn(|side| width(axis, side))))
    }

    /// Returns the copies that fill the halos of the axes that are not split, last axis first. Each copy includes the
    /// halos that earlier ones have filled.
    fn wraps(&self, own: Coordinates) -> [Vec<BoxCopy>; 3] {
        let layout = self.layout(own);
        let mut done = layout.owned();
        let mut copies = <[_; 3]>::default();
        for axis in (0..3).rev().filter(|&axis| !self.is_split(axis)) {
            let mut along_axis = Vec::new();
            for segment in self.wanted_segments(axis, own[axis]) {
                let Ok(source) = segment.source else { continue };
                let cells = done.with(axis, segment.cells);
                let mut from = layout.place(&done.with(axis, source.first..source.first));
                from.strides[axis] *= source.step;
                along_axis.push(BoxCopy { from, to: layout.place(&cells), shape: cells.shape() });
            }
            copies[2 - axis] = pair_columns(along_axis);
            done.0[axis] = self.wanted_cells(&layout).0[axis].clone();
        }
        copies
    }

    /// Returns the copies of fixed values. Where fixed edges meet, the later axis wins because its copy runs later.
    fn fills(&self, own: Coordinates) -> Vec<BoxCopy> {
        let layout = self.layout(own);
        let along = |axis: usize| {
            let fills = self.wanted_segments(axis, own[axis]).filter_map(|segment| {
                Some(fill(axis, segment.source.err()?, &layout, &self.wanted_cells(&layout).with(axis, segment.cells)))
            });
            pair_columns(fills.collect())
        };
        (0..3).flat_map(along).collect()
    }

    fn flat_fills(&self, own: Coordinates) -> Vec<BoxCopy> {
        let layout = self.layout(own);
        let boxes = self.boxes(own).into_iter().filter(|segments| self.directions.contains(direction_of(segments)));
        let of_last_edge = |segments: [Segment; 3]| {
            let (axis, side) = (0..3).rev().find_map(|axis| Some((axis, segments[axis].source.err()?)))?;
            Some(fill(axis, side, &layout, &cells_of(&segments)))
        };
        boxes.filter(|segments| !self.is_user_edge(segments)).filter_map(of_last_edge).collect()
    }

    /// Returns the pieces that one block's halo gets from another block. Along an axis that is not split, the
    /// directions in `wanted` are all zero.
    fn pieces(&self, sender: Coordinates, receiver: Coordinates, wanted: Directions) -> Vec<Piece> {
        let from_layout = self.layout(sender);
        let to_layout = self.layout(receiver);
        let is_wanted = |segments: &[Segment; 3]| wanted.contains(direction_of(segments));
        let choices = from_fn(|axis| {
            if !self.is_split(axis) {
                let cells = self.wanted_cells(&to_layout).0[axis].clone();
                let source = Ok(Source { part: sender[axis], first: cells.start, step: 1 });
                return vec![Segment { cells, source, side: 0 }];
            }
            let segments = self.segments(axis, receiver[axis]).into_iter();
            segments.filter(|segment| segment.source.is_ok_and(|source| source.part == sender[axis])).collect()
        });
        let piece = |cells: CellBox, sources: [Source; 3], is_user_edge| {
            let mut from = from_layout.origin.at(sources.map(|source| source.first));
            from.strides = from_fn(|axis| from.strides[axis] * sources[axis].step);
            let copy = BoxCopy { from, to: to_layout.place(&cells), shape: cells.shape() };
            let source = CellBox(from_fn(|axis| {
                let Source { first, step, .. } = sources[axis];
                let length = copy.shape[axis] as isize;
                if step > 0 { first..first + length } else { first + 1 - length..first + 1 }
            }));
            Piece { copy, source, is_direct: self.is_direct(&copy), is_user_edge, layer: 0 }
        };
        let of_owned_cells = product(choices).into_iter().filter(is_wanted).map(|segments| {
            piece(cells_of(&segments), segments.map(|segment| segment.source.expect("it was chosen so")), false)
        });
        let of_users_cells = self.user_boxes(receiver).into_iter().filter(is_wanted).filter_map(|segments| {
            let sources = from_fn(|axis| self.users_source(axis, receiver[axis], &segments[axis]));
            let cells = cells_of(&segments);
            let is_in_place = sender == receiver && sources.map(|source| source.first) == cells.start();
            (sources.map(|source| source.part) == sender && !is_in_place).then(|| piece(cells, sources, true))
        });
        of_owned_cells.chain(of_users_cells).collect()
    }

    /// Whether a piece is large enough for its own message, and contiguous on both ranks apart from padding and
    /// unwanted halo cells.
    fn is_direct(&self, piece: &BoxCopy) -> bool {
        let last_split = (0..3).rfind(|&axis| self.decomposition.is_split(axis)).unwrap_or(0);
        !self.is_flat
            && piece.shape[..last_split].iter().all(|&length| length == 1)
            && piece.from.strides[last_split] > 0
            && piece.shape.iter().product::<usize>() >= DIRECT
    }
}

impl Segment {
    /// Appends the cell if both it and its source continue this segment, and returns whether they do.
    fn extend(&mut self, cell: isize, next: Result<Source, Side>) -> bool {
        let length = self.cells.len() as isize;
        let continues = self.side != 0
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

fn cells_of(segments: &[Segment; 3]) -> CellBox {
    CellBox(segments.each_ref().map(|segment| segment.cells.clone()))
}

fn direction_of(segments: &[Segment; 3]) -> Direction {
    segments.each_ref().map(|segment| segment.side)
}

fn fill(axis: usize, side: Side, layout: &FieldLayout, cells: &CellBox) -> BoxCopy {
    let from = Strided { first: 2 * axis + side as usize, strides: [0; 3] };
    BoxCopy { from, to: layout.place(cells), shape: cells.shape() }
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
