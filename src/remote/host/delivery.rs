//! One message from the inbox to its handler, and the reply back.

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
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::inbox::Inbox;
use super::published::StopWatcher;
use crate::base::{Error, Rank, Result, error};
use crate::bridge::{Attachments, Header, Parcel, RequestId, decode};
use crate::observe::{Activity, Note};
use crate::rank::{Hold, RankHandle};
use crate::remote::traits::RemoteMessage;
use crate::runtime::{RunningCode, contain};

/// An actor's type and its message's.
pub(crate) type HandlerNames = &'static (&'static str, &'static str);

thread_local! {
    static CURRENT_HANDLER: Cell<Option<HandlerNames>> = const { Cell::new(None) };
}

/// The remote message whose handler runs on this thread.
pub(crate) fn current_handler() -> Option<HandlerNames> {
    CURRENT_HANDLER.get()
}

/// The same, after a panic has ended that handler.
pub(crate) fn take_current_handler() -> Option<HandlerNames> {
    CURRENT_HANDLER.take()
}

/// An actix context, which may want no further message for now.
#[doc(hidden)]
pub trait Pausing {
    /// Whether several threads, each with an actor of its own, share the address.
    const IS_POOL: bool;

    fn is_pausing(&self) -> bool;

    fn post_sentinel(&mut self, sentinel: impl FnOnce() -> StopWatcher);
}

impl<A: Actor<Context = Self>> Pausing for Context<A> {
    const IS_POOL: bool = false;

    #[inline]
    fn is_pausing(&self) -> bool {
        self.waiting()
    }

    fn post_sentinel(&mut self, sentinel: impl FnOnce() -> StopWatcher) {
        self.spawn(actix::fut::wrap_future(sentinel()));
    }
}

impl<A: Actor<Context = Self>> Pausing for SyncContext<A> {
    const IS_POOL: bool = true;

    fn is_pausing(&self) -> bool {
        self.state() == ActorState::Stopping
    }

    /// actix replaces such an actor when it stops, so its address lasts.
    fn post_sentinel(&mut self, _: impl FnOnce() -> StopWatcher) {}
}

/// An encoded message that is due.
#[doc(hidden)]
pub struct Delivery<'a> {
    pub(crate) inbox: &'a Arc<Inbox>,
    pub(crate) sender: Rank,
    pub(crate) header: Header,
    pub(crate) record: &'a [u8],
    pub(crate) attachments: Attachments,
}

impl<'a> Delivery<'a> {
    pub(crate) fn new(inbox: &'a Arc<Inbox>, sender: Rank, header: Header, letter: &'a Parcel) -> Self {
        Self { inbox, sender, header, record: &letter.record, attachments: letter.attachments.clone() }
    }

    #[inline]
    pub fn method(&self) -> u16 {
        self.header.method
    }

    #[inline]
    pub fn handle<A, M>(mut self, actor: &mut A, context: &mut A::Context, names: HandlerNames)
    where
        A: Handler<M, Result: 'static>,
        M: RemoteMessage,
    {
        CURRENT_HANDLER.with(|current_handler| current_handler.set(Some(names)));
        let timing = self.inbox.is_recorded.then(|| Timing {
            inbox: self.inbox,
            sender: self.sender,
            names,
            start: Instant::now(),
        });
        let cost = self.header.cost() + self.attachments.size();
        let response = decode::<M>(self.record, self.attachments.take()).map(|message| actor.handle(message, context));
        drop(timing);
        match response {
            Ok(response) => self.respond::<A, M>(response, context, names, cost),
            Err(error) => self.refuse(error),
        }
        CURRENT_HANDLER.with(|current_handler| current_handler.set(None));
    }

    /// Only an address that was deserialised as another type leads here.
    #[cold]
    pub fn reject<A>(self) {
        let error =
            error!(Encoding, "rank {} sent a `{}` a message that it does not list", self.sender, type_name::<A>());
        self.refuse(error);
    }

    #[cold]
    fn refuse(self, error: Error) {
        let (handle, sender) = (&self.inbox.handle, self.sender);
        match self.header.request() {
            Some(request) => handle.with_bridge(move |bridge| bridge.reply(sender, request, Err(error))),
            None => handle.fail(error),
        }
    }

    /// Nothing of the user's runs once the answer is given, so a request whose handler panics has none.
    #[inline]
    fn respond<A, M>(self, response: A::Result, context: &mut A::Context, names: HandlerNames, cost: u64)
    where
        A: Handler<M, Result: 'static>,
        M: RemoteMessage,
    {
        let asker = self.header.request().map(|request| (self.sender, request));
        let encode = move |reply: &M::Result| asker.map(|_| Parcel::of(reply));
        // Most handlers return the reply itself. These tests of type are settled by the compiler, and save a channel.
        let any: &dyn Any = &response;
        if let Some(reply) =
            any.downcast_ref::<M::Result>().or_else(|| Some(&any.downcast_ref::<MessageResult<M>>()?.0))
        {
            let reply = encode(reply);
            drop(response);
            return answer(self.inbox, asker, reply);
        }
        // actix would give this a task of its own, where its panic could be neither named nor contained.
        let mut response = Some(response);
        let any: &mut dyn Any = &mut response;
        if let Some(future) = any.downcast_mut::<Option<ResponseFuture<M::Result>>>().and_then(Option::take) {
            let reply = as_handler(future, names, self.inbox.handle.clone());
            let later = async move { reply.await.map_or_else(|panic| Some(Err(panic)), |reply| encode(&reply)) };
            return drop(actix::spawn(self.answer_later(names, cost, later)));
        }
        let (sender, mut receiver) = oneshot::channel();
        response.expect("not a future").handle(context, Some(sender));
        if let Ok(reply) = receiver.try_recv().map(|reply| encode(&reply)) {
            return answer(self.inbox, asker, reply);
        }
        let later = self.answer_later(names, cost, async move {
            // `try_recv` has used up a channel that was closed already.
            if receiver.is_terminated() { None } else { encode(&receiver.await.ok()?) }
        });
        match Arbiter::try_current() {
            Some(_) => drop(actix::spawn(later)),
            None => drop(System::current().arbiter().spawn(later)),
        }
    }

    fn answer_later<F>(&self, names: HandlerNames, cost: u64, reply: F) -> impl Future<Output = ()> + use<F>
    where
        F: Future<Output = Option<Result<Parcel>>>,
    {
        let (inbox, _hold) = (self.inbox.clone(), Hold::noted(&self.inbox.handle, Note::Unanswered(names)));
        let weight = inbox.unfinished.add(cost);
        let mut owed =
            PendingReply { inbox, weight, asker: self.header.request().map(|request| (self.sender, request)), _hold };
        async move {
            let reply = reply.await.map(|reply| reply.map_err(|error| error.on_rank(owed.inbox.handle.rank.0)));
            answer(&owed.inbox, owed.asker.take(), reply);
            drop(owed);
        }
    }
}

/// Records a handler when it ends, also by a panic. Otherwise every later arrow of its flow would be one off.
struct Timing<'a> {
    inbox: &'a Inbox,
    sender: Rank,
    names: HandlerNames,
    start: Instant,
}

impl Drop for Timing<'_> {
    #[cold]
    fn drop(&mut self) {
        let (Inbox { handle, actor: id, .. }, (actor, message)) = (self.inbox, self.names);
        if let Some(recorder) = handle.recorder() {
            let suffix = self.inbox.suffix.get().map_or("", |suffix| suffix);
            recorder.handled(&format_args!("{actor}, {message}{suffix}"), self.start, (self.sender, handle.rank, *id));
        }
    }
}

/// An answer that is still to come. If its task is dropped with its arbiter, the asker gets an error.
struct PendingReply {
    inbox: Arc<Inbox>,
    /// Among the actor's unfinished handlers.
    weight: u64,
    asker: Option<(Rank, RequestId)>,
    _hold: Hold,
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if self.inbox.unfinished.remove(self.weight) {
            let actor = self.inbox.actor;
            self.inbox.handle.send_command(Box::new(move |bridge| bridge.resume_later(actor)));
        }
        // After a failure, the asker's error might be reported in its place.
        if self.asker.is_some() && !self.inbox.handle.has_failed() {
            answer(&self.inbox, self.asker, None);
        }
    }
}

/// Runs a handler's future as the handler itself ran.
fn as_handler<T>(
    mut future: ResponseFuture<T>,
    names: HandlerNames,
    handle: Arc<RankHandle>,
) -> impl Future<Output = Result<T>> {
    let contained = RunningCode::current() == RunningCode::SupervisedActor;
    poll_fn(move |cx| {
        CURRENT_HANDLER.set(Some(names));
        let (start, poll) = (handle.start_span(), || future.as_mut().poll(cx));
        let polled = if contained { contain(poll) } else { Ok(RunningCode::Actor.run(&handle, poll)) };
        handle.end_span(start, Activity::Handler, format_args!("{}, {}, its future", names.0, names.1));
        CURRENT_HANDLER.set(None);
        polled.map_or_else(|panic| Poll::Ready(Err(panic)), |poll| poll.map(Ok))
    })
}

/// With no reply, the actor has ended in the middle of the request.
#[inline]
fn answer(inbox: &Inbox, asker: Option<(Rank, RequestId)>, reply: Option<Result<Parcel>>) {
    if let Some((rank, request)) = asker {
        let actor = inbox.actor;
        inbox.handle.with_bridge(move |bridge| {
            let reply = reply.unwrap_or_else(|| Err(bridge.unanswered(actor)));
            bridge.reply(rank, request, reply);
        });
    }
}
