//! The device actor and its address.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use actix::fut::wrap_future;
use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message};

use super::backend::Backend;
use super::checked::Release;
use super::schedule::OperationId;
use super::state::{DeviceState, Submit};
use crate::actors::kernel::BufferId;
use crate::base::{ErrorKind, lock};
use crate::rank::RankHandle;

struct DeviceActor {
    state: Arc<Mutex<DeviceState>>,
    queued: Arc<AtomicUsize>,
}

impl Actor for DeviceActor {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "()")]
enum Request {
    Submit(Submit),
    Release(Release),
    Free(BufferId),
}

/// The device actor's address. While the actor's mailbox is empty, a request that starts no allocation and no waiting
/// operation is handled at once, by its sender.
pub(super) struct DeviceAddress {
    addr: Addr<DeviceActor>,
    state: Weak<Mutex<DeviceState>>,
    /// The number of requests in the mailbox.
    queued: Arc<AtomicUsize>,
    handle: Arc<RankHandle>,
}

impl DeviceAddress {
    pub fn start(handle: Arc<RankHandle>, backend: Arc<dyn Backend>, limit: u64) -> Self {
        let state = Arc::new(Mutex::new(DeviceState::new(backend, limit)));
        let queued = Arc::<AtomicUsize>::default();
        Self {
            state: Arc::downgrade(&state),
            addr: DeviceActor { state, queued: queued.clone() }.start(),
            queued,
            handle,
        }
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

    /// Says which buffers hold the memory, as a clause to append to an out-of-memory error.
    pub async fn holdings(&self) -> String {
        self.addr.send(Holdings).await.unwrap_or_default()
    }

    #[inline]
    fn request<M>(
        &self,
        message: M,
        wrap: fn(M) -> Request,
        is_plain: impl FnOnce(&DeviceState, &M) -> bool,
        handle: impl FnOnce(&mut DeviceState, M),
    ) {
        let is_idle = self.handle.is_current() && self.queued.load(Ordering::Acquire) == 0;
        let state = is_idle.then(|| self.state.upgrade()).flatten();
        // The lock is taken if this request comes from the handling of another.
        match state.as_ref().and_then(|state| state.try_lock().ok()).filter(|state| is_plain(state, &message)) {
            Some(mut state) => handle(&mut state, message),
            None => self.post(wrap(message)),
        }
    }

    fn post(&self, request: Request) {
        self.queued.fetch_add(1, Ordering::AcqRel);
        // actix's `send` could be overtaken by a later `do_send`.
        self.addr.do_send(request);
    }
}

impl Handler<Request> for DeviceActor {
    type Result = ();

    fn handle(&mut self, request: Request, context: &mut Context<Self>) {
        let state = &mut *lock(&self.state);
        self.queued.fetch_sub(1, Ordering::AcqRel);
        match request {
            Request::Submit(submit) => {
                state.enter(submit).into_iter().for_each(|(id, submit)| start(state, id, submit, context));
            }
            Request::Release(release) => {
                state.finish(release).into_iter().for_each(|(id, submit)| start(state, id, submit, context));
            }
            Request::Free(buffer) => state.free(buffer),
        }
    }
}

/// An operation that runs out of memory waits until freed memory is returned, and tries once more.
fn start(state: &mut DeviceState, id: OperationId, submit: Submit, context: &mut Context<DeviceActor>) {
    let allocated = state.allocate_all(&submit);
    let is_short = allocated.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Memory);
    let Some(returned) = is_short.then(|| state.when_spare_is_returned()).flatten() else {
        return state.grant(id, submit, allocated);
    };
    context.spawn(wrap_future(returned).map(move |(), actor: &mut DeviceActor, _| {
        let state = &mut *lock(&actor.state);
        let allocated = state.allocate_all(&submit);
        state.grant(id, submit, allocated);
    }));
}

#[derive(Message)]
#[rtype(result = "String")]
struct Holdings;

impl Handler<Holdings> for DeviceActor {
    type Result = String;

    fn handle(&mut self, _: Holdings, _: &mut Context<Self>) -> String {
        lock(&self.state).holdings()
    }
}
