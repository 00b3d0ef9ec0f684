//! Between particles and the fields of their grid, with linear weights.

use std::array::from_fn;
use std::panic::Location;

use ndarray::{Axis, Dim, Dimension, Slice};

use super::Particles;
use super::space::{Blocks, Bounds, Split};
use crate::Field;
use crate::actors::device::Float;
use crate::error::{Result, error};

/// Finds the points of a field round a position, among a rank's cells and their halo.
struct Frame<const D: usize> {
    bounds: Bounds<D>,
    cells: [f64; D],
    scale: [f64; D],
    /// Where the first point is, in cells from the low corner of the box.
    first: [f64; D],
    shape: [usize; D],
}

impl<const D: usize> Frame<D>
where
    Dim<[usize; D]>: Dimension,
{
    #[inline]
    fn place(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|axis| {
            let ([low, high], x) = (self.bounds[axis], position[axis]);
            let cell = (x - low) * self.scale[axis];
            // Rounding must not take what is inside past the last face.
            (if cell > self.cells[axis] && x < high { self.cells[axis] } else { cell }) - self.first[axis]
        })
    }

    fn has(&self, position: [f64; D]) -> bool {
        self.place(position)
            .iter()
            .zip(self.shape)
            .all(|(at, points)| points > 1 && (0.0..=(points - 1) as f64).contains(at))
    }

    /// Each with its weight.
    #[inline]
    fn points(&self, position: [f64; D]) -> impl Iterator<Item = (Dim<[usize; D]>, f64)> {
        let place = self.place(position);
        let below: [usize; D] = from_fn(|axis| (place[axis] as usize).min(self.shape[axis] - 2));
        (0..1 << D).map(move |corner| {
            let (mut index, mut weight) = (Dim::<[usize; D]>::zeros(D), 1.0);
            for axis in 0..D {
                let (step, beyond) = (corner >> axis & 1, place[axis] - below[axis] as f64);
                index[axis] = below[axis] + step;
                weight *= if step == 1 { beyond } else { 1.0 - beyond };
            }
            (index, weight)
        })
    }
}

/// For particles on a [grid](crate::ParticlesBuilder::grid), and fields of it with a halo of 1 or more.
///
/// `within` says where in its cell a field's value lies, along each axis: 0 at the lower face, and 0.5 at the centre.
/// The bound holds for every `D` that a grid can have.
impl<const D: usize> Particles<D>
where
    Dim<[usize; D]>: Dimension,
{
    /// Adds each row's `amount` to the cells round its particle, and [accumulates](Field::accumulate) the field.
    #[track_caller]
    pub fn deposit<T: Float>(
        &self,
        field: &Field<T, D>,
        within: [f64; D],
        mut amount: impl FnMut(usize) -> T,
    ) -> impl Future<Output = Result<()>> {
        let (site, accumulate) = (Location::caller(), field.accumulate());
        async move {
            let (frame, mut cells) = (self.frame(field, within)?, field.write_all().await?);
            for (axis, [below, above]) in field.halo().into_iter().enumerate().filter(|_| !frame.shape.contains(&0)) {
                for rim in [0..below, frame.shape[axis] - above..frame.shape[axis]] {
                    cells.slice_axis_mut(Axis(axis), Slice::from(rim)).fill(T::ZERO);
                }
            }
            for (row, &position) in self.positions.owned_at(site)?.iter().enumerate() {
                self.courier.world.poll_at(row);
                let amount: f64 = amount(row).convert();
                for (index, weight) in frame.points(position) {
                    let cell = &mut cells[index];
                    *cell = T::of_f64(cell.convert::<f64>() + weight * amount);
                }
            }
            drop(cells);
            accumulate.await
        }
    }

    /// [Exchanges](Field::exchange) the field, and gives `each` every row with the field's value at its particle.
    #[track_caller]
    pub fn gather<T: Float>(
        &self,
        field: &Field<T, D>,
        within: [f64; D],
        mut each: impl FnMut(usize, T),
    ) -> impl Future<Output = Result<()>> {
        let (site, exchange) = (Location::caller(), field.exchange());
        async move {
            exchange.await?;
            let (cells, frame) = (field.read().await?, self.frame(field, within)?);
            for (row, &position) in self.positions.owned_at(site)?.iter().enumerate() {
                self.courier.world.poll_at(row);
                let terms = frame.points(position).map(|(index, weight)| weight * cells[index].convert::<f64>());
                each(row, T::of_f64(terms.sum()));
            }
            Ok(())
        }
    }

    fn frame<T: Float>(&self, field: &Field<T, D>, within: [f64; D]) -> Result<Frame<D>> {
        let (grid, label, halo) = (field.grid(), &self.courier.label, field.halo());
        let (blocks, block) = (Blocks::of_cells(grid.size(), grid.cuts()), grid.block());
        let is_alike = matches!(&self.space.split, Split::Blocks(own) if *own == blocks);
        if !(self.is_on_grid && grid.is_of(&self.courier.world) && is_alike) {
            return Err(error!(Invalid, "{label} are not on the grid of {field:?}; build them with `grid`"));
        }
        if !within.iter().all(|part| (0.0..=1.0).contains(part)) {
            return Err(error!(Invalid, "{field:?}: {within:?} is not within a cell, which runs from 0 to 1"));
        }
        let has_cells = !block[0].is_empty();
        let frame = Frame {
            bounds: self.space.bounds,
            cells: blocks.cells().map(|cells| cells as f64),
            scale: blocks.scale(&self.space.bounds),
            first: from_fn(|axis| block[axis].start as f64 - halo[axis][0] as f64 + within[axis]),
            shape: from_fn(|axis| if has_cells { halo[axis][0] + block[axis].len() + halo[axis][1] } else { 0 }),
        };
        let fault = "which is beyond its rank's cells; call `migrate` first, or give the field a wider halo";
        self.check_positions(|position| frame.has(position), fault).map(|()| frame)
    }
}
