//! Loads and writes entities in batches. One load and one write run at a time, and the next batch gathers meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use super::entity::Entity;
use super::inbox::EntityKind;
use super::stores::AnyStore;
use crate::base::{BoxError, Error, Result, ensure, error, warn};
use crate::rank::{Hold, yield_once};

/// A batch has at most this many entities, and takes no further one once it has this many bytes.
const BATCH_ENTITIES: usize = 4096;
const BATCH_BYTES: usize = 16 << 20;

/// After this many batches in a row that only timers have caused, the writer pauses between them. Timers may never end,
/// and must not keep the job from being quiet.
const UNAWAITED_BATCHES: usize = 8;

/// The indices of the entities that wait for a batch.
#[derive(Default)]
struct Waiting {
    indices: RefCell<VecDeque<usize>>,
    has_task: Cell<bool>,
}

/// An entity stays in its table while it waits for the store, so its index holds.
pub(super) struct Storage {
    name: String,
    store: Box<dyn AnyStore>,
    kind: Rc<EntityKind>,
    entities: Rc<RefCell<Slab<Entity>>>,
    loads: Waiting,
    writes: Waiting,
    /// Whether the last call of the store has failed. Only the first failure in a row is worth a warning.
    is_failing: Cell<bool>,
}

impl Storage {
    pub fn new(
        name: &str,
        store: Box<dyn AnyStore>,
        kind: &Rc<EntityKind>,
        entities: &Rc<RefCell<Slab<Entity>>>,
    ) -> Self {
        Self {
            name: name.into(),
            store,
            kind: kind.clone(),
            entities: entities.clone(),
            loads: Waiting::default(),
            writes: Waiting::default(),
            is_failing: false.into(),
        }
    }

    pub fn is_loading(&self) -> bool {
        self.loads.has_task.get()
    }

    pub fn load(self: &Rc<Self>, index: usize) {
        self.enlist(index, |storage| &storage.loads, Self::load_batch);
    }

    pub fn write(self: &Rc<Self>, index: usize) {
        self.enlist(index, |storage| &storage.writes, Self::write_batch);
    }

    /// `run_batch` returns whether any message has waited for the batch.
    fn enlist(
        self: &Rc<Self>,
        index: usize,
        list: fn(&Self) -> &Waiting,
        run_batch: impl AsyncFn(&Self) -> bool + 'static,
    ) {
        list(self).indices.borrow_mut().push_back(index);
        if list(self).has_task.replace(true) {
            return;
        }
        let storage = self.clone();
        actix::spawn(async move {
            let mut unawaited = 0;
            while !list(&storage).indices.borrow().is_empty() {
                let hold = Hold::new(&storage.kind.rank_state.handle);
                let start = Instant::now();
                unawaited = if run_batch(&storage).await { 0 } else { unawaited + 1 };
                // The entities of that batch may have more to write.
                yield_once().await;
                drop(hold);
                if unawaited > UNAWAITED_BATCHES {
                    tokio::time::sleep(start.elapsed() + Duration::from_millis(1)).await;
                }
            }
            list(&storage).indices.take();
            list(&storage).has_task.set(false);
        });
    }

    async fn load_batch(&self) -> bool {
        let count = self.loads.indices.borrow().len().min(BATCH_ENTITIES);
        let indices = Vec::from_iter(self.loads.indices.borrow_mut().drain(..count));
        let keys = indices.iter().map(|&index| Some(self.entities.borrow().get(index)?.key.clone()));
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else { return true };
        let states = self.checked(self.store.load(&self.name, &keys).await, count, "load");
        for (index, state) in indices.into_iter().zip(states) {
            if let Some(entity) = self.entities.borrow_mut().get_mut(index) {
                entity.loaded(state);
            }
        }
        true
    }

    async fn write_batch(&self) -> bool {
        let mut indices = Vec::new();
        let mut writes = Vec::new();
        let mut bytes = 0;
        let mut is_awaited = false;
        while indices.len() < BATCH_ENTITIES && bytes < BATCH_BYTES {
            let Some(index) = self.writes.indices.borrow_mut().pop_front() else { break };
            let entities = &mut *self.entities.borrow_mut();
            let Some(entity) = entities.get_mut(index) else { return true };
            is_awaited |= entity.has_outcomes();
            let stored = entity.begin_write();
            bytes += stored.state.len();
            indices.push(index);
            writes.push((entity.key.clone(), stored));
        }
        let accepted = self.checked(self.store.write(&self.name, &writes).await, writes.len(), "write");
        let fenced = |is_accepted| {
            ensure!(
                is_accepted,
                Store,
                "the store has a later version than this job has read, probably from another job"
            );
            Ok(())
        };
        for (index, accepted) in indices.into_iter().zip(accepted) {
            if let Some(entity) = self.entities.borrow_mut().get_mut(index) {
                entity.written(accepted.and_then(fenced));
            }
        }
        is_awaited
    }

    /// Returns a result for each of the batch's entities.
    fn checked<T>(&self, outcome: Result<Vec<T>, BoxError>, count: usize, verb: &str) -> Vec<Result<T>> {
        let cause = match outcome {
            Ok(results) if results.len() == count => {
                self.is_failing.set(false);
                return results.into_iter().map(Ok).collect();
            }
            Ok(results) => error!(Store, "it gave {} results for {count} keys", results.len()),
            Err(cause) => Error::application(cause),
        };
        if !self.is_failing.replace(true) {
            let EntityKind { rank_state, label, .. } = &*self.kind;
            warn(format_args!(
                "rank {} cannot {verb} {label}: {cause}; requests fail until it can",
                rank_state.handle.rank
            ));
        }
        (0..count).map(|_| Err(error!(Store, "the store cannot {verb} it: {cause}"))).collect()
    }
}
