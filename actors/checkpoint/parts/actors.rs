//! The actors of an array or a group are records, under their indices. One that has stopped has none.

use std::any::Any;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Part, Pending, Place, key};
use crate::actors::checkpoint::manifest::{Contents, Key};
use crate::actors::checkpoint::records::{self, RecordWriter};
use crate::error::{Result, error};
use crate::remote::{Listed, Visit, Visited, from_record, to_record};
use crate::{Bulk, World};

pub(crate) struct Actors<C, A, T> {
    all: C,
    part: fn(&mut A) -> &mut T,
}

impl<C: Visited, A: 'static, T: 'static> Actors<C, A, T> {
    pub fn new(all: C, part: fn(&mut A) -> &mut T) -> Self {
        Self { all, part }
    }

    /// `None` if the actor has stopped. Unless it `goes_on`, it does so now.
    async fn visit<R: 'static>(
        &self,
        index: usize,
        goes_on: bool,
        work: impl FnOnce(&mut T) -> R + 'static,
    ) -> Option<R> {
        let (part, (tell, told)) = (self.part, oneshot::channel());
        let visit = move |actor: &mut dyn Any| {
            let _may_have_left = tell.send(work(part(actor.downcast_mut().expect("its actors have one type"))));
            goes_on
        };
        self.all.visit(index, Visit(Box::new(visit)));
        told.await.ok()
    }
}

impl<C: Visited, A: 'static, T: Serialize + DeserializeOwned + 'static> Part for Actors<C, A, T> {
    fn key(&self) -> Key {
        let Listed { kind, name, .. } = self.all.listed();
        key(kind, &name)
    }

    fn is_of(&self, world: &World) -> bool {
        self.all.team() == world.team().seat.team
    }

    fn listed(&self) -> Option<Listed> {
        Some(self.all.listed())
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let mut writer = RecordWriter::new(place.records_path(None, &[&self.key().name]));
            let own = self.all.own(place.world);
            for &index in &own {
                let ledger = place.ledger.clone();
                if let Some(bytes) = self.visit(index, true, move |part| to_record(part, &ledger)).await {
                    writer.write(index, &bytes?)?;
                }
            }
            // One that has left would be taken for one that has stopped.
            if self.all.own(place.world) != own {
                return Err(error!(Conflict, "actors of {} have moved while it was saved", self.key()));
            }
            Ok(Contents { length: Some(self.all.count()), ..Contents::of(writer.finish(None)?) })
        })
    }

    fn check(&self, place: Place<'_>, contents: &Contents) -> Result<()> {
        let (key, checkpoint, own) = (self.key(), place.checkpoint.display(), self.all.count());
        match contents.length.ok_or_else(|| place.incomplete(&key))? {
            saved if saved == own => Ok(()),
            saved if key.kind == "group" => Err(error!(
                Mismatch,
                "{key} was saved on {saved} ranks in {checkpoint}, and cannot be restored on {own}; an `Array` can"
            )),
            saved => Err(error!(Mismatch, "{key} has {own} elements, and in {checkpoint} it has {saved}")),
        }
    }

    fn restore<'a>(&'a mut self, place: Place<'a>, contents: &'a Contents) -> Pending<'a, ()> {
        Box::pin(async move {
            let (world, mut read) = (place.world, Vec::new());
            let files = contents.files.iter().skip(world.rank()).step_by(world.size());
            let outcome = records::read(place.checkpoint, files, 0..self.all.count(), |index, bytes| {
                read.push((self.all.rank_of(index), (index, Bulk::from(bytes))));
                Ok(())
            });
            let states =
                world.book("sends saved actors to their ranks".into(), place.site).exchange(outcome.map(|()| read));
            let mut states = BTreeMap::from_iter(states.await?.into_iter().map(|(_, state)| state));
            for index in self.all.own(world) {
                let Some(bytes) = states.remove(&index) else {
                    self.visit(index, false, |_| ()).await;
                    continue;
                };
                let state = from_record::<T>(&bytes, place.ledger)?;
                let restored = self.visit(index, true, |part| *part = state).await;
                restored.ok_or_else(|| error!(Stopped, "actor {index} has stopped"))?;
            }
            states.keys().next().map_or(Ok(()), |index| Err(error!(Conflict, "actor {index} has moved meanwhile")))
        })
    }
}
