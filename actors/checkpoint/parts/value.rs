//! A value is saved as one record, from rank 0. So is a value that must not change, but restoring that only compares.

use std::fmt::Debug;

use super::{Part, PartContext, Pending, key};
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::actors::checkpoint::records;
use crate::base::{Portable, Result, error};
use crate::remote::{Bulk, from_record, to_record};

pub(crate) struct ValuePart<'a, T> {
    pub name: String,
    pub value: &'a mut T,
}

impl<T: Portable> Part for ValuePart<'_, T> {
    fn key(&self) -> EntryKey {
        key("value", &self.name)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move { write_record(context, &self.name, self.value) })
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        records::extents(&contents.own_records, 0..1)
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            *self.value = from_record(&read_record(context, contents, &self.key()).await?, context.address_names)?;
            Ok(())
        })
    }
}

/// An error shows at most this many characters of a value.
const SHOWN: usize = 200;

pub(crate) struct Unchanged<T> {
    pub name: String,
    pub value: T,
}

impl<T: Portable + PartialEq + Debug> Part for Unchanged<T> {
    fn key(&self) -> EntryKey {
        key("unchanged", &self.name)
    }

    fn only_compares(&self) -> bool {
        true
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move { write_record(context, &self.name, &self.value) })
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        records::extents(&contents.own_records, 0..1)
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let record = read_record(context, contents, &self.key()).await?;
            let saved = match from_record::<T>(&record, context.address_names) {
                // A NaN is not equal to itself, so the encoded bytes are compared too.
                Ok(saved) if saved == self.value || *record == *to_record(&self.value, context.address_names)? => {
                    return Ok(());
                }
                Ok(saved) => format!("{saved:?}"),
                Err(_) => "of another type".into(),
            };
            let now = format!("{:?}", self.value);
            let change = format!("{} is {now:.SHOWN$}, and was {saved:.SHOWN$}", self.name);
            let advice = "change it back, or use another folder for the checkpoints of this run";
            Err(error!(Mismatch, "{change} when {} was saved; {advice}", context.checkpoint.display()))
        })
    }
}

fn write_record<T: Portable>(context: PartContext<'_>, name: &str, value: &T) -> Result<Contents> {
    let mut writer = context.create_records(None, &[name]);
    if context.world.rank() == 0 {
        writer.write(0, &to_record(value, context.address_names)?)?;
    }
    Ok(Contents::of(writer.finish(None)?))
}

/// A collective in which rank 0, which is assigned the only file, reads the record, and every rank gets it.
async fn read_record(context: PartContext<'_>, contents: &EntryExcerpt, key: &EntryKey) -> Result<Bulk<u8>> {
    let mut saved = None;
    let read = records::read(context.checkpoint, &contents.own_records, 0..1, |_, bytes| {
        saved = Some(Bulk::from(bytes));
        Ok(())
    });
    let saved = context.world.agree("restores a value".into(), context.site, read.map(|()| saved)).await?;
    saved.ok_or_else(|| context.incomplete(key))
}
