//! A field is saved as one array, of which each rank writes its block, plus one array for each `Edge::User` boundary.

use super::{Part, PartContext, Pending, files_of, key};
use crate::actors::checkpoint::array::ArrayForm;
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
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
            let mut writer = context.create_array(None, &self.names(), ArrayForm::of::<T>(&self.size()));
            let file = writer.as_mut().map(|writer| &mut writer.file).map_err(|error| error.clone());
            self.write_block(context.world, context.site, self.cells_to_read().await, file).await?;
            let mut files = vec![writer?.finish(None)?];
            for (number, slab) in self.user_slabs().iter().enumerate() {
                let names = [self.names()[1], &slab.name];
                let mut writer = context.create_array(Some(number), &names, ArrayForm::of::<T>(&slab.shape))?;
                self.write_slab(slab, &mut writer.file).await?;
                files.push(writer.finish(Some(&slab.name))?);
            }
            Ok(Contents::of(files))
        })
    }

    fn check(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Result<()> {
        let file = contents.files.first().ok_or_else(|| context.incomplete(&self.key()))?;
        ArrayForm::of::<T>(&self.size()).check(context.checkpoint, file, &self.key())?;
        self.user_slabs().iter().try_for_each(|slab| {
            let what = format!("the halo of {} beyond its `Edge::User`", self.key());
            let form = ArrayForm::of::<T>(&slab.shape);
            files_of(contents, &slab.name).try_for_each(|file| form.check(context.checkpoint, file, &what))
        })
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        let block = |file| ArrayForm::of::<T>(&self.size()).extents(file, self.block_ranges());
        let slabs = self.user_slabs().into_iter().filter_map(|slab| {
            let file = files_of(contents, &slab.name).next()?;
            Some(ArrayForm::of::<T>(&slab.shape).extents(file, slab.ranges(size_of::<T>() as u64)))
        });
        contents.files.first().map(block).into_iter().chain(slabs).collect()
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let mut reader = ArrayForm::of::<T>(&self.size()).open(context.checkpoint, &contents.files[0])?;
            self.read_block(&mut reader).await?;
            for slab in self.user_slabs() {
                let Some(file) = files_of(contents, &slab.name).next() else { continue };
                self.read_slab(&slab, &mut ArrayForm::of::<T>(&slab.shape).open(context.checkpoint, file)?).await?;
            }
            Ok(())
        })
    }
}
