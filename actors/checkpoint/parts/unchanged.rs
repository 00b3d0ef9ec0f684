//! A value that must not change is saved like any other value. Restoring it only compares.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::value::{read_record, write_record};
use super::{Part, PartContext, Pending, key};
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::base::error;
use crate::remote::{from_record, to_record};

/// An error shows at most this many characters of a value.
const SHOWN: usize = 200;

pub(crate) struct Unchanged<T> {
    pub name: String,
    pub value: T,
}

impl<T: Serialize + DeserializeOwned + PartialEq + Debug> Part for Unchanged<T> {
    fn key(&self) -> EntryKey {
        key("unchanged", &self.name)
    }

    fn only_compares(&self) -> bool {
        true
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move { write_record(context, &self.name, &self.value) })
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a Contents) -> Pending<'a, ()> {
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
            let name = &self.name;
            let now = format!("{:?}", self.value);
            let checkpoint = context.checkpoint.display();
            Err(error!(
                Mismatch,
                "{name} is {now:.SHOWN$}, and was {saved:.SHOWN$} when {checkpoint} was saved; change it back, or use \
                 another folder for the checkpoints of this run"
            ))
        })
    }
}
