//! The part of a rank that only its own thread touches.

use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::handle::RankHandle;
use crate::base::{Result, lock};
use crate::bridge::{ActorId, Bridge, Claim, Parcel, fingerprint};
use crate::remote::{ActorType, Combiner, Remote};
use crate::transport::Transport;

thread_local! {
    static CURRENT: RefCell<Option<Rc<RankState>>> = const { RefCell::new(None) };
}

/// Work outside the bridge whose end has to be looked for, as a GPU's has. The progress loop does that in every turn.
pub(crate) trait Poller {
    /// True if anything has begun or ended since the last call.
    fn poll(&self) -> bool;

    fn is_busy(&self) -> bool;

    /// The rank stops running for now. The thread may be its host program's, which has a current GPU of its own.
    fn leave_thread(&self);
}

/// By the method of a message.
type Combiners = fn(u16) -> Option<Combiner>;

/// The number of collectives called so far in each scope.
#[derive(Default)]
pub(crate) struct Calls(RefCell<FxHashMap<u64, u64>>);

impl Calls {
    /// Names the next one.
    pub fn next(&self, scope: u64) -> u64 {
        let mut calls = self.0.borrow_mut();
        let count = calls.entry(scope).or_default();
        *count += 1;
        fingerprint((scope, *count))
    }
}

pub(crate) struct RankState {
    pub handle: Arc<RankHandle>,
    /// How long the thread should sleep the next time that it has nothing to run.
    pub nap: Cell<Option<Duration>>,
    /// Where a message is encoded before it goes to the bridge.
    pub scratch: RefCell<Parcel>,
    pub poller: OnceCell<Arc<dyn Poller>>,
    bridge: RefCell<Bridge>,
    pub calls: Calls,
    services: RefCell<FxHashMap<TypeId, Box<dyn Any>>>,
    /// How the replies of each group and array combine.
    combiners: RefCell<FxHashMap<ActorId, Combiners>>,
    names: RefCell<Vec<Rc<Claim>>>,
}

impl RankState {
    pub(crate) fn new(handle: Arc<RankHandle>, transport: Box<dyn Transport>) -> Rc<Self> {
        Rc::new(Self {
            bridge: RefCell::new(Bridge::new(handle.clone(), transport)),
            handle,
            nap: Cell::new(None),
            scratch: RefCell::default(),
            poller: OnceCell::new(),
            calls: Calls::default(),
            services: RefCell::default(),
            combiners: RefCell::default(),
            names: RefCell::default(),
        })
    }

    /// The rank that runs on this thread. Addresses are `Copy`, so this is how they find it.
    #[inline]
    pub fn current() -> Option<Rc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Makes this the rank that runs on this thread, for as long as the result lives.
    pub(crate) fn enter(self: &Rc<Self>) -> impl Sized + use<> {
        struct Entered(Option<Rc<RankState>>);

        impl Drop for Entered {
            fn drop(&mut self) {
                let rank_state = CURRENT.replace(self.0.take());
                rank_state
                    .iter()
                    .filter_map(|rank_state| rank_state.poller.get())
                    .for_each(|poller| poller.leave_thread());
            }
        }

        Entered(CURRENT.replace(Some(self.clone())))
    }

    /// Never held across an await or a call to the user's code.
    #[inline]
    pub fn bridge(&self) -> RefMut<'_, Bridge> {
        self.bridge.borrow_mut()
    }

    /// True if it had news.
    #[inline]
    pub fn poll_device(&self) -> bool {
        self.poller.get().is_some_and(|poller| poller.poll())
    }

    /// See [`World::poll`](super::World::poll).
    pub fn poll(&self) {
        self.handle.heartbeat.beat();
        self.poll_device();
        let mut bridge = self.bridge();
        while bridge.turn() {}
        bridge.wake();
    }

    /// Between two parts of a long job of ranktor's own: moves messages, and lets the rank's actors run.
    pub async fn yield_now(&self) {
        self.poll();
        // `yield_now` would wait for a turn of tokio's driver, which a spinning bridge delays.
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

    /// This rank's one `T`, made on first use. The built-in actors keep their addresses here.
    pub fn service<T: Clone + 'static>(&self, start: impl FnOnce() -> T) -> T {
        let known = self.services.borrow().get(&TypeId::of::<T>()).and_then(|any| any.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let service = start();
            self.services.borrow_mut().insert(TypeId::of::<T>(), Box::new(service.clone()));
            service
        })
    }

    /// A group or an array of `A`s has been created here.
    pub fn know<A: Remote>(&self, actor: ActorId, label: String) {
        self.combiners.borrow_mut().insert(actor, A::combiner);
        lock(&self.handle.actor_types).add_named(actor, ActorType::of::<A>(), label);
    }

    /// Stops the actor of an array that was closed long ago, and drops all that is kept for it.
    pub fn forget(&self, array: ActorId) {
        let resident = self.bridge().resident(array);
        self.bridge().forget(array);
        resident.inspect(|resident| resident.stop());
        self.combiners.borrow_mut().remove(&array);
    }

    /// Combines replies of a group or an array that this rank has created.
    pub fn fold(&self, actor: ActorId, method: u16, mut replies: Vec<Parcel>) -> Result<Option<Parcel>> {
        if replies.len() < 2 {
            return Ok(replies.pop());
        }
        let Combiner(fold) = self.combiners.borrow()[&actor](method).expect("only such replies are asked for");
        fold(replies).map(Some)
    }

    /// Keeps a name taken until the job ends.
    pub fn keep(&self, claim: Rc<Claim>) {
        self.names.borrow_mut().push(claim);
    }

    /// Lets go of every actor.
    pub(crate) fn release_actors(&self) {
        self.bridge().release_actors();
        drop(self.services.take());
    }
}
