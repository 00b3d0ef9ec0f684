//! Each plain column of particles is an array, with the ranks' rows one after another. Any other is records.

use std::alloc::Layout;
use std::collections::BTreeSet;
use std::ops::Range;

use super::{Part, Pending, Place, files_of, key};
use crate::actors::checkpoint::array::{ArrayReader, ArrayWriter, Form, check_form};
use crate::actors::checkpoint::manifest::{Contents, Key};
use crate::actors::checkpoint::records::{self, RecordWriter};
use crate::actors::particles::{About, Kind, Open};
use crate::error::{Result, error};
use crate::{Particles, View, ViewMut, World};

fn form(about: &About, rows: usize) -> Form {
    Form::new(
        &[rows],
        about.type_name,
        Layout::from_size_align(about.size, about.alignment).expect("they are a type's"),
    )
}

/// The number of rows, and those of this rank. On as many ranks as before, each gets its own back.
fn rows(place: Place<'_>, contents: &Contents) -> Option<(usize, Range<usize>)> {
    let (counts, rank) = (contents.counts.as_ref()?, place.world.rank());
    let total = counts.iter().try_fold(0_usize, |total, &count| total.checked_add(count))?;
    let own = || counts[..rank].iter().sum()..counts[..=rank].iter().sum();
    Some((total, if counts.len() == place.world.size() { own() } else { place.share(total) }))
}

impl<const D: usize> Part for &mut Particles<D> {
    fn key(&self) -> Key {
        key("particles", self.name())
    }

    fn is_of(&self, world: &World) -> bool {
        self.world().has_ranks_of(world)
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let ((counts, first), mut arrays, mut own) = (place.count(self.len()).await?, Vec::new(), Vec::new());
            for (number, column) in self.columns()?.iter().enumerate() {
                let (about, open, mut view) = (column.about(), column.open(place.site)?, None::<View<u8, 1>>);
                let names = [self.name(), &about.name];
                let bytes = match &open {
                    Open::Plain(bytes) => bytes,
                    Open::Device(values) => {
                        view.insert(View::new(values.with_length(self.len()).show_bytes(false).await?)).as_row()
                    }
                    Open::Serde(values) => {
                        let mut writer = RecordWriter::new(place.records_path(Some(number), &names));
                        (0..self.len())
                            .try_for_each(|row| writer.write(first + row, &values.save(row, place.ledger)?))?;
                        own.extend(writer.finish(Some(&about.name))?);
                        continue;
                    }
                };
                let (path, form) = (place.path(Some(number), &names, "npy"), form(about, counts.iter().sum()));
                let mut writer = ArrayWriter::open(path, form, place.world.rank() == 0)?;
                writer.write_at((first * about.size) as u64, &bytes[..self.len() * about.size])?;
                arrays.push(writer.finish(Some(&about.name))?);
            }
            let (bounds, next_id) = (Some(self.fixed_bounds()), Some(self.next_id()));
            Ok(Contents {
                bounds,
                periodic: Some(self.periodic_axes()),
                counts: Some(counts),
                next_id,
                ..Contents::of(arrays.into_iter().chain(own))
            })
        })
    }

    fn check(&self, place: Place<'_>, contents: &Contents) -> Result<()> {
        let (key, checkpoint, columns) = (self.key(), place.checkpoint.display(), self.columns()?);
        let ((total, _), saved) =
            rows(place, contents).zip(contents.bounds.as_ref()).ok_or_else(|| place.incomplete(&key))?;
        if *saved != self.fixed_bounds() {
            let [own, saved] = [&self.fixed_bounds(), saved].map(|bounds| {
                let axis =
                    |ends: &Option<[f64; 2]>| ends.map_or("open".into(), |[low, high]| format!("{low:?}..{high:?}"));
                Vec::from_iter(bounds.iter().map(axis)).join(", ")
            });
            return Err(error!(Mismatch, "{key} have the box [{own}], and in {checkpoint} it is [{saved}]"));
        }
        if let Some(saved) = contents.periodic.as_ref().filter(|&saved| *saved != self.periodic_axes()) {
            let own = self.periodic_axes();
            return Err(error!(Mismatch, "{key} are periodic along {own:?}, and in {checkpoint} along {saved:?}"));
        }
        let saved = BTreeSet::from_iter(contents.files.iter().filter_map(|file| file.column.as_ref()));
        let has_files = |about: &&About| about.kind != Kind::Serde || total > 0;
        let own =
            BTreeSet::from_iter(columns.iter().map(|column| column.about()).filter(has_files).map(|about| &about.name));
        if own != saved {
            return Err(error!(Mismatch, "{key} have the columns {own:?}, and in {checkpoint} they have {saved:?}"));
        }
        columns.iter().map(|column| column.about()).try_for_each(|about| match files_of(contents, &about.name).next() {
            Some(file) if about.kind != Kind::Serde => {
                check_form(place.checkpoint, file, &form(about, total), &about.label)
            }
            Some(file) if file.indices.is_none() => {
                Err(error!(Mismatch, "{} goes through serde, and in {checkpoint} it is plain data", about.label))
            }
            _ => Ok(()),
        })
    }

    fn restore<'a>(&'a mut self, place: Place<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            let (total, own) = rows(place, contents).expect("it is checked");
            self.replace_rows(own.len(), contents.next_id.unwrap_or(0))?;
            for column in self.columns()? {
                let (about, mut view) = (column.about(), None::<ViewMut<u8, 1>>);
                let (mut open, mut files) = (column.open(place.site)?, files_of(contents, &about.name));
                let bytes = match &mut open {
                    Open::Plain(bytes) => bytes,
                    Open::Device(values) => view.insert(ViewMut::new(values.show_bytes(true).await?)).as_row_mut(),
                    Open::Serde(values) => {
                        let each = |row: usize, bytes: Vec<u8>| values.restore(row - own.start, &bytes, place.ledger);
                        records::read(place.checkpoint, files, own.clone(), each)?;
                        continue;
                    }
                };
                let mut reader =
                    ArrayReader::open(place.checkpoint, files.next().expect("it is checked"), &form(about, total))?;
                reader.read_at((own.start * about.size) as u64, bytes)?;
            }
            Ok(())
        })
    }
}
