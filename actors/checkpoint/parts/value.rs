//! A value is one record, from rank 0.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Part, Pending, Place, key};
use crate::Bulk;
use crate::actors::checkpoint::manifest::{Contents, Key};
use crate::actors::checkpoint::records::{self, RecordWriter};
use crate::error::Result;
use crate::remote::{from_record, to_record};

pub(crate) struct Value<'a, T> {
    pub name: String,
    pub value: &'a mut T,
}

impl<T: Serialize + DeserializeOwned> Part for Value<'_, T> {
    fn key(&self) -> Key {
        key("value", &self.name)
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move { write_record(place, &self.name, self.value) })
    }

    fn restore<'a>(&'a mut self, place: Place<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            *self.value = from_record(&read_record(place, contents, &self.key()).await?, place.ledger)?;
            Ok(())
        })
    }
}

pub(super) fn write_record<T: Serialize + DeserializeOwned>(
    place: Place<'_>,
    name: &str,
    value: &T,
) -> Result<Contents> {
    let mut writer = RecordWriter::new(place.records_path(None, &[name]));
    if place.world.rank() == 0 {
        writer.write(0, &to_record(value, place.ledger)?)?;
    }
    Ok(Contents::of(writer.finish(None)?))
}

/// A collective, which gives every rank the record.
pub(super) async fn read_record(place: Place<'_>, contents: &Contents, key: &Key) -> Result<Bulk<u8>> {
    let (mut saved, wanted) = (None, 0..usize::from(place.world.rank() == 0));
    let read = records::read(place.checkpoint, &contents.files, wanted, |_, bytes| {
        saved = Some(Bulk::from(bytes));
        Ok(())
    });
    let saved = place.world.agree("restores a value".into(), place.site, read.map(|()| saved)).await?;
    saved.ok_or_else(|| place.incomplete(key))
}
