//! Particle-mesh coupling for closures on the host, with linear (cloud-in-cell) weights.

use std::array::from_fn;
use std::panic::Location;

use ndarray::{Axis, Dim, Dimension, Slice};

use super::handle::Particles;
use super::space::Blocks;
use crate::actors::geometry::Bounds;
use crate::actors::grid::Field;
use crate::actors::kernel::Float;
use crate::base::{Result, ensure};

/// Maps a position to the surrounding points of a field, among a rank's cells and their halo.
struct Interpolator<const D: usize> {
    bounds: Bounds<D>,
    cells: [f64; D],
    scale: [f64; D],
    /// The position of the first point, in cells from the low corner of the box.
    first: [f64; D],
    shape: [usize; D],
    /// The positions of the mirror boundaries along each axis, in point coordinates. They are listed only for a deposit
    /// to points that are not cell-centred: the images of such points are not the halo's points, so accumulation cannot
    /// fold them back.
    mirrors: [[Option<f64>; 2]; D],
    /// Along each axis, the first and the last point that belong to the grid's cells.
    inside: [[f64; 2]; D],
}

impl<const D: usize> Interpolator<D>
where
    Dim<[usize; D]>: Dimension,
{
    #[inline]
    fn place(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|axis| {
            let [low, high] = self.bounds[axis];
            let x = position[axis];
            let cell = (x - low) * self.scale[axis];
            // Rounding must not move a position inside the box past the last face.
            let at = (if cell > self.cells[axis] && x < high { self.cells[axis] } else { cell }) - self.first[axis];
            match self.mirrors[axis] {
                [Some(mirror), _] if at < mirror => 2.0 * mirror - at,
                [_, Some(mirror)] if at > mirror => 2.0 * mirror - at,
                _ => at,
            }
        })
    }

    fn has(&self, position: [f64; D]) -> bool {
        let is_within = |(at, points): (&f64, usize)| points > 1 && (0.0..=(points - 1) as f64).contains(at);
        self.place(position).iter().zip(self.shape).all(is_within)
    }

    /// Returns the weights of the point `below` and the next one along an axis. Near a mirror they include the weights
    /// of the particle's image.
    #[inline]
    fn weights(&self, axis: usize, at: f64, below: usize) -> [f64; 2] {
        let mut weights = [1.0 - (at - below as f64), at - below as f64];
        if self.mirrors[axis] == [None; 2] {
            return weights;
        }
        let [low, high] = self.mirrors[axis];
        let [first, last] = self.inside[axis];
        for (weight, point) in weights.iter_mut().zip([below as f64, below as f64 + 1.0]) {
            let of_image = |mirror: f64| (1.0 - (2.0 * mirror - at - point).abs()).max(0.0);
            let is_beyond = low.is_some() && point < first || high.is_some() && point > last;
            *weight = if is_beyond { 0.0 } else { *weight + low.map_or(0.0, of_image) + high.map_or(0.0, of_image) };
        }
        weights
    }

    /// Returns the points around a position, each with its weight.
    #[inline]
    fn points(&self, position: [f64; D]) -> impl Iterator<Item = (Dim<[usize; D]>, f64)> {
        let place = self.place(position);
        let below: [usize; D] = from_fn(|axis| (place[axis] as usize).min(self.shape[axis] - 2));
        let weights: [_; D] = from_fn(|axis| self.weights(axis, place[axis], below[axis]));
        (0..1 << D).map(move |corner| {
            let mut index = Dim::<[usize; D]>::zeros(D);
            let mut weight = 1.0;
            for axis in 0..D {
                let step = corner >> axis & 1;
                index[axis] = below[axis] + step;
                weight *= weights[axis][step];
            }
            (index, weight)
        })
    }
}

/// These methods need particles on a [grid](crate::ParticlesBuilder::grid), and a field of that grid with a halo of 1
/// or more.
///
/// `within` says where in its cell a field's value lies, along each axis: 0 at the lower face, and 0.5 at the centre.
/// For a staggered field, pass [`Field::within`].
/// The `Dimension` bound holds for every `D` that a grid can have.
impl<const D: usize> Particles<D>
where
    Dim<[usize; D]>: Dimension,
{
    /// Adds each row's `amount` to the cells around its particle, and [accumulates](Field::accumulate) the field. A
    /// particle near a mirror also adds its image's share, so uniformly spread particles yield a uniform density.
    #[track_caller]
    pub fn deposit<T: Float>(
        &self,
        field: &Field<T, D>,
        within: [f64; D],
        mut amount: impl FnMut(usize) -> T,
    ) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let accumulate = field.accumulate();
        async move {
            let frame = self.frame(field, within, field.mirrors())?;
            let mut cells = field.write_all().await?;
            for (axis, [below, above]) in field.halo().into_iter().enumerate().filter(|_| !frame.shape.contains(&0)) {
                for layer in [0..below, frame.shape[axis] - above..frame.shape[axis]] {
                    cells.slice_axis_mut(Axis(axis), Slice::from(layer)).fill(T::ZERO);
                }
            }
            for (row, &position) in self.positions.owned_at(site)?.iter().enumerate() {
                self.world().poll_at(row);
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

    /// [Exchanges](Field::exchange) the field's halo, and calls `each` with every row and the field's value at that
    /// particle.
    #[track_caller]
    pub fn gather<T: Float>(
        &self,
        field: &Field<T, D>,
        within: [f64; D],
        mut each: impl FnMut(usize, T),
    ) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let exchange = field.exchange();
        async move {
            exchange.await?;
            let cells = field.read().await?;
            let frame = self.frame(field, within, [[false; 2]; D])?;
            for (row, &position) in self.positions.owned_at(site)?.iter().enumerate() {
                self.world().poll_at(row);
                let terms = frame.points(position).map(|(index, weight)| weight * cells[index].convert::<f64>());
                each(row, T::of_f64(terms.sum()));
            }
            Ok(())
        }
    }

    fn frame<T: Float>(
        &self,
        field: &Field<T, D>,
        within: [f64; D],
        mirrors: [[bool; 2]; D],
    ) -> Result<Interpolator<D>> {
        let grid = field.grid();
        let set = self.shared.read()?;
        let bounds = set.space.borrow().bounds;
        let halo = field.halo();
        let blocks = Blocks::of_cells(grid.size(), grid.cuts());
        let block = field.block();
        set.check_on_grid(&field.state)?;
        let is_in_cell = within.iter().all(|part| (0.0..=1.0).contains(part));
        ensure!(is_in_cell, Invalid, "{field:?}: {within:?} is not within a cell, which runs from 0 to 1");
        let own = field.within();
        let agrees = (0..D).all(|axis| own[axis] != 0.0 || within[axis] == 0.0);
        ensure!(agrees, Invalid, "{field:?} is staggered, so its values lie at {own:?} and not {within:?}");
        let has_cells = !block[0].is_empty();
        let first: [f64; D] = from_fn(|axis| block[axis].start as f64 - halo[axis][0] as f64 + within[axis]);
        let cells = blocks.cells().map(|cells| cells as f64);
        let lowest: [f64; D] = from_fn(|axis| halo[axis][0] as f64 - block[axis].start as f64);
        let ends = |axis: usize| [-first[axis], cells[axis] - first[axis]];
        let frame = Interpolator {
            bounds,
            cells,
            scale: blocks.scale(&bounds),
            first,
            mirrors: from_fn(|axis| {
                [0, 1].map(|side| (mirrors[axis][side] && within[axis] != 0.5).then(|| ends(axis)[side]))
            }),
            inside: from_fn(|axis| [lowest[axis], lowest[axis] + (field.size()[axis] - 1) as f64]),
            shape: from_fn(|axis| if has_cells { halo[axis][0] + block[axis].len() + halo[axis][1] } else { 0 }),
        };
        let fault = "which is beyond its rank's cells; call `migrate` first, or give the field a wider halo";
        set.check_positions(|position| frame.has(position), fault).map(|()| frame)
    }
}
