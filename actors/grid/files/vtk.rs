//! Saves fields for ParaView.

use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;

use ndarray::s;

use super::rows::{AxisOrder, FileRun, array_range, runs};
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::Grid;
use crate::actors::io::{ParallelFile, VTK_END, VtkArray, cannot, vtk_header, write_array, write_together};
use crate::actors::kernel::{Number, Type};
use crate::base::{Result, Site, error};

type Later<T> = Pin<Box<dyn Future<Output = Result<T>>>>;
type RunWriter = Box<dyn Fn(FileRun) -> Vec<u8>>;

struct DataArray {
    format: VtkArray,
    /// A future that acquires the cells of the array's fields, and returns the function that encodes a run of them.
    writer: Later<RunWriter>,
}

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
        Vtk { grid, path, origin: [0.0; D], spacing: [1.0; D], arrays: Vec::new(), mismatched: None, site }
    }
}

/// A file that has not been written, from [`Grid::save_vtk`]. Axis 0 becomes x, and the fields become cell data.
#[must_use = "nothing is written until this is awaited"]
pub struct Vtk<const D: usize> {
    grid: Grid<D>,
    path: PathBuf,
    origin: [f64; D],
    spacing: [f64; D],
    arrays: Vec<DataArray>,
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
                    places
                        .zip(block.slice(s![run.plane, run.row, run.cells.clone()]))
                        .for_each(|(to, from)| *to = *from);
                }
                bytemuck::cast_slice(&numbers).to_vec()
            }) as RunWriter)
        };
        self.arrays.push(DataArray {
            format: VtkArray { name: name.into(), of: Type::of::<T>(), components },
            writer: Box::pin(writer),
        });
        self
    }

    fn check(&self) -> Result<(), String> {
        let names = || self.arrays.iter().map(|array| &array.format.name);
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
        } else if !(self.origin.iter().chain(&self.spacing).all(|x| x.is_finite())
            && self.spacing.iter().all(|&x| x > 0.0))
        {
            Err(format!(
                "the origin {:?} must be finite, and the spacing {:?} finite and above 0",
                self.origin, self.spacing
            ))
        } else if self.grid.size().iter().any(|&length| length >= i32::MAX as usize) {
            Err(format!("VTK takes fewer than {} cells along an axis", i32::MAX))
        } else {
            Ok(())
        }
    }

    async fn save(mut self) -> Result<()> {
        let checked = self.check().map_err(|cause| error!(Invalid, "{}", cannot("write", &self.path, cause)));
        let formats = || self.arrays.iter().map(|array| &array.format);
        let (header, offsets) = vtk_header(self.grid.size(), self.origin, self.spacing, formats());
        let grid = self.grid.0.clone();
        let site = self.site;
        let names = Vec::from_iter(formats().map(|array| (&array.name, array.components, array.of.size)));
        let action =
            (format!("saves {names:?} of {} at {:?}, spaced {:?}", grid.label, self.origin, self.spacing), self.site);
        let writers = async {
            checked?;
            let mut writers = Vec::new();
            for DataArray { format: VtkArray { of, components, .. }, writer } in self.arrays.drain(..) {
                writers.push((of.size * components, writer.await?));
            }
            Ok(writers)
        };
        let writers = writers.await;
        let write = async |file: &mut ParallelFile, writers: Vec<(usize, RunWriter)>| {
            let order = AxisOrder::column_major(D);
            let is_first = grid.world.rank() == 0;
            let mut before = header.as_bytes().to_vec();
            for ((size, writer), offset) in writers.into_iter().zip(&offsets) {
                let array = array_range(&grid, order, header.len() as u64 + offset + 8, size);
                before.extend(array.bytes.to_ne_bytes());
                let started = if is_first { file.write_at(array.start - before.len() as u64, &before) } else { Ok(()) };
                before.clear();
                let runs = runs(&grid, order).map(|run| (run.position * size as u64, writer(run).into()));
                write_array(&grid.world, site, array, started.map(|()| (&mut *file, runs))).await?;
            }
            let end = offsets.last().filter(|_| is_first);
            end.map_or(Ok(()), |end| file.write_at(header.len() as u64 + end, VTK_END.as_bytes()))
        };
        write_together(&grid.world, action, &self.path, writers, write).await
    }
}

impl<const D: usize> IntoFuture for Vtk<D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.save())
    }
}
