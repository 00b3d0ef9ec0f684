//! Entities with no store are saved as records, each a pair of a key and a state. A rank numbers its own from 0.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use super::{Part, PartContext, Pending, key};
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::actors::checkpoint::records;
use crate::actors::entities::Entities;
use crate::base::{Error, Portable};
use crate::bridge::Parcel;
use crate::rank::World;
use crate::remote::{Bulk, Checkpointed, from_record, to_record};

impl<A: Portable> Part for Entities<A> {
    fn key(&self) -> EntryKey {
        let listed = self.listed();
        key(listed.kind, &listed.name)
    }

    fn is_of(&self, world: &World) -> bool {
        self.communicator() == world.communicator().membership.communicator
    }

    fn actors(&self) -> Option<&dyn Checkpointed> {
        Some(self)
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let mut writer = context.create_records(None, &[&self.key().name]);
            let mut index = 0;
            self.table().try_for_each(|key, state| {
                context.world.poll_at(index);
                let pair = (key.to_owned(), state.clone().decode::<A>()?);
                writer.write(index, &to_record(&pair, context.address_names)?)?;
                index += 1;
                Ok::<_, Error>(())
            })?;
            Ok(Contents::of(writer.finish(None)?))
        })
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        records::extents(&contents.own_records, records::ALL)
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let PartContext { world, address_names, .. } = context;
            let mut read = Vec::new();
            let outcome = records::read(context.checkpoint, &contents.own_records, records::ALL, |_, bytes| {
                let (key, IgnoredAny) = from_record::<(String, IgnoredAny)>(&bytes, address_names)?;
                read.push((self.rank_of(&key), Bulk::from(bytes)));
                Ok(())
            });
            let call = world.reserve_call("sends saved entities to their ranks".into(), context.site);
            let mut states = HashMap::new();
            for (number, (_, bytes)) in call.exchange(outcome.map(|()| read)).await?.into_iter().enumerate() {
                world.poll_at(number);
                let (key, state) = from_record::<(String, A)>(&bytes, address_names)?;
                let state = Parcel::of(&state)?;
                states.insert(key.into(), Parcel { record: state.record.to_vec(), ..state });
            }
            self.table().replace(states);
            Ok(())
        })
    }
}
