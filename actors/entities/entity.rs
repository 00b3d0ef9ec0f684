//! One live entity: its instances, which come and go, and what the store has of it.
//!
//! The last snapshot is the entity's state. An instance that panics, or that stops outside a handler, may have changed
//! more than that, so the replies that no snapshot covers fail. The next instance starts from the snapshot. If the
//! store fails, the snapshot is discarded too, and the state is loaded again.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::inbox::{EntityInbox, EntityKind};
use super::replies::Outcomes;
use super::state_form::adds_nothing;
use super::stores::Stored;
use crate::base::{Error, Result, contain, error, warn};
use crate::bridge::Parcel;
use crate::rank::Hold;
use crate::remote::{ActorHost, Instance, Intake, QueueWaker};

/// An entity handles at most this many messages in one time slice, unless an urgent one may come.
const SLICE_MESSAGES: u32 = 16;

/// Makes the instance for a key from the inbox's state, or a new one if it has none, and takes its first snapshot.
pub(super) type Start = dyn Fn(&String, &Rc<Intake<EntityInbox>>) -> Result<Box<dyn Instance<EntityInbox>>>;

/// What an entity knows of its store.
#[derive(Default)]
pub(super) struct Durability {
    is_loaded: bool,
    /// Whether the entity is in a list for the store, or in a batch.
    is_pending: bool,
    /// The stored version and state. Version 0 means that the store has none.
    version: u64,
    state: Vec<u8>,
    /// The state that is being written, and the outcomes that it covers.
    writing: Option<(Vec<u8>, Outcomes)>,
}

/// What an entity needs from its table after a time slice.
#[derive(PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    Load,
    Write,
    Deactivation,
}

pub(super) struct Entity {
    pub key: String,
    host: ActorHost<EntityInbox>,
    pub queue_waker: Arc<QueueWaker>,
    waker: Waker,
    /// `None` if there is no store.
    durability: Option<Box<Durability>>,
    /// Keeps the job from being quiet while the entity has messages left, is in `ctx.wait`, or has outcomes to write.
    hold: Option<Hold>,
    /// The number of the table's sweeps since the entity's last message.
    pub idle_sweeps: u8,
}

impl Entity {
    pub fn new(
        kind: &Rc<EntityKind>,
        key: String,
        state: Option<Parcel>,
        is_stored: bool,
        queue_waker: Arc<QueueWaker>,
    ) -> Self {
        let waker = Waker::from(queue_waker.clone());
        let host = ActorHost::vacant(EntityInbox::new(kind, state, waker.clone()));
        Self { key, host, queue_waker, waker, durability: is_stored.then(Box::default), hold: None, idle_sweeps: 0 }
    }

    pub fn inbox(&self) -> &EntityInbox {
        &self.host.intake.source
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Describes the entity for a stall report, if it keeps the job from being quiet.
    pub fn describe_work(&self) -> Option<String> {
        let is_at_store = self.durability.as_ref().is_some_and(|durability| durability.is_pending);
        let work = if is_at_store {
            "waits for its store"
        } else {
            self.hold.as_ref().map(|_| "is in `ctx.wait` or behind")?
        };
        Some(format!("{} {work}", self.name()))
    }

    fn name(&self) -> String {
        format!("the key {:?} of {}", self.key, self.inbox().kind.label)
    }

    fn named(&self, error: Error) -> Error {
        error.after(format_args!("{}: ", self.name())).on_rank(self.inbox().kind.rank_state.handle.rank.0)
    }

    /// Runs one time slice. With `is_expired`, the entity asks to be deactivated if nothing keeps it.
    pub fn run(&mut self, start: &Start, mut is_woken: bool, is_expired: bool) -> Need {
        if let Some(durability) = self.durability.as_mut().filter(|durability| !durability.is_loaded) {
            let is_needed = self.host.intake.source.has_queued();
            return match durability.is_pending {
                true => Need::Nothing,
                false if is_needed => {
                    durability.is_pending = true;
                    Need::Load
                }
                false => Need::Deactivation,
            };
        }
        if !self.host.is_alive() && self.inbox().has_queued() {
            self.start(start);
            is_woken = true;
        }
        let mut is_idle = false;
        if self.host.is_alive() && is_expired && !self.inbox().has_queued() {
            let outcome = self.host.try_is_idle(&self.host.intake.source.kind.rank_state.handle.clone(), &self.waker);
            is_idle = *outcome.as_ref().unwrap_or(&false);
            self.inbox().poll.has_last_snapshot.set(false);
            self.after_poll(outcome.map(drop));
            is_woken = true;
        }
        if self.host.is_alive() {
            self.run_instance(is_woken);
        } else {
            self.inbox().cover_replies();
        }
        self.settle(is_idle || !self.host.is_alive())
    }

    fn start(&mut self, start: &Start) {
        let is_durable = self.is_unchanged();
        match contain(|| start(&self.key, &self.host.intake)).flatten() {
            Ok(instance) => self.host.start(|_| instance),
            Err(error) => return self.inbox().refuse_queued(&self.named(error)),
        }
        let inbox = &self.host.intake.source;
        inbox.poll.has_taken.set(false);
        inbox.poll.is_waiting.set(false);
        if let Some(durability) = self.durability.as_mut().filter(|_| is_durable)
            && let Some(state) = inbox.state.borrow().as_ref()
            && adds_nothing(&durability.state, &state.record)
        {
            durability.state.clone_from(&state.record);
        }
    }

    /// Whether the store has the last snapshot.
    fn is_unchanged(&self) -> bool {
        let state = self.inbox().state.borrow();
        self.durability.as_ref().zip(state.as_ref()).is_some_and(|(durability, state)| durability.state == state.record)
    }

    /// `is_woken` says that a future or a timer may run, or that a reply needs a snapshot.
    fn run_instance(&mut self, is_woken: bool) {
        let inbox = self.inbox();
        // The reply of a handler that has just left `ctx.wait` needs its snapshot before the next handler can wait
        // again.
        let yields = inbox.poll.is_waiting.get();
        inbox.poll.budget.set(match (yields, inbox.kind.of.has_urgent()) {
            (true, _) => 0,
            (false, true) => 1,
            (false, false) => SLICE_MESSAGES,
        });
        inbox.set_running(true);
        self.poll();
        let poll = &self.inbox().poll;
        let drains = poll.drains.get();
        if self.host.is_alive() && (drains > 1 || drains == 1 && is_woken) {
            poll.budget.set(0);
            poll.wants_snapshot.set(true);
            self.poll();
        }
        let inbox = self.inbox();
        inbox.set_running(false);
        if inbox.has_queued() && !inbox.poll.is_waiting.get() {
            let waker = self.waker.clone();
            if yields { drop(actix::spawn(async { waker.wake() })) } else { waker.wake() }
        }
    }

    fn poll(&mut self) {
        let intake = self.host.intake.clone();
        let EntityInbox { poll, kind, .. } = &intake.source;
        poll.drains.set(0);
        poll.is_waiting.set(true);
        poll.has_last_snapshot.set(false);
        kind.rank_state.handle.heartbeat.beat();
        let outcome = self.host.try_poll(&kind.rank_state.handle, &self.waker);
        self.after_poll(outcome);
    }

    /// Deals with an instance that has ended, or has to.
    #[inline]
    fn after_poll(&mut self, outcome: Result<()>) {
        let poll = &self.inbox().poll;
        let error = match (outcome, poll.failure.take()) {
            (Err(error), _) | (_, Some(error)) => {
                let error = self.named(error);
                warn(format_args!("{error}; the entity starts again from its state before that"));
                error
            }
            _ if self.host.is_alive() => return,
            _ if poll.has_last_snapshot.get() => return poll.is_waiting.set(false),
            _ => self.named(error!(Stopped, "it stopped outside a handler, so its last changes were not kept")),
        };
        self.discard_instance(&error);
        // An instance that ends before its first message would do so again.
        if !self.inbox().poll.has_taken.get() {
            self.inbox().refuse_queued(&error);
        }
    }

    fn discard_instance(&mut self, error: &Error) {
        self.inbox().void_replies(error, self.waker.clone());
        self.stop();
    }

    /// Runs the actor's `stopping` and `stopped`.
    pub fn stop(&mut self) {
        self.inbox().poll.is_waiting.set(false);
        if let Err(panic) = contain(|| self.host.stop()) {
            warn(self.named(panic));
        }
    }

    /// Confirms the outcomes whose state is safe, and says what is left to do.
    fn settle(&mut self, may_leave: bool) -> Need {
        let inbox = &self.host.intake.source;
        let rank_state = &inbox.kind.rank_state;
        let is_busy = inbox.has_queued() || inbox.poll.is_waiting.get();
        self.hold = is_busy.then(|| self.hold.take().unwrap_or_else(|| Hold::new(&rank_state.handle)));
        let covered = &mut *inbox.covered.borrow_mut();
        if let Some((durability, state)) = self.durability.as_mut().zip(inbox.state.borrow().as_ref()) {
            let mut need = Need::Nothing;
            match &mut durability.writing {
                Some((writing, outcomes)) if *writing == state.record => outcomes.append(covered),
                None if !durability.is_pending && durability.state != state.record => {
                    durability.is_pending = true;
                    need = Need::Write;
                }
                _ => {}
            }
            if durability.is_pending {
                if !covered.is_empty() {
                    self.hold.get_or_insert_with(|| Hold::new(&rank_state.handle));
                }
                return need;
            }
        }
        covered.confirm(rank_state);
        if may_leave && !is_busy && !inbox.has_unfinished_handlers() { Need::Deactivation } else { Need::Nothing }
    }
}

/// The calls of the tasks that use the store.
impl Entity {
    fn durability(&mut self) -> &mut Durability {
        self.durability.as_mut().expect("the entity has a store")
    }

    pub fn loaded(&mut self, stored: Result<Option<Stored>>) {
        self.durability().is_pending = false;
        match stored {
            Ok(stored) => {
                let parcel = stored.as_ref().map(|stored| Parcel { record: stored.state.clone(), ..Parcel::default() });
                self.inbox().state.replace(parcel);
                let Stored { version, state } = stored.unwrap_or_default();
                *self.durability() = Durability { is_loaded: true, version, state, ..Durability::default() };
            }
            Err(error) => self.inbox().refuse_queued(&self.named(error)),
        }
        self.wake();
    }

    /// Whether a message's outcome waits for the next write. Otherwise only timers have changed the state.
    pub fn has_outcomes(&self) -> bool {
        !self.inbox().covered.borrow().is_empty()
    }

    /// Returns the last snapshot as the next version.
    pub fn begin_write(&mut self) -> Stored {
        let state = self.inbox().state.borrow().as_ref().expect("only a state is written").record.clone();
        self.durability().writing = Some((state.clone(), self.inbox().covered.take()));
        Stored { version: self.durability().version + 1, state }
    }

    pub fn written(&mut self, outcome: Result<()>) {
        let kind = self.inbox().kind.clone();
        let durability = self.durability();
        let (state, mut outcomes) = durability.writing.take().expect("the entity is being written");
        match outcome {
            Ok(()) => {
                *durability =
                    Durability { is_loaded: true, version: durability.version + 1, state, ..Durability::default() };
                outcomes.confirm(&kind.rank_state);
            }
            Err(error) => {
                *durability = Durability::default();
                let error = self.named(error);
                outcomes.append(&mut self.inbox().covered.borrow_mut());
                outcomes.fail(&kind.rank_state.handle, kind.of, &error);
                self.inbox().state.take();
                self.hold = None;
                self.discard_instance(&error);
            }
        }
        if !self.host.is_alive() || self.has_outcomes() || !self.is_unchanged() {
            self.wake();
        } else if !self.inbox().has_queued() && !self.inbox().poll.is_waiting.get() {
            self.hold = None;
        }
    }
}
