//! Transforms the lines along one axis. Each tile of lines is gathered from some boxes of values, transformed in the
//! cache, and scattered to other boxes. So a pass also does the packing and unpacking of a transpose.

use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::lines::LineTransform;
use super::tile::{Source, Target, TileLayout, lanes};
use crate::actors::geometry::CellBox;
use crate::actors::kernel::Float;
use crate::rank::RankState;

/// A tile has about this many bytes, unless one group is larger.
const TILE_BYTES: usize = 256 << 10;
/// A pass yields to the rank's actors after about this many values.
const VALUES_BETWEEN_YIELDS: usize = 1 << 17;
/// This many bytes follow each group, so that the same element of several groups falls into different cache sets.
const PADDING: usize = 64;

/// The memory of the passes.
#[derive_where::derive_where(Default)]
pub(super) struct Tiles<T> {
    tile: Vec<T>,
    since_yield: usize,
}

/// The lines of a pass, before or after their transform.
#[derive(Clone)]
pub(super) struct LineShape {
    pub range: Range<isize>,
    pub components: usize,
}

pub(super) struct Pass<'a, T> {
    pub axis: usize,
    pub lines: [LineShape; 2],
    /// `None` only moves the values.
    pub transform: Option<&'a mut dyn LineTransform<T>>,
    /// Multiplies the results.
    pub factor: f64,
}

impl<T: Float> Pass<'_, T> {
    /// Transforms the lines that cross this box.
    pub async fn run(
        &mut self,
        rank_state: &RankState,
        tiles: &mut Tiles<T>,
        cells: &CellBox,
        sources: &[Source<'_, T>],
        targets: &mut [Target<'_, T>],
    ) {
        if cells.is_empty() {
            return;
        }
        let axis = self.axis;
        let across = if axis == 2 { 1 } else { 2 };
        let flat = 3 - axis - across;
        let lengths = self.lines.each_ref().map(|lines| lines.range.len() * lines.components * lanes::<T>());
        let pitches = lengths.map(|length| length + PADDING / size_of::<T>());
        let longest = pitches[0].max(pitches[1]);
        // A line along the last axis is contiguous, and gains nothing from its neighbours.
        let groups = if axis == 2 { 1 } else { (TILE_BYTES / size_of::<T>() / lengths[0]).max(1) };
        let Tiles { tile, since_yield } = tiles;
        tile.resize(tile.len().max((groups + 1) * longest), T::ZERO);

        // No piece begins or ends within the width of a tile.
        let boxes = sources.iter().map(|piece| &piece.cells).chain(targets.iter().map(|piece| &piece.cells));
        let Range { start, end } = cells.0[across];
        let bounds = boxes.flat_map(|it| [it.0[across].start, it.0[across].end]).map(|bound| bound.clamp(start, end));
        let width = groups * lanes::<T>();
        let strips = bounds.sorted().dedup().tuple_windows().flat_map(|(start, end)| {
            (start..end).step_by(width).map(move |first| first..end.min(first + width as isize))
        });
        let strips = strips.collect_vec();
        for (index, strip) in iproduct!(cells.0[flat].clone(), &strips) {
            let [from, to] = [0, 1].map(|side| TileLayout {
                cells: cells
                    .with(flat, index..index + 1)
                    .with(across, strip.clone())
                    .with(axis, self.lines[side].range.clone()),
                axis,
                flat,
                components: self.lines[side].components,
                length: lengths[side],
                pitch: longest,
            });
            // Each group's result takes the place of the group before it.
            sources.iter().for_each(|source| from.gather(source, &mut tile[longest..]));
            let mut results = longest;
            if let Some(transform) = &mut self.transform {
                results = 0;
                for group in 0..strip.len().div_ceil(lanes::<T>()) {
                    let (result, lines) = tile[group * longest..].split_at_mut(longest);
                    transform.run(&mut lines[..from.length], &mut result[..to.length]);
                }
            }
            targets.iter_mut().for_each(|target| to.scatter(&tile[results..], target, T::of_f64(self.factor)));
            *since_yield += from.cells.count();
            if *since_yield >= VALUES_BETWEEN_YIELDS {
                *since_yield = 0;
                rank_state.yield_now().await;
            }
        }
    }
}
