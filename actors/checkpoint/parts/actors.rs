//! The actors of an array or a group are saved as records, under their indices. A stopped actor has no record.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{Part, PartContext, Pending, key};
use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::checkpoint::manifest::{Contents, EntryKey};
use crate::actors::checkpoint::records;
use crate::base::{Portable, Result, ensure, error};
use crate::rank::World;
use crate::remote::{Bulk, Checkpointed, Indexed, NamedActors, StateAccess, from_record, to_record};

/// The rank yields to the progress loop after about this many actors.
const ACTORS_PER_YIELD: usize = 1024;

pub(crate) struct Actors<C, A, T> {
    pub all: C,
    pub part: fn(&mut A) -> &mut T,
    /// Merges the states of a group's members, so that another number of ranks can restore them.
    pub merge: Option<fn(&mut T, T)>,
}

/// Returns which of `now` actors gets the state of the one with this index among `saved`. The order is kept.
fn heir(index: usize, saved: usize, now: usize) -> usize {
    (index as u128 * now as u128 / saved.max(1) as u128) as usize
}

impl<C: Indexed, A: 'static, T: 'static> Actors<C, A, T> {
    /// Runs `work` on a frozen actor's state. The actor is then stopped unless `keep_alive` is set.
    async fn access<R: 'static>(
        &self,
        context: PartContext<'_>,
        index: usize,
        keep_alive: bool,
        work: impl FnOnce(&mut T) -> R + 'static,
    ) -> Outcome<R> {
        if index % ACTORS_PER_YIELD == ACTORS_PER_YIELD - 1 {
            context.world.rank_state().yield_now().await;
        }
        let part = self.part;
        let rank_state = context.world.rank_state().clone();
        let output = Rc::new(Cell::new(None));
        let result = output.clone();
        let sends = rank_state.bridge().drain.sends_during_drain();
        let access = move |actor: &mut dyn Any| {
            // Messages that the actor has sent since the freeze are held, and would be missing from the checkpoint.
            let has_sent = rank_state.bridge().drain.sends_during_drain() != sends;
            result.set((!has_sent).then(|| work(part(actor.downcast_mut().expect("its actors have one type")))));
            keep_alive
        };
        let is_alive = StateAccess(Box::new(access)).during(|| self.all.poll(context.world, index));
        match output.take() {
            Some(result) => Outcome::Done(result),
            None if is_alive => {
                let NamedActors { kind, name, .. } = self.all.listed();
                let causes = "is in `ctx.wait`, is moving, or gets plain actix messages";
                context.disturb(format!("actor {index} of {kind} {name:?} {causes}"));
                Outcome::Busy
            }
            None => Outcome::Stopped,
        }
    }
}

enum Outcome<R> {
    Done(R),
    Stopped,
    /// The actor's state could not be accessed, so the whole attempt will be repeated.
    Busy,
}

impl<C: Indexed, A: 'static, T: Portable + 'static> Part for Actors<C, A, T> {
    fn key(&self) -> EntryKey {
        let NamedActors { kind, name, .. } = self.all.listed();
        key(kind, &name)
    }

    fn is_of(&self, world: &World) -> bool {
        self.all.communicator() == world.communicator().membership.communicator
    }

    fn actors(&self) -> Option<&dyn Checkpointed> {
        Some(&self.all)
    }

    fn actors_as_saved(&self, contents: &EntryExcerpt) -> Option<NamedActors> {
        let listed = self.all.listed();
        let now = self.all.count();
        let saved = contents.length.unwrap_or(now);
        let address_of = listed.address_of;
        Some(NamedActors { address_of: Box::new(move |index| address_of(heir(index, saved, now))), ..listed })
    }

    fn save<'a>(&'a mut self, context: PartContext<'a>) -> Pending<'a, Contents> {
        Box::pin(async move {
            let mut writer = context.create_records(None, &[&self.key().name]);
            let own = self.all.own(context.world);
            for &index in &own {
                let address_names = context.address_names.clone();
                let encode = move |part: &mut T| to_record(part, &address_names);
                if let Outcome::Done(bytes) = self.access(context, index, true, encode).await {
                    writer.write(index, &bytes?)?;
                }
            }
            // An element that has migrated away would be mistaken for one that has stopped.
            if self.all.own(context.world) != own {
                context.disturb(format!("the elements of {} are moving", self.key()));
            }
            Ok(Contents { length: Some(self.all.count()), ..Contents::of(writer.finish(None)?) })
        })
    }

    fn check(&self, context: PartContext<'_>, contents: &EntryExcerpt) -> Result<()> {
        let key = self.key();
        let checkpoint = context.checkpoint.display();
        let own = self.all.count();
        let saved = contents.length.ok_or_else(|| context.incomplete(&key))?;
        if self.merge.is_some() {
            return Ok(());
        }
        if saved != own && key.kind == "group" {
            let cause = format!("{key} was saved on {saved} ranks in {checkpoint}, and cannot be restored on {own}");
            return Err(error!(Mismatch, "{cause}; list it with `merged_group`, or use an `Array`"));
        }
        ensure!(saved == own, Mismatch, "{key} has {own} elements, and in {checkpoint} it has {saved}");
        Ok(())
    }

    fn extents(&self, _: PartContext<'_>, contents: &EntryExcerpt) -> Vec<FileExtents> {
        records::extents(&contents.own_records, records::ALL)
    }

    fn restore<'a>(&'a mut self, context: PartContext<'a>, contents: &'a EntryExcerpt) -> Pending<'a, ()> {
        Box::pin(async move {
            let world = context.world;
            let mut read = Vec::new();
            let now = self.all.count();
            let saved = contents.length.expect("it is checked");
            let outcome = records::read(context.checkpoint, &contents.own_records, 0..saved, |index, bytes| {
                read.push((self.all.rank_of(heir(index, saved, now)), (index, Bulk::from(bytes))));
                Ok(())
            });
            let call = world.reserve_call("sends saved actors to their ranks".into(), context.site);
            let mut states = BTreeMap::<usize, Vec<Bulk<u8>>>::new();
            let received = call.exchange(outcome.map(|()| read)).await?.into_iter().map(|(_, state)| state);
            for (index, bytes) in received.sorted_by_key(|&(index, _)| index) {
                states.entry(heir(index, saved, now)).or_default().push(bytes);
            }
            for index in self.all.own(world) {
                let Some(records) = states.remove(&index) else {
                    // On more ranks than at the save, some members are nobody's heir, and stay as they are.
                    let first = (index as u128 * saved as u128).div_ceil(now as u128) as usize;
                    self.access(context, index, heir(first, saved, now) != index, |_| ()).await;
                    continue;
                };
                let mut state = from_record::<T>(&records[0], context.address_names)?;
                for (bytes, merge) in records[1..].iter().zip(self.merge.iter().cycle()) {
                    merge(&mut state, from_record(bytes, context.address_names)?);
                }
                let outcome = self.access(context, index, true, |part| *part = state).await;
                ensure!(!matches!(outcome, Outcome::Stopped), Stopped, "actor {index} has stopped");
            }
            if !states.is_empty() {
                context.disturb(format!("the elements of {} are moving", self.key()));
            }
            Ok(())
        })
    }
}
