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

use super::{Inbox, RemoteMessage, Sentinel};
use crate::bridge::{Attachments, Header, Parcel, RequestId, decode};
use crate::error::{Error, Result, error};
use crate::observe::{Activity, Note};
use crate::rank::Rank;
use crate::runtime::{Code, Hold, Home, contain};

/// An actor's type and its message's.
pub(crate) type Names = &'static (&'static str, &'static str);

thread_local! {
    static IN_HAND: Cell<Option<Names>> = const { Cell::new(None) };
}

/// The remote message whose handler runs on this thread.
pub(crate) fn in_hand() -> Option<Names> {
    IN_HAND.get()
}

/// The same, after a panic has ended that handler.
pub(crate) fn take_in_hand() -> Option<Names> {
    IN_HAND.take()
}

/// An actix context, which may want no further message for now.
#[doc(hidden)]
pub trait Pausing {
    /// Whether several threads, each with an actor of its own, share the address.
    const IS_POOL: bool;

    fn is_pausing(&self) -> bool;

    fn post_sentinel(&mut self, sentinel: impl FnOnce() -> Sentinel);
}

impl<A: Actor<Context = Self>> Pausing for Context<A> {
    const IS_POOL: bool = false;

    #[inline]
    fn is_pausing(&self) -> bool {
        self.waiting()
    }

    fn post_sentinel(&mut self, sentinel: impl FnOnce() -> Sentinel) {
        self.spawn(actix::fut::wrap_future(sentinel()));
    }
}

impl<A: Actor<Context = Self>> Pausing for SyncContext<A> {
    const IS_POOL: bool = true;

    fn is_pausing(&self) -> bool {
        self.state() == ActorState::Stopping
    }

    /// actix replaces such an actor when it stops, so its address lasts.
    fn post_sentinel(&mut self, _: impl FnOnce() -> Sentinel) {}
}

/// An encoded message that is due.
#[doc(hidden)]
pub struct Delivery<'a> {
    pub(super) inbox: &'a Arc<Inbox>,
    pub(super) sender: Rank,
    pub(super) header: Header,
    pub(super) record: &'a [u8],
    pub(super) attachments: Attachments,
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
    pub fn handle<A, M>(mut self, actor: &mut A, context: &mut A::Context, names: Names)
    where
        A: Handler<M, Result: 'static>,
        M: RemoteMessage,
    {
        IN_HAND.with(|in_hand| in_hand.set(Some(names)));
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
        IN_HAND.with(|in_hand| in_hand.set(None));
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
        let (home, sender) = (&self.inbox.home, self.sender);
        match self.header.request() {
            Some(request) => home.with_bridge(move |bridge| bridge.reply(sender, request, Err(error))),
            None => home.fail(error),
        }
    }

    /// Nothing of the user's runs once the answer is given, so a request whose handler panics has none.
    #[inline]
    fn respond<A, M>(self, response: A::Result, context: &mut A::Context, names: Names, cost: u64)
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
            let reply = as_handler(future, names, self.inbox.home.clone());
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

    fn answer_later<F>(&self, names: Names, cost: u64, reply: F) -> impl Future<Output = ()> + use<F>
    where
        F: Future<Output = Option<Result<Parcel>>>,
    {
        let (inbox, _hold) = (self.inbox.clone(), Hold::noted(&self.inbox.home, Note::Unanswered(names)));
        let weight = inbox.unfinished.add(cost);
        let mut owed =
            Owed { inbox, weight, asker: self.header.request().map(|request| (self.sender, request)), _hold };
        async move {
            let reply = reply.await.map(|reply| reply.map_err(|error| error.on_rank(owed.inbox.home.rank.0)));
            answer(&owed.inbox, owed.asker.take(), reply);
            drop(owed);
        }
    }
}

/// Records a handler when it ends, also by a panic. Otherwise every later arrow of its flow would be one off.
struct Timing<'a> {
    inbox: &'a Inbox,
    sender: Rank,
    names: Names,
    start: Instant,
}

impl Drop for Timing<'_> {
    #[cold]
    fn drop(&mut self) {
        let (Inbox { home, actor: id, .. }, (actor, message)) = (self.inbox, self.names);
        if let Some(recorder) = home.recorder() {
            let suffix = self.inbox.suffix.get().map_or("", |suffix| suffix);
            recorder.handled(&format_args!("{actor}, {message}{suffix}"), self.start, (self.sender, home.rank, *id));
        }
    }
}

/// An answer that is still to come. If its task is dropped with its arbiter, the asker gets an error.
struct Owed {
    inbox: Arc<Inbox>,
    /// Among the actor's unfinished handlers.
    weight: u64,
    asker: Option<(Rank, RequestId)>,
    _hold: Hold,
}

impl Drop for Owed {
    fn drop(&mut self) {
        if self.inbox.unfinished.remove(self.weight) {
            let actor = self.inbox.actor;
            self.inbox.home.send_errand(Box::new(move |bridge| bridge.resume_later(actor)));
        }
        // After a failure, the asker's error might be reported in its place.
        if self.asker.is_some() && !self.inbox.home.has_failed() {
            answer(&self.inbox, self.asker, None);
        }
    }
}

/// Runs a handler's future as the handler itself ran.
fn as_handler<T>(mut future: ResponseFuture<T>, names: Names, home: Arc<Home>) -> impl Future<Output = Result<T>> {
    let contained = Code::current() == Code::SupervisedActor;
    poll_fn(move |cx| {
        IN_HAND.set(Some(names));
        let (start, poll) = (home.start_span(), || future.as_mut().poll(cx));
        let polled = if contained { contain(poll) } else { Ok(Code::Actor.run(&home, poll)) };
        home.end_span(start, Activity::Handler, format_args!("{}, {}, its future", names.0, names.1));
        IN_HAND.set(None);
        polled.map_or_else(|panic| Poll::Ready(Err(panic)), |poll| poll.map(Ok))
    })
}

/// With no reply, the actor has ended in the middle of the request.
#[inline]
fn answer(inbox: &Inbox, asker: Option<(Rank, RequestId)>, reply: Option<Result<Parcel>>) {
    if let Some((rank, request)) = asker {
        let actor = inbox.actor;
        inbox.home.with_bridge(move |bridge| {
            let reply = reply.unwrap_or_else(|| Err(bridge.unanswered(actor)));
            bridge.reply(rank, request, reply);
        });
    }
}
