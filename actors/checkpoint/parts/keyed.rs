//! Keyed values are saved as two arrays, of ids and of values, with the rows in rank order.

use std::marker::PhantomData;

use bytemuck::bytes_of;

use super::{Part, PartContext, Pending, bytes_of_rows, files_of, key};
use crate::actors::checkpoint::array::ArrayForm;
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::checkpoint::manifest::{Contents, EntryKey, File};
use crate::actors::device::{View, ViewMut};
use crate::actors::kernel::Element;
use crate::actors::particles::{Halo, RowDataMut, RowTarget};
use crate::base::{Result, ensure, error};

pub(crate) struct Keyed<'a, T, V> {
    name: String,
    ids: &'a [u64],
    values: V,
    element: PhantomData<T>,
}

impl<'a, T: Element, V: RowDataMut<T>> Keyed<'a, T, V> {
    pub fn new(name: &str, ids: &'a [u64], values: V) -> Self {
        Self { name: name.into(), ids, values, element: PhantomData }
    }

    fn check_length(&mut self) -> Result<()> {
        let rows = self.values.place_mut().to_read().len();
        ensure!(self.ids.len() <= rows, Invalid, "{} has {} ids, and only {rows} rows", self.key(), self.ids.len());
        Ok(())
    }

    async fn own_values(&mut self) -> Result<Vec<T>> {
        self.check_length()?;
        Ok(match self.values.place_mut() {
            RowTarget::Host(values) => values[..self.ids.len()].to_vec(),
            RowTarget::Device(buffer) => {
                View::<T, 1>::new(buffer.host_cells(false, None).await?).as_row()[..self.ids.len()].to_vec()
            }
        })
    }

    /// Returns the number of rows, and the files of the ids and the values.
    fn files<'c>(&self, context: PartContext<'_>, contents: &'c EntryExcerpt) -> Result<(usize, [&'c File; 2])> {
        let [Some(ids), Some(values)] = ["id", "value"].map(|column| files_of(contents, column).next()) else {
            return Err(context.incomplete(&self.key()));
        };
        Ok((ids.shape.iter().flatten().next().map_or(0, |&rows| rows), [ids, values]))
    }

    /// Reads this rank's share of the saved ids, and their values.
    fn read_shares(&mut self, context: PartContext<'_>, contents: &EntryExcerpt) -> Result<(Vec<u64>, Vec<T>)> {
        self.check_length()?;
        let (rows, [ids, values]) = self.files(context, contents)?;
        Ok((read_share(context, ids, rows)?, read_share(context, values, rows)?))
    }
}

/// Reads this rank's share of an array with this many rows.
fn read_share<T: Element>(context: PartContext<'_>, file: &File, rows: usize) -> Result<Vec<T>> {
    let share = context.share(rows);
    let mut values = vec![T::zeroed(); share.len()];
    let mut reader = ArrayForm::of::<T>(&[rows]).open(context.checkpoint, file)?;
    reader.read_at((size_of::<T>() * share.start) as u64, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
}

/// A collective lookup. Returns this rank's `own` values, followed by the values of the `wanted` ids from whichever
/// rank has them. An id with two different values is an error.
async fn look_up<T: Element>(
    context: PartContext<'_>,
    key: EntryKey,
    own: Result<(impl AsRef<[u64]>, Vec<T>)>,
    wanted: &[u64],
) -> Result<Vec<T>> {
    let PartContext { world, site, .. } = context;
    let own = own.map_err(|error| error.on_rank(world.rank_state().handle.rank.0));
    world.agree("reads keyed values".into(), site, own.as_ref().map(drop).map_err(Clone::clone)).await?;
    let (ids, mut values) = own?;
    let ids = ids.as_ref();
    // The rank's own ids are looked up too, which shows whether one has another value elsewhere.
    let all = [wanted, ids].concat();
    let lookup = Halo::lookup(world, site, key.to_string(), [ids, &all]).await?;
    values.resize(ids.len() + all.len(), T::zeroed());
    lookup.update(&mut values).await?;
    let found = values.split_off(ids.len() + wanted.len());
    let checked = (0..ids.len()).find(|&row| bytes_of(&values[row]) != bytes_of(&found[row])).map_or(Ok(()), |row| {
        Err(error!(Invalid, "{key}: id {} has two values; ids have to be global, and ghosts up to date", ids[row]))
    });
    world.agree("compares keyed values".into(), site, checked).await.map(|()| values)
}

impl<T: Element, V: RowDataMut<T>> Part for Keyed<'_, T, V> {
    fn key(&self) -> EntryKey {
        key("keyed", &self.name)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let (total, first) = context.count(self.ids.len()).await?;
            let own = self.own_values().await;
            let values = look_up(context, self.key(), own.map(|values| (self.ids, values)), &[]).await?;
            let rows = [total];
            let values = &values[..self.ids.len()];
            let write = |number, column, form, size: usize, bytes: &[u8]| {
                let mut writer = context.create_array(Some(number), &[&self.name, column], form)?;
                writer.file.write_at((first * size) as u64, bytes).and_then(|()| writer.finish(Some(column)))
            };
            let ids = write(0, "id", ArrayForm::of::<u64>(&rows), 8, bytemuck::cast_slice(self.ids))?;
            let values = write(1, "value", ArrayForm::of::<T>(&rows), size_of::<T>(), bytemuck::cast_slice(values))?;
            Ok(Contents::of([ids, values]))
        })
    }

    fn check(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Result<()> {
        let (rows, [ids, values]) = self.files(context, contents)?;
        ArrayForm::of::<u64>(&[rows]).check(context.checkpoint, ids, &self.key())?;
        ArrayForm::of::<T>(&[rows]).check(context.checkpoint, values, &self.key())
    }

    fn extents(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        let Ok((rows, [ids, values])) = self.files(context, contents) else { return Vec::new() };
        let bytes = |size| [bytes_of_rows(context.share(rows), size)];
        let ids = ArrayForm::of::<u64>(&[rows]).extents(ids, bytes(size_of::<u64>()));
        vec![ids, ArrayForm::of::<T>(&[rows]).extents(values, bytes(size_of::<T>()))]
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let share = self.read_shares(context, contents);
            let values = look_up(context, self.key(), share, self.ids).await?;
            let found = &values[values.len() - self.ids.len()..];
            let mut view = None::<ViewMut<T, 1>>;
            let rows = match self.values.place_mut() {
                RowTarget::Host(rows) => rows,
                RowTarget::Device(buffer) => {
                    view.insert(ViewMut::new(buffer.host_cells(true, None).await?)).as_row_mut()
                }
            };
            rows[..found.len()].copy_from_slice(found);
            Ok(())
        })
    }
}
