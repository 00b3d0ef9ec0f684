//! A field is saved as one array, of which each rank writes its block, plus one array for each `Edge::User` boundary.

use super::{Part, PartContext, Pending, files_of, key};
use crate::actors::checkpoint::array::{ArrayForm, ArrayReader, ArrayWriter, check_form};
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::actors::grid::Field;
use crate::actors::kernel::Element;
use crate::base::Result;
use crate::rank::World;

impl<T: Element, const D: usize> Part for Field<T, D> {
    fn key(&self) -> EntryKey {
        let [grid, name] = self.names();
        EntryKey { grid: Some(grid.into()), ..key("field", name) }
    }

    fn is_of(&self, world: &World) -> bool {
        self.grid().is_of(world)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let path = context.path(None, &self.names(), "npy");
            let form = ArrayForm::of::<T>(&self.grid().size());
            let mut writer = ArrayWriter::open(path, form, context.world.rank() == 0);
            self.write_to(
                context.world,
                context.site,
                writer.as_mut().map(ArrayWriter::data).map_err(|error| error.clone()),
            )
            .await?;
            let mut files = vec![writer?.finish(None)?];
            for (number, slab) in self.user_slabs().iter().enumerate() {
                let path = context.path(Some(number), &[self.names()[1], &slab.name], "npy");
                let mut writer = ArrayWriter::open(path, ArrayForm::of::<T>(&slab.shape), context.world.rank() == 0)?;
                self.read_slab(slab, |position, bytes| writer.write_at(position, bytes)).await?;
                files.push(writer.finish(Some(&slab.name))?);
            }
            Ok(Contents::of(files))
        })
    }

    fn check(&self, context: PartContext<'_>, contents: &Contents) -> Result<()> {
        let file = contents.files.first().ok_or_else(|| context.incomplete(&self.key()))?;
        check_form(context.checkpoint, file, &ArrayForm::of::<T>(&self.grid().size()), &self.key())?;
        self.user_slabs().iter().try_for_each(|slab| {
            let what = format!("the halo of {} beyond its `Edge::User`", self.key());
            files_of(contents, &slab.name)
                .try_for_each(|file| check_form(context.checkpoint, file, &ArrayForm::of::<T>(&slab.shape), &what))
        })
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            let mut reader =
                ArrayReader::open(context.checkpoint, &contents.files[0], &ArrayForm::of::<T>(&self.grid().size()))?;
            self.fill_runs(|position, bytes| reader.read_at(position, bytes)).await?;
            for slab in self.user_slabs() {
                let Some(file) = files_of(contents, &slab.name).next() else { continue };
                let mut reader = ArrayReader::open(context.checkpoint, file, &ArrayForm::of::<T>(&slab.shape))?;
                self.fill_slab(&slab, |position, bytes| reader.read_at(position, bytes)).await?;
            }
            Ok(())
        })
    }
}
