//! A value is saved as one record, from rank 0.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Part, PartContext, Pending, key};
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::actors::checkpoint::records;
use crate::actors::checkpoint::records::RecordWriter;
use crate::base::Result;
use crate::remote::{Bulk, from_record, to_record};

pub(crate) struct ValuePart<'a, T> {
    pub name: String,
    pub value: &'a mut T,
}

impl<T: Serialize + DeserializeOwned> Part for ValuePart<'_, T> {
    fn key(&self) -> EntryKey {
        key("value", &self.name)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move { write_record(context, &self.name, self.value) })
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            *self.value = from_record(&read_record(context, contents, &self.key()).await?, context.address_names)?;
            Ok(())
        })
    }
}

pub(super) fn write_record<T: Serialize + DeserializeOwned>(
    context: PartContext<'_>,
    name: &str,
    value: &T,
) -> Result<Contents> {
    let mut writer = RecordWriter::new(context.records_path(None, &[name]));
    if context.world.rank() == 0 {
        writer.write(0, &to_record(value, context.address_names)?)?;
    }
    Ok(Contents::of(writer.finish(None)?))
}

/// A collective in which rank 0 reads the record, and every rank gets it.
pub(super) async fn read_record(context: PartContext<'_>, contents: &Contents, key: &EntryKey) -> Result<Bulk<u8>> {
    let mut saved = None;
    let wanted = 0..usize::from(context.world.rank() == 0);
    let read = records::read(context.checkpoint, &contents.files, wanted, |_, bytes| {
        saved = Some(Bulk::from(bytes));
        Ok(())
    });
    let saved = context.world.agree("restores a value".into(), context.site, read.map(|()| saved)).await?;
    saved.ok_or_else(|| context.incomplete(key))
}
