//! The actors of an array or a group are records, under their indices. One that has stopped has none.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Part, Pending, Place, key};
use crate::actors::checkpoint::manifest::{Contents, Key};
use crate::actors::checkpoint::records::{self, RecordWriter};
use crate::error::{Result, error};
use crate::remote::{Listed, Visit, Visited, from_record, to_record};
use crate::{Bulk, World};

/// The rank moves messages on after about this many actors.
const VISITS_A_BREATH: usize = 1024;

pub(crate) struct Actors<C, A, T> {
    all: C,
    part: fn(&mut A) -> &mut T,
}

impl<C: Visited, A: 'static, T: 'static> Actors<C, A, T> {
    pub fn new(all: C, part: fn(&mut A) -> &mut T) -> Self {
        Self { all, part }
    }

    /// Unless the actor `goes_on`, it stops after the visit.
    async fn visit<R: 'static>(
        &self,
        place: Place<'_>,
        index: usize,
        goes_on: bool,
        work: impl FnOnce(&mut T) -> R + 'static,
    ) -> Outcome<R> {
        if index % VISITS_A_BREATH == VISITS_A_BREATH - 1 {
            place.world.node().breathe().await;
        }
        let (part, node, paid) = (self.part, place.world.node().clone(), Rc::new(Cell::new(None)));
        let (result, sends) = (paid.clone(), node.bridge().sends_during_drain());
        let visit = move |actor: &mut dyn Any| {
            // What it has sent since it was frozen is held, and would be missing from the checkpoint.
            let has_sent = node.bridge().sends_during_drain() != sends;
            result.set((!has_sent).then(|| work(part(actor.downcast_mut().expect("its actors have one type")))));
            goes_on
        };
        let is_alive = Visit(Box::new(visit)).during(|| self.all.poll(place.world, index));
        match paid.take() {
            Some(result) => Outcome::Paid(result),
            None if is_alive => {
                let Listed { kind, name, .. } = self.all.listed();
                place.disturb(format!(
                    "actor {index} of {kind} {name:?} is in `ctx.wait`, is moving, or gets plain actix messages"
                ));
                Outcome::Busy
            }
            None => Outcome::Stopped,
        }
    }
}

enum Outcome<R> {
    Paid(R),
    Stopped,
    /// The whole attempt will be made again.
    Busy,
}

impl<C: Visited, A: 'static, T: Serialize + DeserializeOwned + 'static> Part for Actors<C, A, T> {
    fn key(&self) -> Key {
        let Listed { kind, name, .. } = self.all.listed();
        key(kind, &name)
    }

    fn is_of(&self, world: &World) -> bool {
        self.all.team() == world.team().seat.team
    }

    fn actors(&self) -> Option<&dyn Visited> {
        Some(&self.all)
    }

    fn save<'a>(&'a mut self, place: Place<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let mut writer = RecordWriter::new(place.records_path(None, &[&self.key().name]));
            let own = self.all.own(place.world);
            for &index in &own {
                let ledger = place.ledger.clone();
                if let Outcome::Paid(bytes) = self.visit(place, index, true, move |part| to_record(part, &ledger)).await
                {
                    writer.write(index, &bytes?)?;
                }
            }
            // One that has left would be taken for one that has stopped.
            if self.all.own(place.world) != own {
                place.disturb(format!("the elements of {} are moving", self.key()));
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
                    self.visit(place, index, false, |_| ()).await;
                    continue;
                };
                let state = from_record::<T>(&bytes, place.ledger)?;
                if let Outcome::Stopped = self.visit(place, index, true, |part| *part = state).await {
                    return Err(error!(Stopped, "actor {index} has stopped"));
                }
            }
            if !states.is_empty() {
                place.disturb(format!("the elements of {} are moving", self.key()));
            }
            Ok(())
        })
    }
}
