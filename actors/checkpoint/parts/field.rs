//! A field is one array, of which each rank has its block.

use super::{Part, Pending, Place, key};
use crate::actors::checkpoint::array::{ArrayReader, ArrayWriter, Form, check_form};
use crate::actors::checkpoint::manifest::{Contents, Key};
use crate::actors::device::Element;
use crate::error::Result;
use crate::{Field, World};

impl<T: Element, const D: usize> Part for Field<T, D> {
    fn key(&self) -> Key {
        let [grid, name] = self.names();
        Key { grid: Some(grid.into()), ..key("field", name) }
    }

    fn is_of(&self, world: &World) -> bool {
        self.grid().is_of(world)
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let (path, form) = (place.path(None, &self.names(), "npy"), Form::of::<T>(&self.grid().size()));
            let mut writer = ArrayWriter::open(path, form, place.world.rank() == 0)?;
            self.read_runs(|position, bytes| writer.write_at(position, bytes)).await?;
            Ok(Contents::of([writer.finish(None)?]))
        })
    }

    fn check(&self, place: Place<'_>, contents: &Contents) -> Result<()> {
        let file = contents.files.first().ok_or_else(|| place.incomplete(&self.key()))?;
        check_form(place.checkpoint, file, &Form::of::<T>(&self.grid().size()), &self.key())
    }

    fn restore<'a>(&'a mut self, place: Place<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            let mut reader =
                ArrayReader::open(place.checkpoint, &contents.files[0], &Form::of::<T>(&self.grid().size()))?;
            self.write_runs(|position, bytes| reader.read_at(position, bytes)).await
        })
    }
}
