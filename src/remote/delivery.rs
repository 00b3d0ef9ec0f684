//! One message from the inbox to its handler, and the reply back.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::sync::Arc;

use actix::dev::MessageResponse;
use actix::{
    Actor, ActorContext, ActorState, Arbiter, AsyncContext, Context, Handler, MessageResult, SyncContext, System,
};
use serde::Serialize;
use tokio::sync::oneshot;

use super::{Inbox, RemoteMessage};
use crate::bridge::{Attachments, Header, Parcel, RequestId, decode};
use crate::error::{Error, error};
use crate::rank::Rank;
use crate::runtime::Hold;

/// An actor's type and its message's.
type Names = &'static (&'static str, &'static str);

thread_local! {
    static IN_HAND: Cell<Option<Names>> = const { Cell::new(None) };
}

/// The remote message whose handler is running on this thread.
pub(crate) fn in_hand() -> Option<Names> {
    IN_HAND.get()
}

/// An actix context, which may want no further message for now.
#[doc(hidden)]
pub trait Pausing {
    fn is_pausing(&self) -> bool;
}

impl<A: Actor<Context = Self>> Pausing for Context<A> {
    #[inline]
    fn is_pausing(&self) -> bool {
        self.waiting()
    }
}

impl<A: Actor<Context = Self>> Pausing for SyncContext<A> {
    fn is_pausing(&self) -> bool {
        self.state() == ActorState::Stopping
    }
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

impl Delivery<'_> {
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
        match decode::<M>(self.record, self.attachments.take()) {
            Ok(message) => {
                let response = actor.handle(message, context);
                self.respond::<A, M>(response, context);
            }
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

    #[inline]
    fn respond<A, M>(self, response: A::Result, context: &mut A::Context)
    where
        A: Handler<M, Result: 'static>,
        M: RemoteMessage,
    {
        let asker = self.header.request().map(|request| (self.sender, request));
        // Most handlers return the reply itself. These tests of type are settled by the compiler, and save a channel.
        let any: &dyn Any = &response;
        if let Some(reply) =
            any.downcast_ref::<M::Result>().or_else(|| Some(&any.downcast_ref::<MessageResult<M>>()?.0))
        {
            return answer(self.inbox, asker, Some(reply));
        }
        let (sender, mut receiver) = oneshot::channel();
        response.handle(context, Some(sender));
        if let Ok(reply) = receiver.try_recv() {
            return answer(self.inbox, asker, Some(&reply));
        }
        let (inbox, hold) = (self.inbox.clone(), Hold::new(&self.inbox.home));
        let later = async move {
            // `try_recv` has used up a channel that was closed already.
            let reply = if receiver.is_terminated() { None } else { receiver.await.ok() };
            answer(&inbox, asker, reply.as_ref());
            drop(hold);
        };
        match Arbiter::try_current() {
            Some(_) => drop(actix::spawn(later)),
            None => drop(System::current().arbiter().spawn(later)),
        }
    }
}

/// With no reply, the actor has stopped in the middle of the request.
#[inline]
fn answer<T: Serialize>(inbox: &Inbox, asker: Option<(Rank, RequestId)>, reply: Option<&T>) {
    if let Some((rank, request)) = asker {
        let (reply, actor) = (reply.map(Parcel::of), inbox.actor);
        inbox.home.with_bridge(move |bridge| {
            let reply = reply.unwrap_or_else(|| Err(bridge.stopped(actor)));
            bridge.reply(rank, request, reply);
        });
    }
}
