//! Copies values between boxes and a tile of lines.

use std::array::from_fn;

use itertools::Itertools;
use ndarray::{ArrayBase, ArrayView3, ArrayViewMut3, Axis, Ix2, Ix3, RawData, Slice};

use super::lines::VECTOR_BYTES;
use crate::actors::device::prefetch;
use crate::actors::geometry::CellBox;
use crate::actors::kernel::Float;

/// This many rows that cross the lines are copied together, since their vectors fill a cache line of the tile.
const BLOCK: usize = 4;
/// Such rows are short and far apart, so they are prefetched this many blocks ahead.
const AHEAD: usize = 2;

const COMPLEX: &str = "the values are complex after the last axis";
const CONSECUTIVE: &str = "the cells of a row are consecutive";

/// A box of values, with an array for the real parts and perhaps one for the imaginary parts.
pub(super) struct Piece<A> {
    pub cells: CellBox,
    pub components: Vec<A>,
}

pub(super) type Source<'a, T> = Piece<ArrayView3<'a, T>>;
pub(super) type Target<'a, T> = Piece<ArrayViewMut3<'a, T>>;

/// One tile in a buffer.
pub(super) struct TileLayout {
    pub cells: CellBox,
    pub axis: usize,
    /// The axis along which the tile has one cell.
    pub flat: usize,
    pub components: usize,
    /// The numbers of a group, without and with its padding.
    pub length: usize,
    pub pitch: usize,
}

pub(super) const fn lanes<T>() -> usize {
    VECTOR_BYTES / size_of::<T>()
}

#[inline(always)]
fn times<T: Float>(one: T, other: T) -> T {
    T::of_f64(one.convert::<f64>() * other.convert::<f64>())
}

impl TileLayout {
    /// Returns the cells that a piece has of the tile, and where in a group the first one's element starts.
    #[inline(always)]
    fn overlap<T>(&self, piece: &CellBox) -> Option<(CellBox, usize)> {
        let shared = self.cells.intersection(piece);
        let first = (shared.0[self.axis].start - self.cells.0[self.axis].start) as usize;
        (!shared.is_empty()).then(|| (shared.counted_from(piece.start()), first * self.components * lanes::<T>()))
    }

    fn cut<S: RawData>(&self, mut array: ArrayBase<S, Ix3>, cells: &CellBox) -> ArrayBase<S, Ix2> {
        array.slice_each_axis_inplace(|axis| Slice::from(cells.0[axis.axis.0].clone()));
        array.index_axis_move(Axis(self.flat), 0)
    }

    pub fn gather<T: Float>(&self, source: &Source<T>, tile: &mut [T]) {
        let Some((cells, first)) = self.overlap::<T>(&source.cells) else { return };
        let arrays = source.components.iter().map(|array| self.cut(array.view(), &cells));
        let arrays = arrays.map(|array| array.into_outer_iter().map(|row| row.to_slice().expect(CONSECUTIVE)));
        let tile = &mut tile[first..];
        if self.axis != 2 {
            let (re, im) = arrays.collect_tuple().expect(COMPLEX);
            let rows = re.interleave(im).collect_vec();
            let (blocks, rest) = rows.as_chunks::<BLOCK>();
            for (number, block) in blocks.iter().enumerate() {
                gather_across(
                    block,
                    blocks.get(number + AHEAD).unwrap_or(block),
                    &mut tile[number * BLOCK * lanes::<T>()..],
                    self.pitch,
                );
            }
            for (number, row) in (blocks.len() * BLOCK..).zip(rest) {
                gather_across(&[row], &[row], &mut tile[number * lanes::<T>()..], self.pitch);
            }
            return;
        }
        let rows = arrays.flatten().collect_vec();
        let element = self.components * lanes::<T>();
        match (rows.len() == element, element) {
            (true, 2) => gather_along::<T, 2>(&rows, tile),
            (true, 4) => gather_along::<T, 4>(&rows, tile),
            (true, _) => gather_along::<T, 8>(&rows, tile),
            (false, _) => {
                // A real field has zeros for its imaginary parts.
                let [_, lines, length] = cells.shape();
                tile[..length * element].fill(T::ZERO);
                for (number, row) in rows.iter().enumerate() {
                    let slots = tile[number / lines * lanes::<T>() + number % lines..].iter_mut().step_by(element);
                    slots.zip(*row).for_each(|(slot, &value)| *slot = value);
                }
            }
        }
    }

    pub fn scatter<T: Float>(&self, tile: &[T], target: &mut Target<T>, factor: T) {
        let Some((cells, first)) = self.overlap::<T>(&target.cells) else { return };
        let arrays = target.components.iter_mut().map(|array| self.cut(array.view_mut(), &cells));
        let arrays = arrays.map(|array| array.into_outer_iter_mut().map(|row| row.into_slice().expect(CONSECUTIVE)));
        let tile = &tile[first..];
        if self.axis != 2 {
            let (re, im) = arrays.collect_tuple().expect(COMPLEX);
            let mut rows = re.interleave(im).collect_vec();
            let (blocks, rest) = rows.as_chunks_mut::<BLOCK>();
            for number in 0..blocks.len() {
                let later = blocks[(number + AHEAD).min(blocks.len() - 1)].each_ref().map(|row| row.as_ptr());
                scatter_across(&tile[number * BLOCK * lanes::<T>()..], self.pitch, &mut blocks[number], later, factor);
            }
            for (number, row) in (blocks.len() * BLOCK..).zip(rest) {
                let own = [row.as_ptr()];
                scatter_across(&tile[number * lanes::<T>()..], self.pitch, std::array::from_mut(row), own, factor);
            }
            return;
        }
        let mut rows = arrays.flatten().collect_vec();
        let element = self.components * lanes::<T>();
        match (rows.len() == element, element) {
            (true, 2) => scatter_along::<T, 2>(tile, &mut rows, factor),
            (true, 4) => scatter_along::<T, 4>(tile, &mut rows, factor),
            (true, _) => scatter_along::<T, 8>(tile, &mut rows, factor),
            (false, _) => {
                let lines = cells.shape()[1];
                for (number, row) in rows.iter_mut().enumerate() {
                    let slots = tile[number / lines * lanes::<T>() + number % lines..].iter().step_by(element);
                    row.iter_mut().zip(slots).for_each(|(cell, &value)| *cell = times(value, factor));
                }
            }
        }
    }
}

/// Interleaves `N` rows, which are lines of one group.
fn gather_along<T: Float, const N: usize>(rows: &[&[T]], tile: &mut [T]) {
    let length = rows[0].len();
    let rows: [&[T]; N] = from_fn(|number| &rows[number][..length]);
    let elements = &mut tile.as_chunks_mut::<N>().0[..length];
    for index in 0..length {
        elements[index] = from_fn(|number| rows[number][index]);
    }
}

fn scatter_along<T: Float, const N: usize>(tile: &[T], rows: &mut [&mut [T]], factor: T) {
    let length = rows[0].len();
    let rows =
        <&mut [_; N]>::try_from(rows).expect("the caller has counted them").each_mut().map(|row| &mut row[..length]);
    let elements = &tile.as_chunks::<N>().0[..length];
    for index in 0..length {
        for number in 0..N {
            rows[number][index] = times(elements[index][number], factor);
        }
    }
}

/// Copies a vector of each row to each group, and prefetches the `later` rows.
fn gather_across<T: Float, const N: usize>(rows: &[&[T]; N], later: &[&[T]; N], tile: &mut [T], pitch: usize) {
    let lanes = const { lanes::<T>() };
    let length = rows[0].len();
    let rows = rows.map(|row| &row[..length]);
    let mut place = 0;
    let mut column = 0;
    while column + lanes <= length {
        prefetch(later[column / lanes % N].as_ptr().wrapping_add(column).cast());
        for (vector, row) in tile[place..place + N * lanes].chunks_exact_mut(lanes).zip(&rows) {
            vector.copy_from_slice(&row[column..column + lanes]);
        }
        place += pitch;
        column += lanes;
    }
    for (number, row) in rows.iter().enumerate().filter(|_| column < length) {
        tile[place + number * lanes..][..length - column].copy_from_slice(&row[column..]);
    }
}

fn scatter_across<T: Float, const N: usize>(
    tile: &[T],
    pitch: usize,
    rows: &mut [&mut [T]; N],
    later: [*const T; N],
    factor: T,
) {
    let lanes = const { lanes::<T>() };
    let length = rows[0].len();
    let mut rows = rows.each_mut().map(|row| &mut row[..length]);
    let scale = |cells: &mut [T], values: &[T]| {
        cells.iter_mut().zip(values).for_each(|(cell, &value)| *cell = times(value, factor))
    };
    let mut place = 0;
    let mut column = 0;
    while column + lanes <= length {
        prefetch(later[column / lanes % N].wrapping_add(column).cast());
        for (vector, row) in tile[place..place + N * lanes].chunks_exact(lanes).zip(&mut rows) {
            scale(&mut row[column..column + lanes], vector);
        }
        place += pitch;
        column += lanes;
    }
    for (number, row) in rows.iter_mut().enumerate().filter(|_| column < length) {
        scale(&mut row[column..], &tile[place + number * lanes..]);
    }
}

/// Returns the arrays of a box of values that are stored without gaps, one component after the other.
pub(super) fn packed<T>(cells: CellBox, values: &[T]) -> Source<'_, T> {
    let arrays =
        values.chunks(cells.count()).map(|values| ArrayView3::from_shape(cells.shape(), values).expect("it fits"));
    Piece { components: arrays.collect(), cells }
}

/// Like [`packed`], for writing.
pub(super) fn packed_mut<T>(cells: CellBox, values: &mut [T]) -> Target<'_, T> {
    let arrays = values
        .chunks_mut(cells.count())
        .map(|values| ArrayViewMut3::from_shape(cells.shape(), values).expect("it fits"));
    Piece { components: arrays.collect(), cells }
}
