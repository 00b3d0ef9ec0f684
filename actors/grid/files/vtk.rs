//! Saves fields for ParaView.

use std::panic::Location;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use itertools::Either;
use ndarray::{Array3, indices, s};

use super::rows::{AxisOrder, FileRun, array_range, runs};
use crate::actors::device::View;
use crate::actors::geometry::{CellBox, Parts};
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::Grid;
use crate::actors::io::{ParallelFile, VTK_END, VtkArray, VtkTarget, image_header, write_array, write_together};
use crate::actors::kernel::{Number, Type};
use crate::base::{Rank, Result, ensure};

type RunWriter = Box<dyn Fn(FileRun) -> Vec<u8>>;

impl<const D: usize> Grid<D> {
    /// Writes fields of this grid to one `.vti` file, for ParaView, or to the next frame of a `.pvd` [time
    /// series](Vtk::time). Every rank awaits it, as for [`Field::save`].
    ///
    /// ```
    /// use ranktor::prelude::*;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("flow.vti");
    /// ranktor::run(async move |world| {
    ///     let grid = Grid::builder("channel", [200, 50]).build(&world)?;
    ///     let [p, ux, uy] = ["p", "ux", "uy"].map(|name| grid.field::<f32>(name).build().unwrap());
    ///     grid.save_vtk(&path).field(&p).vector("velocity", [&ux, &uy]).spacing([0.01; 2]).await?;
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn save_vtk(&self, path: impl AsRef<Path>) -> Vtk<D> {
        Vtk {
            grid: self.clone(),
            target: VtkTarget { path: path.as_ref().into(), extension: "vti", time: None, site: Location::caller() },
            origin: [0.0; D],
            spacing: [1.0; D],
            arrays: vec![],
            writers: vec![],
            mismatched: None,
        }
    }
}

/// A file that has not been written, from [`Grid::save_vtk`]. Axis 0 becomes x, and the fields become cell data. A
/// staggered field is averaged to the cells' centres.
#[must_use = "nothing is written until this is awaited"]
pub struct Vtk<const D: usize> {
    grid: Grid<D>,
    target: VtkTarget,
    origin: [f64; D],
    spacing: [f64; D],
    arrays: Vec<VtkArray>,
    /// For each array, a future that acquires the cells of its fields, and returns the function that encodes a run.
    writers: Vec<LocalBoxFuture<'static, Result<RunWriter>>>,
    /// The label of the first field that belongs to another grid, which is an error.
    mismatched: Option<String>,
}

impl<const D: usize> Vtk<D> {
    /// Adds a field, under its own name.
    pub fn field<T: Number>(self, field: &Field<T, D>) -> Self {
        self.with(&field.state.name, vec![field.clone()], 1)
    }

    /// Adds a vector, from its component along each axis.
    pub fn vector<T: Number>(self, name: &str, components: [&Field<T, D>; D]) -> Self {
        // ParaView draws arrows and streamlines only for vectors of three components.
        self.with(name, components.map(Field::clone).into(), 3)
    }

    /// Sets the position of the first cell's low corner; 0 by default.
    pub fn origin(self, origin: [f64; D]) -> Self {
        Self { origin, ..self }
    }

    /// Sets the size of a cell along each axis; 1 by default.
    pub fn spacing(self, spacing: [f64; D]) -> Self {
        Self { spacing, ..self }
    }

    /// Sets the time of the fields. If the path ends in `.pvd`, they become a frame of that time series.
    ///
    /// The frames of `run.pvd` lie beside it, as `run-000000.vti` and so on. A frame replaces those that the series has
    /// at this time or later, so a run that restarts from a checkpoint goes on where that was taken.
    pub fn time(mut self, time: f64) -> Self {
        self.target.time = Some(time);
        self
    }

    fn with<T: Number>(mut self, name: &str, fields: Vec<Field<T, D>>, components: usize) -> Self {
        let mismatched = fields.iter().find(|field| !Rc::ptr_eq(&field.state.grid, &self.grid.0));
        self.mismatched = self.mismatched.or(mismatched.map(|field| field.state.label().into()));
        let writer = async move {
            let blocks = in_turn(fields.iter().map(at_centres)).await?;
            Ok(Box::new(move |run: FileRun| {
                let mut numbers = vec![T::zeroed(); run.cells.len() * components];
                for (component, block) in blocks.iter().enumerate() {
                    let block = block
                        .as_ref()
                        .either(|view| view.view(), |array| array.view())
                        .permuted_axes(AxisOrder::column_major(D).0);
                    let places = numbers.iter_mut().skip(component).step_by(components);
                    let cells = block.slice(s![run.plane, run.row, run.cells.clone()]);
                    places.zip(cells).for_each(|(to, from)| *to = *from);
                }
                bytemuck::cast_slice(&numbers).to_vec()
            }) as RunWriter)
        };
        self.arrays.push(VtkArray { name: name.into(), of: Type::of::<T>(), components });
        self.writers.push(Box::pin(writer));
        self
    }

    fn check(&self) -> Result<()> {
        let Self { origin, spacing, .. } = self;
        self.target.check(&self.arrays)?;
        Err(self.target.refusal(if self.arrays.is_empty() {
            "no field was named; add one with `.field(&u)`".into()
        } else if let Some(label) = &self.mismatched {
            format!("it is for {}, and cannot take {label}", self.grid.0.label)
        } else if origin.iter().chain(spacing).any(|x| !x.is_finite()) || spacing.iter().any(|&x| x <= 0.0) {
            format!("the origin {origin:?} must be finite, and the spacing {spacing:?} finite and above 0")
        } else if self.grid.size().iter().any(|&length| length >= i32::MAX as usize) {
            format!("VTK takes fewer than {} cells along an axis", i32::MAX)
        } else {
            return Ok(());
        }))
    }

    async fn save(mut self) -> Result<()> {
        let checked = self.check();
        let writers = std::mem::take(&mut self.writers);
        let writers = async { checked.map(|()| in_turn(writers))?.await }.await;
        self.target.save(&self.grid.0.world, writers, async |path, writers| self.save_file(path, writers).await).await
    }

    async fn save_file(&self, path: &Path, writers: Result<Vec<RunWriter>>) -> Result<()> {
        let Self { ref arrays, origin, spacing, target: VtkTarget { time, site, .. }, .. } = *self;
        let mut framing = image_header(self.grid.size(), [origin, spacing], time, arrays).into_bytes();
        let grid = &self.grid.0;
        let names = Vec::from_iter(arrays.iter().map(|array| (&array.name, array.components, array.of.size)));
        let action = (format!("saves {names:?} of {} at {origin:?}, spaced {spacing:?}", grid.label), site);
        let write = async |file: &mut ParallelFile, writers: Vec<RunWriter>| {
            let order = AxisOrder::column_major(D);
            let mut end = 0;
            for (array, writer) in arrays.iter().zip(writers) {
                let size = array.of.size * array.components;
                let array = array_range(&grid.decomposition, order, size);
                framing.extend(array.bytes.to_ne_bytes());
                let started = file.write_framing(&grid.world, end, &std::mem::take(&mut framing));
                let runs = runs(&grid.decomposition, Rank(grid.world.rank()), order)
                    .map(|run| (run.position * size as u64, writer(run).into()));
                write_array(&grid.world, site, array, started.map(|()| (&mut *file, runs))).await?;
                end = array.bytes;
            }
            file.write_framing(&grid.world, end, VTK_END.as_bytes())
        };
        write_together(&grid.world, action, path, writers, write).await
    }
}

/// Awaits all futures in order, also after one has failed, since other ranks may be waiting in a later one's exchange.
async fn in_turn<T>(futures: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for future in futures {
        results.push(future.await);
    }
    results.into_iter().collect()
}

/// Returns a field's values at the centres of this rank's cells.
async fn at_centres<T: Number, const D: usize>(field: &Field<T, D>) -> Result<Either<View<T, 3>, Array3<T>>> {
    let info = &field.state.description;
    if info.staggered == [false; 3] {
        return field.cells_to_read().await.map(Either::Left);
    }
    let has_high_faces = (0..3).all(|axis| !info.staggered[axis] || info.halo[axis][1] > 0);
    ensure!(has_high_faces, Invalid, "{field:?} needs a halo, to be averaged to the centres of the cells");
    field.exchange().await?;
    let shape = field.state.grid.block_shape();
    let beyond = info.staggered.map(usize::from);
    let faces = CellBox::of_shape(shape).grown(beyond.map(|above| [0, above]));
    let faces = View::<T, 3>::new(field.state.host_cells(faces, info.usage(Parts::ALL, Parts::NONE)).await?);
    let corners = Vec::from_iter(indices(beyond.map(|above| above + 1)));
    Ok(Either::Right(Array3::from_shape_fn(shape, |(x, y, z)| {
        let values = corners.iter().map(|(i, j, k)| faces[[x + i, y + j, z + k]].convert::<f64>());
        T::of_f64(values.sum::<f64>() / corners.len() as f64)
    })))
}

impl<const D: usize> IntoFuture for Vtk<D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.save())
    }
}
