//! The part of a rank that only its own thread touches, and how any thread finds its rank and that rank's bridge.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::System;
use rustc_hash::FxHashMap;

use super::handle::RankHandle;
use crate::base::{Result, fingerprint, lock};
use crate::bridge::{ActorId, Bridge, Claim, Parcel, Port, ProgressState, RankStatus};
use crate::transport::Transport;

thread_local! {
    static CURRENT: RefCell<Option<Rc<RankState>>> = const { RefCell::new(None) };
    /// The rank whose offloaded work runs on this thread.
    static SERVED: RefCell<Option<Arc<RankHandle>>> = const { RefCell::new(None) };
}

/// The number of collectives called so far in each scope.
#[derive(Default)]
pub(crate) struct Calls(RefCell<FxHashMap<u64, u64>>);

impl Calls {
    /// Returns the id of the next collective in this scope.
    pub fn next(&self, scope: u64) -> u64 {
        let mut calls = self.0.borrow_mut();
        let count = calls.entry(scope).or_default();
        *count += 1;
        fingerprint((scope, *count))
    }
}

pub(crate) struct RankState {
    pub handle: Arc<RankHandle>,
    pub progress: Rc<ProgressState>,
    pub calls: Calls,
    /// Whether the closure of the job, or of an embedded rank's call, is running.
    pub is_in_closure: Cell<bool>,
    /// How long ago the job was asked to stop, as the watchdog counts time.
    pub stopping_for: Cell<Duration>,
    services: RefCell<FxHashMap<TypeId, Box<dyn Any>>>,
    names: RefCell<Vec<Rc<Claim>>>,
}

impl RankState {
    /// `start_built_in` is called when the first message for a built-in actor arrives.
    pub fn new(handle: Arc<RankHandle>, transport: Box<dyn Transport>, start_built_in: fn(ActorId)) -> Rc<Self> {
        let port = Port::new(handle.status.clone(), transport);
        let bridge = Bridge::new(port, handle.commands.clone(), handle.rng("messages"), start_built_in);
        Rc::new(Self {
            handle,
            progress: Rc::new(ProgressState::new(bridge)),
            calls: Calls::default(),
            is_in_closure: Cell::default(),
            stopping_for: Cell::default(),
            services: RefCell::default(),
            names: RefCell::default(),
        })
    }

    /// Stops the actor of an array that was closed long ago, and drops all that is kept for it.
    pub fn forget(&self, array: ActorId) {
        let receiver = self.bridge().inbound.receiver(array);
        self.with_bridge(|bridge| bridge.inbound.forget(&mut bridge.outbound, array));
        receiver.inspect(|receiver| receiver.stop());
    }

    /// Combines the replies of a group or an array that this rank has created.
    pub fn fold(&self, actor: ActorId, method: u16, mut replies: Vec<Parcel>) -> Result<Option<Parcel>> {
        if replies.len() < 2 {
            return Ok(replies.pop());
        }
        let actor_type = lock(&self.handle.actor_types).of(actor);
        let mut fold = actor_type.expect("this rank has created the actors").fold(method);
        replies.iter_mut().try_for_each(|reply| fold.add(reply))?;
        fold.finish()
    }

    /// Returns the rank that runs on this thread. Addresses are `Copy` and hold no reference, so they find it here.
    #[inline]
    pub fn current() -> Option<Rc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Makes this the rank that runs on this thread, for as long as the result lives.
    pub(crate) fn enter(self: &Rc<Self>) -> impl Sized + use<> {
        Self::current().inspect(|outer| outer.progress.leave_thread());
        RankStatus::set_current(Some(&self.handle.status));
        scopeguard::guard(CURRENT.replace(Some(self.clone())), |outer| {
            Self::current().inspect(|left| left.progress.leave_thread());
            RankStatus::set_current(outer.as_ref().map(|outer| &*outer.handle.status));
            drop(CURRENT.replace(outer));
        })
    }

    /// Borrows the bridge. The borrow must never be held across an await or a call to the user's code.
    #[inline]
    pub fn bridge(&self) -> RefMut<'_, Bridge> {
        self.progress.bridge()
    }

    /// Borrows the bridge for a call that needs several of its parts.
    #[inline]
    pub fn with_bridge<R>(&self, work: impl FnOnce(&mut Bridge) -> R) -> R {
        work(&mut self.bridge())
    }

    /// See [`World::poll`](super::World::poll).
    pub fn poll(&self) {
        self.handle.heartbeat.beat();
        self.progress.poll_device();
        let mut bridge = self.bridge();
        while bridge.poll() {}
        bridge.port().wake();
    }

    /// Polls the bridge and lets the rank's actors run, between two parts of a long computation of ranktor's own.
    pub async fn yield_now(&self) {
        self.poll();
        yield_once().await;
    }

    /// Returns this rank's single `T`, which is created on first use. The built-in actors keep their addresses here.
    pub fn service<T: Clone + 'static>(&self, start: impl FnOnce() -> T) -> T {
        let known = self.services.borrow().get(&TypeId::of::<T>()).and_then(|any| any.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let service = start();
            self.services.borrow_mut().insert(TypeId::of::<T>(), Box::new(service.clone()));
            service
        })
    }

    /// Draws a number that the simulator's seed decides. Returns `None` where [`RankHandle::rng`] does.
    pub fn draw(&self, choices: RangeInclusive<u64>) -> Option<u64> {
        let rng = self.service(|| Rc::new(RefCell::new(self.handle.rng("draws"))));
        rng.borrow_mut().as_mut().map(|rng| rng.among(choices))
    }

    /// Keeps a name claimed until the job ends.
    pub fn keep(&self, claim: Rc<Claim>) {
        self.names.borrow_mut().push(claim);
    }

    /// Drops the rank's references to all its actors.
    pub(crate) fn release_actors(&self) {
        self.bridge().inbound.release_actors();
        drop(self.services.take());
    }
}

/// Lets the thread's other tasks run. tokio's `yield_now` would wait until its driver next runs, which a spinning
/// progress loop delays.
pub(crate) async fn yield_once() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return std::task::Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}

/// The rank of each actix system, or `None` once it has ended. A rank's arbiters share its system.
static SYSTEMS: Mutex<BTreeMap<usize, Option<Arc<RankHandle>>>> = Mutex::new(BTreeMap::new());

impl RankHandle {
    pub fn register(self: &Arc<Self>, system: usize) {
        lock(&SYSTEMS).insert(system, Some(self.clone()));
        self.job.monitor.watch(&self.status);
    }

    pub fn unregister(&self, system: usize) {
        lock(&SYSTEMS).insert(system, None);
        self.commands.close();
        self.job.monitor.forget(&self.status);
        let _may_be_set = self.stop_request.set(());
    }

    /// Makes this thread belong to the rank while `work` runs.
    pub fn adopt_thread<R>(self: Arc<Self>, work: impl FnOnce() -> R) -> R {
        let _restores = scopeguard::guard(SERVED.replace(Some(self)), |outer| SERVED.set(outer));
        work()
    }

    /// Returns the rank that this thread belongs to: `None` if there is none, and `Some(None)` if it has ended.
    pub fn find() -> Option<Option<Arc<Self>>> {
        match RankState::current() {
            Some(rank_state) => Some(Some(rank_state.handle.clone())),
            None if let Ok(Some(served)) = SERVED.try_with(|served| served.borrow().clone()) => Some(Some(served)),
            None => lock(&SYSTEMS).get(&System::try_current()?.id()).cloned(),
        }
    }

    /// Returns this thread's rank, or `None` if that has ended. Panics on a thread that belongs to no rank.
    pub fn current() -> Option<Arc<Self>> {
        Self::find().expect("a remote address was used on a thread that does not belong to a job; use `World::handle`")
    }

    /// Returns `None` on any thread but the rank's own.
    #[inline]
    pub fn rank_state(&self) -> Option<Rc<RankState>> {
        RankState::current().filter(|rank_state| std::ptr::eq(&*rank_state.handle, self))
    }

    /// Runs `act` at once on the rank's own thread. From any other thread, queues it for the progress loop's next
    /// iteration.
    #[inline]
    pub fn with_bridge(&self, act: impl FnOnce(&mut Bridge) + Send + 'static) {
        match self.rank_state() {
            Some(rank_state) => act(&mut rank_state.bridge()),
            None => self.send_command(Box::new(act)),
        }
    }
}
