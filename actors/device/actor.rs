//! The device actor and its address.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use actix::{Actor, Addr, Context, Handler, Message};

use super::backend::Backend;
use super::checked::Release;
use super::schedule::OperationId;
use super::state::{DeviceState, Submit};
use super::store::Use;
use crate::actors::kernel::BufferId;
use crate::base::{Error, ErrorKind, Result, lock};
use crate::rank::RankHandle;

/// What the actor shares with its address. Requests wait here and not in actix's mailbox, so that a synchronous call on
/// the rank's thread can handle those before its own.
struct Shared {
    state: Mutex<DeviceState>,
    requests: Mutex<VecDeque<Request>>,
    /// The number of requests, which can be read without the lock.
    queued: AtomicUsize,
    /// The operations that wait for memory, which they get in this order.
    short: Mutex<VecDeque<(OperationId, Submit)>>,
    /// Whether a task is allocating for them.
    is_allocating: AtomicBool,
    /// How many of them synchronous calls have started.
    started_now: AtomicUsize,
}

struct DeviceActor(Arc<Shared>);

impl Actor for DeviceActor {
    type Context = Context<Self>;
}

enum Request {
    Submit(Submit),
    Release(Release),
    Free(BufferId),
}

/// Tells the actor that a request has been queued.
#[derive(Message)]
#[rtype(result = "()")]
struct Queued;

/// The device actor's address. While no request is queued, one that starts no allocation and no waiting operation is
/// handled at once, by its sender.
pub(super) struct DeviceAddress {
    addr: Addr<DeviceActor>,
    shared: Weak<Shared>,
    handle: Arc<RankHandle>,
}

impl DeviceAddress {
    pub fn start(handle: Arc<RankHandle>, backend: Arc<dyn Backend>, limit: u64) -> Self {
        let state = Mutex::new(DeviceState::new(backend, limit));
        let shared = Arc::new(Shared {
            state,
            requests: Mutex::default(),
            queued: AtomicUsize::new(0),
            short: Mutex::default(),
            is_allocating: false.into(),
            started_now: 0.into(),
        });
        Self { shared: Arc::downgrade(&shared), addr: DeviceActor(shared).start(), handle }
    }

    pub fn submit(&self, submit: Submit) {
        self.request(submit, Request::Submit, DeviceState::has_memory, |state, submit| {
            state.enter(submit).into_iter().for_each(|(id, submit)| state.grant(id, submit, Ok(())));
        });
    }

    pub fn release(&self, release: Release) {
        let is_plain = |state: &DeviceState, _: &_| !state.has_waiting();
        self.request(release, Request::Release, is_plain, |state, release| drop(state.finish(release)));
    }

    pub fn free(&self, buffer: BufferId) {
        self.post(Request::Free(buffer));
    }

    /// Handles all queued requests, starts the operations that only lacked memory, and then calls `work`. This is for
    /// the rank's own thread.
    pub fn now<T>(&self, work: impl FnOnce(&mut DeviceState) -> T) -> Result<T> {
        let shared = self.shared.upgrade().ok_or_else(Error::ended)?;
        while shared.handle_next() || shared.allocate_next_now() {}
        Ok(work(&mut lock(&shared.state)))
    }

    /// Says which buffers hold the memory, as a clause to append to an out-of-memory error.
    pub fn holdings(&self) -> String {
        self.now(|state| state.holdings()).unwrap_or_default()
    }

    #[inline]
    fn request<M>(
        &self,
        message: M,
        wrap: fn(M) -> Request,
        is_plain: impl FnOnce(&DeviceState, &M) -> bool,
        handle: impl FnOnce(&mut DeviceState, M),
    ) {
        let shared = self.handle.is_current().then(|| self.shared.upgrade()).flatten();
        let idle = shared.as_ref().filter(|shared| shared.queued.load(Ordering::Acquire) == 0);
        // The lock is taken if this request comes from the handling of another.
        match idle.and_then(|shared| shared.state.try_lock().ok()).filter(|state| is_plain(state, &message)) {
            Some(mut state) => handle(&mut state, message),
            None => self.post(wrap(message)),
        }
    }

    fn post(&self, request: Request) {
        let Some(shared) = self.shared.upgrade() else { return };
        shared.queued.fetch_add(1, Ordering::AcqRel);
        lock(&shared.requests).push_back(request);
        self.addr.do_send(Queued);
    }
}

impl Shared {
    /// Returns false if no request is queued.
    fn handle_next(self: &Arc<Self>) -> bool {
        let Some(request) = lock(&self.requests).pop_front() else { return false };
        let state = &mut *lock(&self.state);
        self.queued.fetch_sub(1, Ordering::AcqRel);
        match request {
            Request::Submit(submit) => {
                state.enter(submit).into_iter().for_each(|(id, next)| self.start(state, id, next))
            }
            Request::Release(release) => {
                state.finish(release).into_iter().for_each(|(id, next)| self.start(state, id, next))
            }
            Request::Free(buffer) => state.free(buffer),
        }
        true
    }

    /// A GPU's driver is slow to allocate, so an operation that lacks memory there waits while the rank goes on.
    fn start(self: &Arc<Self>, state: &mut DeviceState, id: OperationId, submit: Submit) {
        if state.has_memory(&submit) || state.backend().properties().blocks_thread {
            let allocated = state.allocate_all(&submit);
            return state.grant(id, submit, allocated);
        }
        lock(&self.short).push_back((id, submit));
        if !self.is_allocating.swap(true, Ordering::Relaxed) {
            actix::spawn(self.clone().allocate_in_order());
        }
    }

    /// Returns false if no operation waits for memory, or if the first cannot have it yet.
    fn allocate_next_now(&self) -> bool {
        let state = &mut *lock(&self.state);
        let next = lock(&self.short).pop_front_if(|(_, submit)| state.allocate_all(submit).is_ok());
        self.started_now.fetch_add(next.is_some().into(), Ordering::Relaxed);
        next.map(|(id, submit)| state.grant(id, submit, Ok(()))).is_some()
    }

    /// An operation that runs out of memory waits until freed memory is returned, and tries once more. No later
    /// operation takes that memory first.
    async fn allocate_in_order(self: Arc<Self>) {
        while let Some(uses) = { lock(&self.short).front().map(|(_, submit)| submit.uses.clone()) } {
            let started = self.started_now.load(Ordering::Relaxed);
            let mut allocated = self.allocate(&uses).await;
            if allocated.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Memory) {
                let returned = lock(&self.state).when_spare_is_returned();
                returned.await;
                allocated = self.allocate(&uses).await;
            }
            // A synchronous call may have started the operation meanwhile.
            let same = lock(&self.short).pop_front_if(|_| self.started_now.load(Ordering::Relaxed) == started);
            same.into_iter().for_each(|(id, submit)| lock(&self.state).grant(id, submit, allocated.clone()));
        }
        self.is_allocating.store(false, Ordering::Relaxed);
    }

    async fn allocate(&self, uses: &[Use]) -> Result<()> {
        let backend = lock(&self.state).backend().clone();
        for used in uses {
            while lock(&self.state).may_allocate(used)? {
                let allocated = backend.allocate_later(used.store.bytes).await;
                lock(&self.state).add_copy(used, allocated)?;
            }
        }
        Ok(())
    }
}

impl Handler<Queued> for DeviceActor {
    type Result = ();

    fn handle(&mut self, _: Queued, _: &mut Context<Self>) {
        self.0.handle_next();
    }
}
