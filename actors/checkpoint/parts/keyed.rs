//! Values under ids are two arrays, with the ranks' rows one after another.

use std::marker::PhantomData;

use bytemuck::bytes_of;

use super::{Part, Pending, Place, files_of, key};
use crate::actors::checkpoint::array::{ArrayReader, ArrayWriter, Form, check_form};
use crate::actors::checkpoint::manifest::{Contents, File, Key};
use crate::actors::device::Element;
use crate::actors::particles::PlaceMut;
use crate::error::{Result, error};
use crate::{Halo, RowDataMut, View, ViewMut};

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
        match (self.ids.len(), self.values.place_mut().to_read().len()) {
            (ids, rows) if ids > rows => Err(error!(Invalid, "{} has {ids} ids, and only {rows} rows", self.key())),
            _ => Ok(()),
        }
    }

    /// The number of rows, and the files of the ids and the values with their forms.
    fn files<'c>(&self, place: Place<'_>, contents: &'c Contents) -> Result<(usize, [(&'c File, Form); 2])> {
        let [Some(ids), Some(values)] = ["id", "value"].map(|column| files_of(contents, column).next()) else {
            return Err(place.incomplete(&self.key()));
        };
        let rows = ids.shape.iter().flatten().next().map_or(0, |&rows| rows as usize);
        Ok((rows, [(ids, Form::of::<u64>(&[rows])), (values, Form::of::<T>(&[rows]))]))
    }

    /// This rank's share of the saved ids, and their values.
    fn read_share(&mut self, place: Place<'_>, contents: &Contents) -> Result<(Vec<u64>, Vec<T>)> {
        let (rows, [(id_file, id_form), (file, form)]) =
            self.check_length().and_then(|()| self.files(place, contents))?;
        let share = place.share(rows);
        let (mut ids, mut values) = (vec![0; share.len()], vec![T::zeroed(); share.len()]);
        ArrayReader::open(place.checkpoint, id_file, &id_form)?
            .read_at(8 * share.start as u64, bytemuck::cast_slice_mut(&mut ids))?;
        let (position, bytes) = ((size_of::<T>() * share.start) as u64, bytemuck::cast_slice_mut(&mut values));
        ArrayReader::open(place.checkpoint, file, &form)?.read_at(position, bytes).map(|()| (ids, values))
    }
}

impl<T: Element, V: RowDataMut<T>> Part for Keyed<'_, T, V> {
    fn key(&self) -> Key {
        key("keyed", &self.name)
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let ((counts, first), mut view) = (place.count(self.ids.len()).await?, None::<View<T, 1>>);
            self.check_length()?;
            let values = match self.values.place_mut() {
                PlaceMut::Host(values) => values,
                PlaceMut::Device(buffer) => view.insert(View::new(buffer.show(false, None).await?)).as_row(),
            };
            let (rows, values) = ([counts.iter().sum()], &values[..self.ids.len()]);
            let write = |number, column, form, size: usize, bytes: &[u8]| {
                let path = place.path(Some(number), &[&self.name, column], "npy");
                let mut writer = ArrayWriter::open(path, form, place.world.rank() == 0)?;
                writer.write_at((first * size) as u64, bytes).and_then(|()| writer.finish(Some(column)))
            };
            let ids = write(0, "id", Form::of::<u64>(&rows), 8, bytemuck::cast_slice(self.ids))?;
            Ok(Contents::of([
                ids,
                write(1, "value", Form::of::<T>(&rows), size_of::<T>(), bytemuck::cast_slice(values))?,
            ]))
        })
    }

    fn check(&self, place: Place<'_>, contents: &Contents) -> Result<()> {
        let (_, files) = self.files(place, contents)?;
        files.iter().try_for_each(|(file, form)| check_form(place.checkpoint, file, form, &self.key()))
    }

    fn restore<'a>(&'a mut self, place: Place<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            let share = self.read_share(place, contents);
            place
                .world
                .agree("reads keyed values".into(), place.site, share.as_ref().map(drop).map_err(Clone::clone))
                .await?;
            let (ids, mut values) = share?;
            // Each saved row is looked up too, which shows whether its id has another value elsewhere.
            let wanted = [&ids, self.ids].concat();
            let lookup = Halo::lookup(place.world, place.site, self.key().to_string(), [&ids, &wanted]).await?;
            values.resize(ids.len() + wanted.len(), T::zeroed());
            lookup.update(&mut values).await?;
            let differs = |&row: &usize| bytes_of(&values[row]) != bytes_of(&values[ids.len() + row]);
            let checked = (0..ids.len()).find(differs).map_or(Ok(()), |row| {
                Err(error!(Invalid, "id {} was saved with two values; ids have to be global", ids[row]))
            });
            place.world.agree("compares keyed values".into(), place.site, checked).await?;
            let (found, mut view) = (&values[2 * ids.len()..], None::<ViewMut<T, 1>>);
            let rows = match self.values.place_mut() {
                PlaceMut::Host(rows) => rows,
                PlaceMut::Device(buffer) => view.insert(ViewMut::new(buffer.show(true, None).await?)).as_row_mut(),
            };
            rows[..found.len()].copy_from_slice(found);
            Ok(())
        })
    }
}
