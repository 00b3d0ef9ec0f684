//! Saves particles to `.npy` and VTK files. The rows of a file are sorted by id, so it does not depend on the ranks,
//! and the files of several columns or times match row by row.

use std::panic::Location;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;

use itertools::Itertools;

use super::columns::{AnyColumn, ColumnInfo, ColumnKind, ErasedColumn, SealedColumn};
use super::distribution::find_cuts;
use super::handle::Particles;
use crate::actors::device::{Rows, Slots, View};
use crate::actors::geometry::CurveKey;
use crate::actors::io::{
    ParallelFile, VTK_END, VtkArray, VtkTarget, cannot, dtype_name, npy_header, numbers_in, points_header,
    write_together,
};
use crate::actors::kernel::Type;
use crate::base::{Result, Site, error};
use crate::remote::Bulk;

/// One rank's run of the rows of a file.
struct SortedRows {
    /// The numbers of the rows before this rank's, and of all.
    before: u64,
    total: u64,
    count: usize,
    /// The bytes of each column.
    columns: Vec<Vec<u8>>,
}

/// Returns the type of a column's numbers, and the lengths of the arrays that hold them.
fn form_of(about: &ColumnInfo) -> Result<(Type, Vec<usize>)> {
    let form = numbers_in(about.type_name).filter(|_| about.kind != ColumnKind::Serde);
    let refusal =
        || error!(Invalid, "{} cannot be saved, since it is no plain column of numbers or their arrays", about.label);
    form.map(|(kind, size, lengths)| (Type { kind, size }, lengths)).ok_or_else(refusal)
}

fn key_of(id: u64) -> CurveKey {
    [id >> 1, id << 63, 0, 0, 0]
}

fn packed(values: &[u8], size: usize, rows: &Rows) -> Vec<u8> {
    let mut bytes = vec![0; rows.len() * size];
    rows.pack(values, size, &mut bytes, Slots::packed(size));
    bytes
}

impl<const D: usize> Particles<D> {
    /// Writes a column of numbers, or of arrays of them, to an `.npy` file with a row for each particle, sorted by id.
    /// Every rank calls this, as for [`Field::save`](crate::Field::save).
    #[track_caller]
    pub fn save_npy(&self, column: &impl AnyColumn, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            let path = path.as_ref();
            let column = column.stored();
            let about = column.about();
            let action = format!("saves {}", about.label);
            let rows = self.sorted_rows((&action, site), Ok(vec![column.clone()])).await;
            let write = async |file: &mut ParallelFile, rows: SortedRows| {
                let (of, lengths) = form_of(about)?;
                let header = npy_header(&dtype_name(of.kind, of.size), &[vec![rows.total as usize], lengths].concat());
                file.write_framing(self.world(), 0, &header.map_err(|cause| cannot("write", path, cause))?)?;
                file.write_at(rows.before * about.size as u64, &rows.columns[0])
            };
            write_together(self.world(), (action, site), path, rows, write).await
        }
    }

    /// Writes the positions, the ids and chosen columns to one `.vtp` file, for ParaView, or to the next frame of a
    /// `.pvd` [time series](ParticlesVtk::time). Every rank awaits it, as for [`Field::save`](crate::Field::save).
    ///
    /// ```
    /// use ranktor::prelude::*;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("dust.pvd");
    /// ranktor::run(async move |world| {
    ///     let mut dust = Particles::builder("dust", [0.0..1.0, 0.0..1.0]).build(&world)?;
    ///     let velocity = dust.column::<[f32; 2]>("velocity")?;
    ///     dust.push([0.5, 0.5])?;
    ///     dust.save_vtk(&path).column(&velocity).time(0.0).await?;
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn save_vtk(&self, path: impl AsRef<Path>) -> ParticlesVtk<'_, D> {
        let target = VtkTarget { path: path.as_ref().into(), extension: "vtp", time: None, site: Location::caller() };
        ParticlesVtk { particles: self, target, columns: vec![self.positions.stored(), self.ids.stored()] }
    }

    /// Copies the owned rows of a column to the host.
    async fn bytes_of(&self, column: Rc<dyn ErasedColumn>, site: Site) -> Result<Vec<u8>> {
        let column = self.shared.read()?.check_own(column)?;
        form_of(column.about())?;
        let lock = column.on_device(site)?;
        let cells = lock.buffer.with_length(self.len()).host_cells(1, false, None).await?;
        Ok(View::<u8, 1>::new(cells).as_row().to_vec())
    }

    /// Sorts the rows of these columns by id over all ranks, each of which gets an even share.
    async fn sorted_rows(
        &self,
        (action, site): (&str, Site),
        columns: Result<Vec<Rc<dyn ErasedColumn>>>,
    ) -> Result<SortedRows> {
        let world = self.world();
        let own = async {
            self.shared.cancel_guard.check()?;
            let mut own = Vec::new();
            for column in columns? {
                own.push((column.about().size, self.bytes_of(column, site).await?));
            }
            Ok((self.ids.owned_at(site)?.to_vec(), own))
        };
        let own: Result<(Vec<u64>, Vec<_>)> = own.await;
        let keys = own.as_ref().map(|(ids, _)| ids.iter().map(|&id| (key_of(id), 1.0)).collect()).map_err(Clone::clone);
        let starts = find_cuts(world, (action, site), keys).await?;
        let (ids, own) = own?;
        let owner = |row: &u32| starts.partition_point(|&start| start <= key_of(ids[*row as usize]));
        let outgoing = (0..ids.len() as u32).into_group_map_by(owner).into_iter().map(|(rank, rows)| {
            let ids = Bulk::from(Vec::from_iter(rows.iter().map(|&row| ids[row as usize])));
            let rows = Rows::listing(rows);
            (rank, (ids, Vec::from_iter(own.iter().map(|(size, bytes)| Bulk::from(packed(bytes, *size, &rows))))))
        });
        let incoming = world.reserve_call(action.into(), site).exchange(Ok(outgoing)).await?;
        let ids = Vec::from_iter(incoming.iter().flat_map(|(_, (ids, _))| ids.iter().copied()));
        let order = Rows::listing((0..ids.len() as u32).sorted_by_key(|&row| ids[row as usize]));
        let columns = own.iter().enumerate().map(|(number, &(size, _))| {
            let parts = Vec::from_iter(incoming.iter().map(|(_, (_, columns))| &columns[number][..]));
            packed(&parts.concat(), size, &order)
        });
        let count = ids.len() as u64;
        let before = world.scan(count, |a, b| a + b).await? - count;
        let total = world.reserve_call(action.into(), site).merge(Ok(count), |a, b| a + b).await?;
        Ok(SortedRows { before, total, count: ids.len(), columns: columns.collect() })
    }
}

/// A file that has not been written, from [`Particles::save_vtk`]. Each particle becomes a vertex, and the columns
/// become point data.
#[must_use = "nothing is written until this is awaited"]
pub struct ParticlesVtk<'a, const D: usize> {
    particles: &'a Particles<D>,
    target: VtkTarget,
    /// The positions, the ids, and then the chosen columns.
    columns: Vec<Rc<dyn ErasedColumn>>,
}

impl<const D: usize> ParticlesVtk<'_, D> {
    /// Adds a column of numbers, or of arrays of them, under its own name.
    pub fn column(mut self, column: &impl AnyColumn) -> Self {
        self.columns.push(column.stored());
        self
    }

    /// Sets the time of the particles. If the path ends in `.pvd`, they become a frame of that time series, as
    /// [fields](crate::Vtk::time) do.
    pub fn time(mut self, time: f64) -> Self {
        self.target.time = Some(time);
        self
    }

    /// ParaView takes points, and draws arrows, only with three components.
    fn arrays(&self) -> Result<Vec<VtkArray>> {
        let array = |(number, column): (usize, &Rc<dyn ErasedColumn>)| {
            let (of, lengths) = form_of(column.about())?;
            let components = if number == 0 || D == 2 && lengths == [2] { 3 } else { lengths.iter().product() };
            Ok(VtkArray { name: column.about().name.clone(), of, components })
        };
        self.columns.iter().enumerate().map(array).collect()
    }

    async fn save(self) -> Result<()> {
        let Self { particles, target, columns } = &self;
        let world = particles.world();
        let names = Vec::from_iter(columns.iter().map(|column| &column.about().name));
        let action = format!("saves {names:?} of {}", particles.label());
        let arrays = self.arrays().and_then(|arrays| target.check(&arrays[1..]).map(|()| arrays));
        let checked = arrays.as_ref().map(|_| columns.clone()).map_err(Clone::clone);
        let rows = particles.sorted_rows((&action, target.site), checked).await?;
        let arrays = arrays?;
        let write = async |file: &mut ParallelFile, rows: SortedRows| {
            let mut framing = points_header(rows.total, target.time, &arrays[1..]).into_bytes();
            let mut end = 0;
            let mut write_array = |size: usize, bytes: &[u8]| {
                framing.extend((rows.total * size as u64).to_ne_bytes());
                file.write_framing(
                    world,
                    std::mem::replace(&mut end, rows.total * size as u64),
                    &std::mem::take(&mut framing),
                )?;
                file.write_at(rows.before * size as u64, bytes)
            };
            for ((array, column), bytes) in arrays.iter().zip(columns).zip(&rows.columns) {
                let size = array.of.size * array.components;
                let mut padded = vec![0; rows.count * size];
                Rows::Run(0..rows.count).pack(bytes, column.about().size, &mut padded, Slots::packed(size));
                write_array(size, &padded)?;
            }
            for first in [rows.before, rows.before + 1] {
                write_array(8, bytemuck::cast_slice(&Vec::from_iter(first..first + rows.count as u64)))?;
            }
            file.write_framing(world, end, VTK_END.as_bytes())
        };
        let save = async |path: &Path, rows| write_together(world, (action, target.site), path, rows, write).await;
        target.save(world, Ok(rows), save).await
    }
}

impl<'a, const D: usize> IntoFuture for ParticlesVtk<'a, D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.save())
    }
}
