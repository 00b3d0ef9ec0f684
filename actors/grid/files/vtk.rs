//! Saves fields for ParaView.

use std::panic::Location;
use std::path::{Path, PathBuf};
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
use crate::actors::io::{
    ParallelFile, TimeSeries, VTK_END, VtkArray, cannot, frame_path, vtk_header, write_array, write_together,
};
use crate::actors::kernel::{Number, Type};
use crate::base::{Rank, Result, Site, ensure, error};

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
        let grid = self.clone();
        let path = path.as_ref().into();
        let site = Location::caller();
        Vtk {
            grid,
            path,
            origin: [0.0; D],
            spacing: [1.0; D],
            arrays: vec![],
            writers: vec![],
            mismatched: None,
            time: None,
            site,
        }
    }
}

/// A file that has not been written, from [`Grid::save_vtk`]. Axis 0 becomes x, and the fields become cell data. A
/// staggered field is averaged to the cells' centres.
#[must_use = "nothing is written until this is awaited"]
pub struct Vtk<const D: usize> {
    grid: Grid<D>,
    path: PathBuf,
    origin: [f64; D],
    spacing: [f64; D],
    arrays: Vec<VtkArray>,
    /// For each array, a future that acquires the cells of its fields, and returns the function that encodes a run.
    writers: Vec<LocalBoxFuture<'static, Result<RunWriter>>>,
    /// The label of the first field that belongs to another grid, which is an error.
    mismatched: Option<String>,
    time: Option<f64>,
    site: Site,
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
    pub fn time(self, time: f64) -> Self {
        Self { time: Some(time), ..self }
    }

    fn has_extension(&self, wanted: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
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

    fn check(&self) -> Result<(), String> {
        let Self { origin, spacing, .. } = self;
        let names = || self.arrays.iter().map(|array| &array.name);
        let is_unfit =
            |name: &&String| name.is_empty() || name.chars().any(|c| c.is_control() || "\u{fffe}\u{ffff}".contains(c));
        if !self.has_extension("vti") && !self.has_extension("pvd") {
            Err("its name must end in .vti, or in .pvd for a time series, by which ParaView knows the format".into())
        } else if self.time.map_or(self.has_extension("pvd"), |time| !time.is_finite()) {
            Err("it needs a finite time; set one with `.time(t)`".into())
        } else if self.has_extension("pvd")
            && self.path.file_name().and_then(|name| name.to_str()).is_none_or(|name| is_unfit(&&name.into()))
        {
            Err("its name has characters that XML cannot hold".into())
        } else if self.arrays.is_empty() {
            Err("no field was named; add one with `.field(&u)`".into())
        } else if let Some(label) = &self.mismatched {
            Err(format!("it is for {}, and cannot take {label}", self.grid.0.label))
        } else if let Some(name) = names().find(is_unfit) {
            Err(format!("the name {name:?} is empty or has characters that XML cannot hold"))
        } else if let Some(name) = names().find(|&name| names().filter(|&other| other == name).count() > 1) {
            Err(format!("two arrays have the name {name:?}"))
        } else if origin.iter().chain(spacing).any(|x| !x.is_finite()) || spacing.iter().any(|&x| x <= 0.0) {
            Err(format!("the origin {origin:?} must be finite, and the spacing {spacing:?} finite and above 0"))
        } else if self.grid.size().iter().any(|&length| length >= i32::MAX as usize) {
            Err(format!("VTK takes fewer than {} cells along an axis", i32::MAX))
        } else {
            Ok(())
        }
    }

    async fn save(mut self) -> Result<()> {
        let checked = self.check().map_err(|cause| error!(Invalid, "{}", cannot("write", &self.path, cause)));
        let writers = std::mem::take(&mut self.writers);
        let writers = async { checked.map(|()| in_turn(writers))?.await }.await;
        let Some(time) = self.time.filter(|_| self.has_extension("pvd")) else { return self.save_file(writers).await };
        let world = self.grid.0.world.clone();
        let site = self.site;
        let action = format!("adds the time {time:?} to {:?}", self.path);
        world.agree(action.clone(), site, writers.as_ref().map(drop).map_err(Clone::clone)).await?;
        let series = (world.rank() == 0).then(|| TimeSeries::resume(&self.path, time)).transpose();
        let number = series.as_ref().map(|series| series.as_ref().map_or(0, TimeSeries::next_frame));
        let number = world.agree(action.clone(), site, number.map_err(Clone::clone)).await?;
        Self { path: frame_path(&self.path, number), ..self }.save_file(writers).await?;
        world.agree(action, site, series?.map_or(Ok(()), |series| series.append(time))).await
    }

    async fn save_file(self, writers: Result<Vec<RunWriter>>) -> Result<()> {
        let Self { ref arrays, origin, spacing, time, site, .. } = self;
        let mut framing = vtk_header(self.grid.size(), [origin, spacing], time, arrays).into_bytes();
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
        write_together(&grid.world, action, &self.path, writers, write).await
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
