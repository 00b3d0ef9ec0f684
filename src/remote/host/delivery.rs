//! Decodes a message, calls its handler, and sends the reply.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use actix::dev::MessageResponse;
use actix::{
    Actor, ActorContext, ActorState, Arbiter, AsyncContext, Context, Handler, MessageResult, ResponseFuture,
    SyncContext, System,
};
use futures_util::future::{BoxFuture, LocalBoxFuture};
use scopeguard::ScopeGuard;
use tokio::sync::oneshot;

use super::responder::Responder;
use crate::base::{Error, HandlerNames, Rank, Result, RunningCode, as_handler, contain, error};
use crate::bridge::{Attachments, Following, Header, Parcel, RequestId, Unfinished, decode};
use crate::observe::{Activity, Note};
use crate::rank::{Hold, RankHandle};
use crate::remote::message::RemoteMessage;

/// An actix context, which may want no further message for now.
#[doc(hidden)]
pub trait Pausing {
    /// Whether several threads, each with an actor of its own, share the address.
    const IS_POOL: bool;

    fn is_pausing(&self) -> bool;

    fn watch_for_stop<F: Future<Output = ()> + 'static>(&mut self, watcher: impl FnOnce() -> F);
}

impl<A: Actor<Context = Self>> Pausing for Context<A> {
    const IS_POOL: bool = false;

    #[inline]
    fn is_pausing(&self) -> bool {
        self.waiting()
    }

    fn watch_for_stop<F: Future<Output = ()> + 'static>(&mut self, watcher: impl FnOnce() -> F) {
        self.spawn(actix::fut::wrap_future(watcher()));
    }
}

impl<A: Actor<Context = Self>> Pausing for SyncContext<A> {
    const IS_POOL: bool = true;

    fn is_pausing(&self) -> bool {
        self.state() == ActorState::Stopping
    }

    /// actix replaces such an actor when it stops, so its address lasts.
    fn watch_for_stop<F: Future<Output = ()> + 'static>(&mut self, _: impl FnOnce() -> F) {}
}

/// Takes the reply of a handler that returns it at once, for a requester on the same thread. The request is then left
/// unanswered, and the requester can use it for its next delivery.
#[derive(Default)]
pub(crate) struct ImmediateReply {
    pub parcel: Parcel,
    /// `Some` once the reply has been encoded into the parcel.
    pub outcome: Option<Result<()>>,
}

/// The messages behind a delivery that has no request and no attachments. Those with the same header go to the same
/// handler in one loop, which spares each of them the way through the inbox and the actor's list of messages.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub following: Following<'a>,
    pub unfinished: &'a Unfinished,
    /// The credit that is owed to the sender.
    pub credit: &'a Cell<u64>,
    /// How many more messages may be taken.
    pub left: &'a Cell<u32>,
}

impl<'a> Batch<'a> {
    #[inline(always)]
    fn next(&mut self, header: Header) -> Option<&'a [u8]> {
        let left = self.left.get().checked_sub(1).filter(|_| !self.unfinished.is_full())?;
        let record = self.following.pop_alike(header)?;
        self.left.set(left);
        self.credit.update(|credit| credit + header.cost());
        Some(record)
    }
}

/// An encoded message that is about to be handled.
#[doc(hidden)]
pub struct Delivery<'a> {
    pub(crate) responder: &'a Arc<Responder>,
    pub(crate) sender: Rank,
    pub(crate) header: Header,
    pub(crate) record: &'a [u8],
    pub(crate) attachments: Attachments,
    pub(crate) immediate: Option<&'a mut ImmediateReply>,
    pub(crate) batch: Option<&'a Batch<'a>>,
}

impl<'a> Delivery<'a> {
    #[inline]
    pub(crate) fn new(responder: &'a Arc<Responder>, sender: Rank, header: Header, parcel: &'a Parcel) -> Self {
        Self {
            responder,
            sender,
            header,
            record: &parcel.record,
            attachments: parcel.attachments.clone(),
            immediate: None,
            batch: None,
        }
    }

    /// Passes the delivery to `dispatch`, and fails its request if that panics under supervision.
    #[inline(always)]
    pub(crate) fn guarded(&mut self, dispatch: impl FnOnce(&mut Self)) {
        let Self { responder, sender, header, .. } = *self;
        let guard = scopeguard::guard(header.request(), |request| responder.refuse_panicked(sender, request));
        dispatch(self);
        ScopeGuard::into_inner(guard);
    }

    #[inline]
    pub fn method(&self) -> u16 {
        self.header.method
    }

    #[inline]
    pub fn handle<A, M>(&mut self, actor: &mut A, context: &mut A::Context, names: HandlerNames)
    where
        A: Handler<M, Result: 'static, Context: Pausing>,
        M: RemoteMessage,
    {
        let responder: &Responder = self.responder;
        let mut record = self.record;
        // `self.header` has just been stored in parts, so loading it whole would stall. The two differ only in an
        // element's request, and elements get no batches.
        let header = Header::of(record);
        let meter = responder.meter(self.header.method);
        let mut batch = self.batch.copied();
        as_handler(
            names,
            #[inline(always)]
            || loop {
                let timing = responder.observe(meter, self.sender, names);
                let cost = header.cost() + self.attachments.size();
                let response =
                    decode::<M>(record, self.attachments.take()).map(|message| actor.handle(message, context));
                drop(timing);
                match response {
                    Ok(response) => self.respond::<A, M>(response, context, names, cost),
                    Err(error) => refuse(responder, self.sender, self.header.request(), error),
                }
                let batch = batch.as_mut().filter(|_| !context.is_pausing());
                let Some(next) = batch.and_then(|batch| batch.next(header)) else { return };
                record = next;
            },
        );
    }

    /// Refuses a method that the actor does not list. Only an address that was deserialised as another type causes
    /// this.
    #[cold]
    pub fn reject<A>(&self) {
        let error =
            error!(Encoding, "rank {} sent a `{}` a message that it does not list", self.sender, type_name::<A>());
        refuse(self.responder, self.sender, self.header.request(), error);
    }

    /// No user code runs after the reply is sent, so a handler that panics cannot have replied already.
    #[inline(always)]
    fn respond<A, M>(&mut self, response: A::Result, context: &mut A::Context, names: HandlerNames, cost: u64)
    where
        A: Handler<M, Result: 'static>,
        M: RemoteMessage,
    {
        let requester = self.header.request().map(|request| (self.sender, request));
        let encode = move |reply: &M::Result| requester.map(|_| Parcel::of(reply));
        // Most handlers return the reply itself. The compiler resolves these type tests, which save a channel.
        let any: &dyn Any = &response;
        if let Some(reply) =
            any.downcast_ref::<M::Result>().or_else(|| Some(&any.downcast_ref::<MessageResult<M>>()?.0))
        {
            if let Some(immediate) = &mut self.immediate {
                let outcome = immediate.parcel.encode(0, reply);
                drop(response);
                immediate.outcome = Some(outcome);
                return;
            }
            let reply = encode(reply);
            drop(response);
            return answer(self.responder, requester, reply);
        }
        // actix would spawn a `ResponseFuture` itself, and its panic could then be neither attributed nor contained.
        let mut response = Some(response);
        let any: &mut dyn Any = &mut response;
        if let Some(future) = any.downcast_mut::<Option<ResponseFuture<M::Result>>>().and_then(Option::take) {
            let reply = run_future_as_handler(future, names, self.responder.handle.clone());
            let later = async move { reply.await.map_or_else(|panic| Some(Err(panic)), |reply| encode(&reply)) };
            return self.spawn_answer(names, cost, Box::pin(later));
        }
        let (sender, mut receiver) = oneshot::channel();
        response.expect("not a future").handle(context, Some(sender));
        if let Ok(reply) = receiver.try_recv().map(|reply| encode(&reply)) {
            return answer(self.responder, requester, reply);
        }
        let later = async move {
            // `try_recv` has used up a channel that was closed already.
            if receiver.is_terminated() { None } else { encode(&receiver.await.ok()?) }
        };
        self.spawn_answer_anywhere(names, cost, Box::pin(later));
    }

    /// The reply is boxed, so that tokio's task is not compiled again for each type of message.
    #[inline(never)]
    fn spawn_answer(&self, names: HandlerNames, cost: u64, reply: LocalBoxFuture<'static, Option<Result<Parcel>>>) {
        actix::spawn(self.answer_later(names, cost, reply));
    }

    /// The same, also on a thread of a pool, which has no arbiter.
    #[inline(never)]
    fn spawn_answer_anywhere(&self, names: HandlerNames, cost: u64, reply: BoxFuture<'static, Option<Result<Parcel>>>) {
        let later = self.answer_later(names, cost, reply);
        match Arbiter::try_current() {
            Some(_) => drop(actix::spawn(later)),
            None => drop(System::current().arbiter().spawn(later)),
        }
    }

    fn answer_later<F>(&self, names: HandlerNames, cost: u64, reply: F) -> impl Future<Output = ()> + use<F>
    where
        F: Future<Output = Option<Result<Parcel>>>,
    {
        let responder = self.responder.clone();
        let _hold = Hold::noted(&self.responder.handle, Note::Unanswered(names));
        let weight = responder.unfinished.add(cost);
        let requester = self.header.request().map(|request| (self.sender, request));
        let unanswered = requester.is_none().then_some(self.header.method);
        let mut pending = PendingReply { responder, weight, requester, _hold };
        async move {
            let reply = reply.await.map(|reply| reply.map_err(|error| error.on_rank(pending.responder.handle.rank.0)));
            answer(&pending.responder, pending.requester.take(), reply);
            if let Some((holder, method)) = pending.responder.holder.as_ref().zip(unanswered) {
                holder.hold_unanswered(method);
            }
            drop(pending);
        }
    }
}

#[cold]
fn refuse(responder: &Responder, sender: Rank, request: Option<RequestId>, error: Error) {
    match request {
        Some(request) => responder.reply(sender, request, Err(error)),
        None => responder.handle.fail(error),
    }
}

/// A reply that is still to come. If its task is dropped with its arbiter, the requester gets an error.
struct PendingReply {
    responder: Arc<Responder>,
    /// The handler's share of the weight in [`Unfinished`].
    weight: u64,
    requester: Option<(Rank, RequestId)>,
    _hold: Hold,
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if self.responder.unfinished.remove(self.weight) {
            self.responder.handle.send_command(Box::new(self.responder.resume_later()));
        }
        // Once the job has failed, an error reply might be reported instead of the real cause.
        if self.requester.is_some() && !self.responder.handle.has_failed() {
            answer(&self.responder, self.requester, None);
        }
    }
}

/// Polls a handler's future under the same name and panic containment as the handler itself.
pub(crate) fn run_future_as_handler<T>(
    mut future: ResponseFuture<T>,
    names: HandlerNames,
    handle: Arc<RankHandle>,
) -> impl Future<Output = Result<T>> {
    let contained = RunningCode::current() == RunningCode::SupervisedActor;
    poll_fn(move |cx| {
        let start = handle.start_span();
        let poll = || future.as_mut().poll(cx);
        let polled =
            as_handler(names, || if contained { contain(poll) } else { Ok(handle.run_as(RunningCode::Actor, poll)) });
        handle.end_span(start, Activity::Handler, format_args!("{}, {}, its future", names.0, names.1));
        polled.map_or_else(|panic| Poll::Ready(Err(panic)), |poll| poll.map(Ok))
    })
}

/// Sends the reply, if one was requested. A `reply` of `None` means that the actor ended in the middle of the request.
///
/// Only the test is inlined. A call here would cost a message that wants no reply a third of its time.
#[inline(always)]
fn answer(responder: &Responder, requester: Option<(Rank, RequestId)>, reply: Option<Result<Parcel>>) {
    if let Some((rank, request)) = requester {
        answer_request(responder, rank, request, reply);
    }
}

#[inline(never)]
fn answer_request(responder: &Responder, rank: Rank, request: RequestId, reply: Option<Result<Parcel>>) {
    match reply {
        Some(reply) => responder.reply(rank, request, reply),
        None => responder.reply_stopped(rank, request),
    }
}
