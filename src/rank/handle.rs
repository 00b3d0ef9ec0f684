//! The part of a rank that its other threads can reach.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use actix::System;
use bytesize::ByteSize;
use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::job::Job;
use super::state::RankState;
use super::unawaited::Failures;
use crate::base::{Error, Rank, Result, error, lock};
use crate::bridge::{Address, Bridge, Stopped, fingerprint};
use crate::observe::{Activity, Notes, Recorder, WaitClock};
use crate::remote::ActorTypes;
use crate::runtime::{Heartbeat, StopFlag, TransportKind};
use crate::transport::{HostPosition, SeededRng};

/// Work for the bridge's next turn.
type Command = Box<dyn FnOnce(&mut Bridge) + Send>;

/// With more than this many bytes waiting for the rank's thread, `try_send` from another finds no room.
const COMMAND_ROOM: u64 = 64 << 10;

/// The rank of each actix system; `None` once it has ended. A rank's arbiters share its system.
static SYSTEMS: Mutex<BTreeMap<usize, Option<Arc<RankHandle>>>> = Mutex::new(BTreeMap::new());

pub(crate) struct RankHandle {
    pub rank: Rank,
    pub size: usize,
    pub job: Arc<Job>,
    pub clock: WaitClock,
    pub notes: Notes,
    pub stop: StopFlag,
    pub heartbeat: Heartbeat,
    pub actor_types: Mutex<ActorTypes>,
    pub stopped: Mutex<Stopped>,
    pub(crate) failures: Failures,
    recorder: Option<Box<Recorder>>,
    /// Reasons why the rank is not quiet, although its thread may have nothing to run.
    holds: AtomicUsize,
    /// `None` once the rank has ended.
    commands: Mutex<Option<Vec<Command>>>,
    has_commands: AtomicBool,
    command_bytes: AtomicU64,
    full_flows: Mutex<FxHashSet<Address>>,
    progress: OnceLock<Waker>,
}

impl RankHandle {
    /// Made on the rank's own thread, in its runtime.
    pub(crate) fn new(job: Arc<Job>, rank: Rank) -> Arc<Self> {
        let (settings, start) = (&job.settings, (job.transport != TransportKind::Sim).then_some(job.start));
        let recorder = || Box::new(Recorder::new(rank, settings.trace.is_some(), start));
        Arc::new(Self {
            rank,
            size: job.size,
            recorder: settings.is_recorded().then(recorder),
            job,
            clock: WaitClock::default(),
            notes: Notes::default(),
            stop: StopFlag::default(),
            heartbeat: Heartbeat::default(),
            actor_types: Mutex::default(),
            stopped: Mutex::default(),
            failures: Failures::default(),
            holds: AtomicUsize::new(0),
            commands: Mutex::new(Some(Vec::new())),
            has_commands: AtomicBool::new(false),
            command_bytes: AtomicU64::new(0),
            full_flows: Mutex::default(),
            progress: OnceLock::new(),
        })
    }

    pub(crate) fn register(self: &Arc<Self>, system: usize) {
        lock(&SYSTEMS).insert(system, Some(self.clone()));
        self.job.monitor.watch(self);
    }

    pub(crate) fn unregister(&self, system: usize) {
        lock(&SYSTEMS).insert(system, None);
        let unrun = lock(&self.commands).take();
        drop(unrun);
        self.stop.raise();
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.commands).is_none()
    }

    /// The rank that this thread belongs to; `Some(None)` if that has ended.
    pub fn find() -> Option<Option<Arc<Self>>> {
        match RankState::current() {
            Some(rank_state) => Some(Some(rank_state.handle.clone())),
            None => lock(&SYSTEMS).get(&System::try_current()?.id()).cloned(),
        }
    }

    /// `None` if the rank has ended.
    pub fn current() -> Option<Arc<Self>> {
        Self::find().expect("a remote address was used on a thread that is no rank's or arbiter's; use `World::handle`")
    }

    pub fn position_on_host(&self) -> HostPosition {
        self.job.place.unwrap_or(HostPosition { first: Rank::ROOT, sharers: self.size, number: self.rank.0 })
    }

    /// Only in a simulator whose delays vary: seeded choices of an order that ranktor does not promise.
    pub fn rng(&self, purpose: &str) -> Option<SeededRng> {
        let sim = &self.job.settings.sim;
        let varies = self.job.transport == TransportKind::Sim && sim.delay.start() != sim.delay.end();
        varies.then(|| SeededRng::new(fingerprint((sim.seed.unwrap_or(0), self.rank, purpose))))
    }

    pub fn has_failed(&self) -> bool {
        self.job.failure().is_some()
    }

    /// Ends the job.
    pub fn fail(&self, error: Error) {
        self.job.fail(error.on_rank(self.rank.0));
    }

    #[inline]
    pub fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_deref()
    }

    /// `None`, at next to no cost, unless the rank is recorded.
    #[inline]
    pub fn start_span(&self) -> Option<Instant> {
        self.recorder().map(|_| Instant::now())
    }

    #[inline]
    pub fn end_span(&self, start: Option<Instant>, activity: Activity, name: impl Display) {
        if let Some((start, recorder)) = start.zip(self.recorder()) {
            recorder.span(activity, &name, start);
        }
    }

    /// `None` on any thread but the rank's own.
    #[inline]
    pub fn rank_state(&self) -> Option<std::rc::Rc<RankState>> {
        RankState::current().filter(|rank_state| std::ptr::eq(&*rank_state.handle, self))
    }

    /// Does this at once on the rank's thread, and in the bridge's next turn from any other.
    #[inline]
    pub fn with_bridge(&self, act: impl FnOnce(&mut Bridge) + Send + 'static) {
        match self.rank_state() {
            Some(rank_state) => act(&mut rank_state.bridge()),
            None => self.send_command(Box::new(act)),
        }
    }

    pub fn send_command(&self, command: Command) {
        if let Some(commands) = lock(&self.commands).as_mut() {
            commands.push(command);
            self.has_commands.store(true, Ordering::SeqCst);
        }
        self.wake_progress();
    }

    /// Has the rank's thread send a message that another has encoded.
    pub fn send_message(self: Arc<Self>, cost: u64, send: impl FnOnce(&mut Bridge) + Send + 'static) -> Result<()> {
        // No one message reaches the limit by itself.
        let limit = self.job.settings.queue_limit;
        let length = cost.min(limit / 2);
        if self.command_bytes.fetch_add(length, Ordering::Relaxed) > limit {
            self.command_bytes.fetch_sub(length, Ordering::Relaxed);
            return Err(error!(
                Limit,
                "other threads have sent more than {} while the rank's own was busy; use `feed`, which waits, or raise \
                 RANKTOR_QUEUE_LIMIT",
                ByteSize(limit)
            ));
        }
        self.clone().send_command(Box::new(move |bridge| {
            self.command_bytes.fetch_sub(length, Ordering::Relaxed);
            send(bridge);
        }));
        Ok(())
    }

    #[inline]
    pub fn has_commands(&self) -> bool {
        self.has_commands.load(Ordering::SeqCst)
    }

    pub fn take_commands(&self) -> Vec<Command> {
        let mut commands = lock(&self.commands);
        self.has_commands.store(false, Ordering::SeqCst);
        commands.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The bridge tells other threads which flows are full.
    pub fn note_room(&self, flow: Address, has_room: bool) {
        let mut full = lock(&self.full_flows);
        if has_room {
            full.remove(&flow)
        } else {
            full.insert(flow)
        };
    }

    /// What another thread can know of a flow's credit. `None` if there is no such rank, or the actor has stopped.
    pub fn has_room(&self, flow: Address) -> Option<bool> {
        // Only the bridge knows where an element lives, so any full flow to its array counts.
        let is_shared =
            |full: &Address| flow.element().is_some() && full.element().is_none() && full.actor == flow.actor;
        let is_full = lock(&self.full_flows).iter().any(|full| *full == flow || is_shared(full));
        (flow.at_home().rank.0 < self.size && !lock(&self.stopped).contains(flow))
            .then_some(self.command_bytes.load(Ordering::Relaxed) < COMMAND_ROOM && !is_full)
    }

    #[inline]
    pub fn register_progress(&self, waker: &Waker) {
        self.progress.get_or_init(|| waker.clone());
    }

    pub fn wake_progress(&self) {
        if let Some(waker) = self.progress.get() {
            waker.wake_by_ref();
        }
    }

    #[inline]
    pub fn hold(&self) {
        self.holds.fetch_add(1, Ordering::SeqCst);
    }

    /// The rank's own thread looks at the holds before it parks. Any other has to wake it.
    #[inline]
    pub fn release(&self) {
        if self.holds.fetch_sub(1, Ordering::SeqCst) == 1 && self.rank_state().is_none() {
            self.wake_progress();
        }
    }

    /// A thread sends its errands before it releases its hold, so they are looked at in the other order.
    pub fn is_held(&self) -> bool {
        self.holds.load(Ordering::SeqCst) > 0 || self.has_commands()
    }
}
