//! Each plain or device column of particles is saved as an array, with the rows in rank order. A serde column is saved
//! as records.

use std::alloc::Layout;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Part, PartContext, Pending, bytes_of_rows, files_of, key};
use crate::actors::checkpoint::array::ArrayForm;
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::checkpoint::manifest::{Contents, EntryKey, File};
use crate::actors::checkpoint::records;
use crate::actors::device::{View, ViewMut};
use crate::actors::particles::{ColumnInfo, ColumnKind, ErasedColumn, OpenColumn, Particles};
use crate::base::{Result, ensure, error};
use crate::rank::World;

fn form(about: &ColumnInfo, rows: usize) -> ArrayForm {
    let layout = Layout::from_size_align(about.size, about.alignment).expect("they are a type's");
    ArrayForm::new(&[rows], about.type_name, layout)
}

/// Returns the files of a serde column that this rank reads.
fn records_of<'a>(contents: &'a EntryExcerpt, column: &'a str) -> impl Iterator<Item = &'a File> {
    contents.own_records.iter().filter(move |file| file.column.as_deref() == Some(column))
}

/// Returns the set's columns, except for those that have a default and that the checkpoint lacks.
fn saved_columns<const D: usize>(set: &Particles<D>, contents: &EntryExcerpt) -> Result<Vec<Rc<dyn ErasedColumn>>> {
    let mut columns = set.columns()?;
    columns.retain(|column| !column.has_default() || files_of(contents, &column.about().name).next().is_some());
    Ok(columns)
}

impl<const D: usize> Part for &mut Particles<D> {
    fn key(&self) -> EntryKey {
        key("particles", self.name())
    }

    fn is_of(&self, world: &World) -> bool {
        self.world().has_ranks_of(world)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let (total, first) = context.count(self.len()).await?;
            let mut arrays = Vec::new();
            let mut own = Vec::new();
            for (number, column) in self.columns()?.iter().enumerate() {
                let about = column.about();
                let open = column.open(context.site)?;
                let mut view = None::<View<u8, 1>>;
                let names = [self.name(), &about.name];
                let bytes = match &open {
                    OpenColumn::Device(values) => view
                        .insert(View::new(values.buffer.with_length(self.len()).host_cells(1, false, None).await?))
                        .as_row(),
                    OpenColumn::Serde(values) => {
                        let mut writer = context.create_records(Some(number), &names);
                        (0..self.len())
                            .try_for_each(|row| writer.write(first + row, &values.save(row, context.address_names)?))?;
                        own.extend(writer.finish(Some(&about.name))?);
                        continue;
                    }
                };
                let mut writer = context.create_array(Some(number), &names, form(about, total))?;
                writer.file.write_at((first * about.size) as u64, &bytes[..self.len() * about.size])?;
                arrays.push(writer.finish(Some(&about.name))?);
            }
            Ok(Contents {
                bounds: Some(self.fixed_bounds()),
                periodic: Some(self.periodic_axes()),
                counts: Some(vec![self.len()]),
                next_id: Some(self.next_id()?),
                ..Contents::of(arrays.into_iter().chain(own))
            })
        })
    }

    fn check(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Result<()> {
        let key = self.key();
        let checkpoint = context.checkpoint.display();
        let columns = saved_columns(self, contents)?;
        let total = contents.total_rows.ok_or_else(|| context.incomplete(&key))?;
        let saved = contents.bounds.as_ref().ok_or_else(|| context.incomplete(&key))?;
        if *saved != self.fixed_bounds() {
            let axis = |ends: &Option<[f64; 2]>| ends.map_or("open".into(), |[low, high]| format!("{low:?}..{high:?}"));
            let [own, saved] = [&self.fixed_bounds(), saved].map(|all| Vec::from_iter(all.iter().map(axis)).join(", "));
            return Err(error!(Mismatch, "{key} have the box [{own}], and in {checkpoint} it is [{saved}]"));
        }
        let own = self.periodic_axes();
        let saved = contents.periodic.as_ref().unwrap_or(&own);
        ensure!(own == *saved, Mismatch, "{key} are periodic along {own:?}, and in {checkpoint} along {saved:?}");
        let saved = BTreeSet::from_iter(contents.files.iter().filter_map(|file| file.column.as_ref()));
        let has_files = |about: &&ColumnInfo| about.kind != ColumnKind::Serde || total > 0;
        let own =
            BTreeSet::from_iter(columns.iter().map(|column| column.about()).filter(has_files).map(|about| &about.name));
        let advice = if own.is_superset(&saved) { "; give each new one a `default_on_restore`" } else { "" };
        ensure!(
            own == saved,
            Mismatch,
            "{key} have the columns {own:?}, and in {checkpoint} they have {saved:?}{advice}"
        );
        columns.iter().map(|column| column.about()).try_for_each(|about| match files_of(contents, &about.name).next() {
            Some(file) if about.kind != ColumnKind::Serde => {
                form(about, total).check(context.checkpoint, file, &about.label)
            }
            Some(file) if file.indices.is_none() => {
                Err(error!(Mismatch, "{} goes through serde, and in {checkpoint} it is plain data", about.label))
            }
            _ => Ok(()),
        })
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        let (Some(total), Ok(columns)) = (contents.total_rows, saved_columns(self, contents)) else {
            return Vec::new();
        };
        let own = &contents.own_rows;
        let of_column = |about: &ColumnInfo| match about.kind {
            ColumnKind::Serde => records::extents(records_of(contents, &about.name), own.clone()),
            _ => files_of(contents, &about.name)
                .map(|file| form(about, total).extents(file, [bytes_of_rows(own.clone(), about.size)]))
                .collect(),
        };
        columns.iter().flat_map(|column| of_column(column.about())).collect()
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let total = contents.total_rows.expect("it is checked");
            let own = &contents.own_rows;
            self.replace_rows(own.len(), contents.next_id.unwrap_or(0))?;
            for column in self.columns()? {
                let about = column.about();
                let Some(first_file) = files_of(contents, &about.name).next() else {
                    column.fill_with_default(context.site)?;
                    continue;
                };
                let mut view = None::<ViewMut<u8, 1>>;
                let mut open = column.open(context.site)?;
                let bytes = match &mut open {
                    OpenColumn::Device(values) => {
                        view.insert(ViewMut::new(values.buffer.host_cells(1, true, None).await?)).as_row_mut()
                    }
                    OpenColumn::Serde(values) => {
                        let each =
                            |row: usize, bytes: Vec<u8>| values.restore(row - own.start, &bytes, context.address_names);
                        records::read(context.checkpoint, records_of(contents, &about.name), own.clone(), each)?;
                        continue;
                    }
                };
                let mut reader = form(about, total).open(context.checkpoint, first_file)?;
                reader.read_at((own.start * about.size) as u64, bytes)?;
            }
            Ok(())
        })
    }
}
