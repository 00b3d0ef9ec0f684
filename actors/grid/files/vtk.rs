//! Fields as VTK image data, for ParaView: an XML header, and then the raw bytes of each array after their number.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;

use ndarray::s;

use super::cannot;
use super::rows::{AxisOrder, FileRun, write_runs};
use super::together::write_together;
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::Grid;
use crate::actors::kernel::{Number, Type};
use crate::base::{Result, Site, error};

const END: &str = "\n  </AppendedData>\n</VTKFile>\n";

type Later<T> = Pin<Box<dyn Future<Output = Result<T>>>>;
type RunWriter = Box<dyn Fn(FileRun, &mut BufWriter<&File>) -> io::Result<()>>;

struct DataArray {
    name: String,
    of: Type,
    components: usize,
    /// Takes the views.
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
        let (grid, path, site) = (self.clone(), path.as_ref().into(), Location::caller());
        Vtk { grid, path, origin: [0.0; D], spacing: [1.0; D], arrays: Vec::new(), stranger: None, site }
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
    /// A field of another grid.
    stranger: Option<String>,
    site: Site,
}

impl<const D: usize> Vtk<D> {
    /// Adds a field, under its own name.
    pub fn field<T: Number>(self, field: &Field<T, D>) -> Self {
        self.with(&field.state.name, vec![field.clone()], 1)
    }

    /// Adds a vector, from its component along each axis.
    pub fn vector<T: Number>(self, name: &str, components: [&Field<T, D>; D]) -> Self {
        // ParaView draws arrows and streamlines only for three.
        self.with(name, components.map(Field::clone).into(), 3)
    }

    /// Where the low corner of the first cell lies; at 0 by default.
    pub fn origin(self, origin: [f64; D]) -> Self {
        Self { origin, ..self }
    }

    /// The edges of a cell; 1 by default.
    pub fn spacing(self, spacing: [f64; D]) -> Self {
        Self { spacing, ..self }
    }

    fn with<T: Number>(mut self, name: &str, fields: Vec<Field<T, D>>, components: usize) -> Self {
        let stranger = fields.iter().find(|field| !Rc::ptr_eq(&field.state.grid, &self.grid.0));
        self.stranger = self.stranger.or(stranger.map(|field| field.state.label().into()));
        let writer = async move {
            let mut blocks = Vec::new();
            for field in fields {
                blocks.push(field.cells_to_read().await?);
            }
            Ok(Box::new(move |run: FileRun, writer: &mut BufWriter<&File>| {
                let mut numbers = vec![T::zeroed(); run.cells.len() * components];
                for (component, block) in blocks.iter().enumerate() {
                    let block = block.view().permuted_axes(AxisOrder::column_major(D).0);
                    let places = numbers.iter_mut().skip(component).step_by(components);
                    places
                        .zip(block.slice(s![run.plane, run.row, run.cells.clone()]))
                        .for_each(|(to, from)| *to = *from);
                }
                writer.write_all(bytemuck::cast_slice(&numbers))
            }) as RunWriter)
        };
        self.arrays.push(DataArray { name: name.into(), of: Type::of::<T>(), components, writer: Box::pin(writer) });
        self
    }

    fn check(&self) -> Result<(), String> {
        let names = || self.arrays.iter().map(|array| &array.name);
        let is_unfit =
            |name: &&String| name.is_empty() || name.chars().any(|c| c.is_control() || "\u{fffe}\u{ffff}".contains(c));
        if self.path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("vti")) {
            Err("its name must end in .vti, by which ParaView knows the format".into())
        } else if self.arrays.is_empty() {
            Err("no field was named; add one with `.field(&u)`".into())
        } else if let Some(label) = &self.stranger {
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

    /// With the place of each array after it, and that of their end.
    fn header(&self) -> (String, Vec<u64>) {
        let size = self.grid.size();
        let three = |own: &dyn Fn(usize) -> String, other: &str| {
            Vec::from_iter((0..3).map(|axis| if axis < D { own(axis) } else { other.into() })).join(" ")
        };
        let extent = three(&|axis| format!("0 {}", size[axis]), "0 0");
        let origin = three(&|axis| format!("{:?}", self.origin[axis]), "0");
        let spacing = three(&|axis| format!("{:?}", self.spacing[axis]), "1");
        let (mut arrays, mut offsets, mut offset) = (String::new(), vec![0], 0);
        for DataArray { name, of, components, .. } in &self.arrays {
            let kind = if of.kind == 'f' {
                "Float"
            } else if of.kind == 'i' {
                "Int"
            } else {
                "UInt"
            };
            let (bits, name) = (8 * of.size, quick_xml::escape::escape(name));
            arrays += &format!(
                r#"
        <DataArray type="{kind}{bits}" Name="{name}" NumberOfComponents="{components}" format="appended" offset="{offset}"/>"#
            );
            offset += 8 + size.iter().product::<usize>() as u64 * (of.size * components) as u64;
            offsets.push(offset);
        }
        let order = if cfg!(target_endian = "little") { "LittleEndian" } else { "BigEndian" };
        let header = format!(
            r#"<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="{order}" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <Piece Extent="{extent}">
      <CellData>{arrays}
      </CellData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
   _"#
        );
        (header, offsets)
    }

    async fn save(mut self) -> Result<()> {
        let checked = self.check().map_err(|cause| error!(Invalid, "{}", cannot("write", &self.path, cause)));
        let ((header, offsets), grid) = (self.header(), self.grid.0.clone());
        let names = Vec::from_iter(self.arrays.iter().map(|array| (&array.name, array.components, array.of.size)));
        let action =
            (format!("saves {names:?} of {} at {:?}, spaced {:?}", grid.label, self.origin, self.spacing), self.site);
        let writers = async {
            checked?;
            let mut writers = Vec::new();
            for DataArray { of, components, writer, .. } in self.arrays.drain(..) {
                writers.push((of.size * components, writer.await?));
            }
            Ok(writers)
        };
        let writers = writers.await;
        let write = async |file: &File, writers: Vec<(usize, RunWriter)>| {
            let start = header.len() as u64;
            for ((size, writer), bounds) in writers.into_iter().zip(offsets.windows(2)) {
                if grid.world.rank() == 0 {
                    file.write_all_at(&(bounds[1] - bounds[0] - 8).to_ne_bytes(), start + bounds[0])?;
                }
                write_runs(file, &grid, AxisOrder::column_major(D), (start + bounds[0] + 8, size), writer).await?;
            }
            let end = offsets.last().filter(|_| grid.world.rank() == 0);
            end.map_or(Ok(()), |end| file.write_all_at(END.as_bytes(), start + end))
        };
        write_together(&grid.world, action, (&self.path, header.as_bytes()), writers, write).await
    }
}

impl<const D: usize> IntoFuture for Vtk<D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.save())
    }
}
