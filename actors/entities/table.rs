//! The entities of one name on a rank: the live ones, and with no store the states of the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use itertools::Itertools;
use slab::Slab;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::entity::{Entity, Need, Start};
use super::inbox::{EntityKind, QueuedMessage};
use super::storage::Storage;
use super::stores::AnyStore;
use crate::bridge::Parcel;
use crate::observe::{Relevance, Wait};
use crate::remote::{QueueWaker, RunQueue};

/// An entity is deactivated once it has had no message for more than this many sweeps.
pub(super) const IDLE_SWEEPS: u8 = 4;
const STALL_TIME: Duration = Duration::from_millis(500);
/// A stall report names at most this many entities of a name on each rank.
const REPORTED: usize = 3;

/// Keys are users' text, so the maps have the standard hasher, which resists chosen collisions. Nothing depends on
/// their order.
pub(crate) struct EntityTable {
    pub(super) kind: Rc<EntityKind>,
    start: Box<Start>,
    run_queue: Arc<RunQueue>,
    live: Rc<RefCell<Slab<Entity>>>,
    indices: RefCell<HashMap<Box<str>, usize>>,
    idle: RefCell<HashMap<Box<str>, Parcel>>,
    storage: Option<Rc<Storage>>,
    /// Notified when the table gets a live entity, and had none.
    pub(super) has_live: Notify,
    /// Notified when the queues have reached their limit.
    is_full: Notify,
}

impl EntityTable {
    pub(super) fn new(name: &str, kind: EntityKind, start: Box<Start>, store: Option<Box<dyn AnyStore>>) -> Self {
        let kind = Rc::new(kind);
        let live = Rc::default();
        Self {
            run_queue: Arc::new(RunQueue::new(kind.rank_state.handle.rng("entities"))),
            storage: store.map(|store| Rc::new(Storage::new(name, store, &kind, &live))),
            indices: RefCell::default(),
            idle: RefCell::default(),
            has_live: Notify::new(),
            is_full: Notify::new(),
            kind,
            start,
            live,
        }
    }

    pub fn has_store(&self) -> bool {
        self.storage.is_some()
    }

    /// Queues a message, and runs its entity at once if that has nothing else to do.
    pub(super) fn sort(&self, key: String, message: QueuedMessage) {
        let known = self.indices.borrow().get(&*key).copied();
        let index = known.unwrap_or_else(|| self.insert(key));
        let is_first = {
            let entity = &mut self.live.borrow_mut()[index];
            entity.idle_sweeps = 0;
            let is_first = !entity.inbox().has_queued();
            if !is_first && message.is_urgent() {
                entity.queue_waker.wake_first();
            }
            entity.inbox().push(message);
            is_first
        };
        // The simulator has to try other orders of the entities than that of arrival.
        match is_first {
            true if self.run_queue.is_random() => self.live.borrow()[index].wake(),
            true => self.run(index, QueueWaker::is_woken),
            false => {}
        }
        if self.kind.responder.unfinished.is_full() {
            self.is_full.notify_one();
        }
    }

    /// Raises the limit of the queues whenever they are full and stand still, since an entity may be waiting for a
    /// message to another that is held back. The limit on their bytes stays.
    pub(super) async fn widen_stalled_queues(&self) {
        let EntityKind { rank_state, responder, queued_bytes, .. } = &*self.kind;
        let unfinished = &responder.unfinished;
        loop {
            self.is_full.notified().await;
            while unfinished.is_over_usual_limit() {
                let ended = unfinished.ended();
                tokio::time::sleep(STALL_TIME).await;
                let is_stuck = unfinished.ended() == ended && !self.storage.as_ref().is_some_and(|it| it.is_loading());
                if is_stuck && queued_bytes.get() <= rank_state.handle.queue_limit / 2 {
                    unfinished.set_raised_limit(2 * unfinished.weight());
                    rank_state.with_bridge(responder.resume_later());
                }
            }
            unfinished.set_raised_limit(0);
        }
    }

    fn insert(&self, key: String) -> usize {
        let live = &mut *self.live.borrow_mut();
        if live.is_empty() {
            self.has_live.notify_one();
        }
        let state = self.idle.borrow_mut().remove(&*key);
        let index = live.vacant_key();
        self.indices.borrow_mut().insert(key.as_str().into(), index);
        live.insert(Entity::new(&self.kind, key, state, self.has_store(), QueueWaker::new(&self.run_queue, index)))
    }

    pub(super) fn run_due(&self, waker: &Waker) {
        self.run_queue.run(&self.kind.rank_state, waker, |index, _| {
            self.run(index, QueueWaker::begin_slice);
            Instant::now()
        });
    }

    fn run(&self, index: usize, is_woken: fn(&QueueWaker) -> bool) {
        let live = &mut *self.live.borrow_mut();
        let Some(entity) = live.get_mut(index) else { return };
        // The check for idleness wakes the entity, so it is made only once for each sweep.
        let is_expired = entity.idle_sweeps > IDLE_SWEEPS;
        entity.idle_sweeps = entity.idle_sweeps.min(IDLE_SWEEPS);
        match (entity.run(&*self.start, is_woken(&entity.queue_waker), is_expired), &self.storage) {
            (Need::Load, Some(storage)) => storage.load(index),
            (Need::Write, Some(storage)) => storage.write(index),
            (Need::Deactivation, _) => self.deactivate(live.remove(index)),
            _ => {}
        }
    }

    fn deactivate(&self, mut entity: Entity) {
        entity.stop();
        let (key, _) = self.indices.borrow_mut().remove_entry(&*entity.key).expect("a live entity is listed");
        if let Some(state) = entity.inbox().state.take().filter(|_| !self.has_store()) {
            self.idle.borrow_mut().insert(key, Parcel { record: state.record.to_vec(), ..state });
        }
    }

    /// Wakes the entities that have been idle for long, so that they are deactivated. Returns false once none is live.
    pub(super) fn sweep(&self) -> bool {
        let live = &mut *self.live.borrow_mut();
        for (_, entity) in live.iter_mut() {
            entity.idle_sweeps = entity.idle_sweeps.saturating_add(1);
            if entity.idle_sweeps > IDLE_SWEEPS {
                entity.wake();
            }
        }
        if live.len() <= live.capacity() / 4 {
            live.shrink_to_fit();
            self.indices.borrow_mut().shrink_to_fit();
        }
        !live.is_empty()
    }

    /// Lists the entities that keep a wave waiting, as it has since `blocking`.
    pub(super) fn waits(&self, blocking: Option<u64>) -> Vec<Wait> {
        let Some((since, live)) = blocking.zip(self.live.try_borrow().ok()) else { return Vec::new() };
        let busy = live.iter().filter_map(|(_, entity)| entity.describe_work()).take(REPORTED);
        busy.map(|work| Wait { text: format!("is not quiet: {work}"), since, relevance: Relevance::Cause }).collect()
    }

    /// Calls `each` with the key and the state of every entity, in the order of the keys.
    pub fn try_for_each<E>(&self, mut each: impl FnMut(&str, &Parcel) -> Result<(), E>) -> Result<(), E> {
        let live = self.live.borrow();
        let idle = self.idle.borrow();
        let states = Vec::from_iter(live.iter().map(|(_, entity)| (&*entity.key, entity.inbox().state.borrow())));
        let states = states.iter().filter_map(|(key, state)| Some((*key, state.as_ref()?)));
        let all = states.chain(idle.iter().map(|(key, state)| (&**key, state)));
        all.sorted_unstable_by_key(|&(key, _)| key).try_for_each(|(key, state)| each(key, state))
    }

    /// Stops all entities, and keeps these states instead of theirs.
    pub fn replace(&self, states: HashMap<Box<str>, Parcel>) {
        self.indices.take();
        self.live.take().into_iter().for_each(|(_, mut entity)| entity.stop());
        self.idle.replace(states);
    }
}
