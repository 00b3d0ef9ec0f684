//! Saves fields for ParaView.

use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use ndarray::s;

use super::rows::{AxisOrder, FileRun, array_range, runs};
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::Grid;
use crate::actors::io::{ParallelFile, VTK_END, VtkArray, cannot, vtk_header, write_array, write_together};
use crate::actors::kernel::{Number, Type};
use crate::base::{Result, Site, error};

type RunWriter = Box<dyn Fn(FileRun) -> Vec<u8>>;

impl<const D: usize> Grid<D> {
    /// Writes fields of this grid to one `.vti` file, for ParaView. Every rank awaits it, as for [`Field::save`].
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
        Vtk { grid, path, origin: [0.0; D], spacing: [1.0; D], arrays: vec![], writers: vec![], mismatched: None, site }
    }
}

/// A file that has not been written, from [`Grid::save_vtk`]. Axis 0 becomes x, and the fields become cell data.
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

    fn with<T: Number>(mut self, name: &str, fields: Vec<Field<T, D>>, components: usize) -> Self {
        let mismatched = fields.iter().find(|field| !Rc::ptr_eq(&field.state.grid, &self.grid.0));
        self.mismatched = self.mismatched.or(mismatched.map(|field| field.state.label().into()));
        let writer = async move {
            let mut blocks = Vec::new();
            for field in fields {
                blocks.push(field.cells_to_read().await?);
            }
            Ok(Box::new(move |run: FileRun| {
                let mut numbers = vec![T::zeroed(); run.cells.len() * components];
                for (component, block) in blocks.iter().enumerate() {
                    let block = block.view().permuted_axes(AxisOrder::column_major(D).0);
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
        if self.path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("vti")) {
            Err("its name must end in .vti, by which ParaView knows the format".into())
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

    async fn save(self) -> Result<()> {
        let checked = self.check().map_err(|cause| error!(Invalid, "{}", cannot("write", &self.path, cause)));
        let Self { ref arrays, origin, spacing, site, .. } = self;
        let mut framing = vtk_header(self.grid.size(), origin, spacing, arrays).into_bytes();
        let grid = &self.grid.0;
        let names = Vec::from_iter(arrays.iter().map(|array| (&array.name, array.components, array.of.size)));
        let action = (format!("saves {names:?} of {} at {origin:?}, spaced {spacing:?}", grid.label), site);
        let writers = async {
            checked?;
            let mut writers = Vec::new();
            for (array, writer) in arrays.iter().zip(self.writers) {
                writers.push((array.of.size * array.components, writer.await?));
            }
            Ok(writers)
        };
        let write = async |file: &mut ParallelFile, writers: Vec<(usize, RunWriter)>| {
            let order = AxisOrder::column_major(D);
            let mut end = 0;
            for (size, writer) in writers {
                let array = array_range(grid, order, size);
                framing.extend(array.bytes.to_ne_bytes());
                let started = file.write_framing(&grid.world, end, &std::mem::take(&mut framing));
                let runs = runs(grid, order).map(|run| (run.position * size as u64, writer(run).into()));
                write_array(&grid.world, site, array, started.map(|()| (&mut *file, runs))).await?;
                end = array.bytes;
            }
            file.write_framing(&grid.world, end, VTK_END.as_bytes())
        };
        write_together(&grid.world, action, &self.path, writers.await, write).await
    }
}

impl<const D: usize> IntoFuture for Vtk<D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.save())
    }
}
