//! Actors that the user has started. ranktor holds only their `Addr`, so it sends them an actix envelope to make them
//! drain their inbox.

use std::sync::Arc;

use actix::{Actor, Message};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::delivery::Pausing;
use super::mailbox::{Dispatch, Drained, Mailbox};
use super::state_access::at_marker;
use crate::base::RunningCode;
use crate::bridge::{AnyThread, Bridge, Receiver};

/// The envelope by which ranktor runs code in an actor's context. With a mailbox alone it drains the inbox, with
/// `cancel` too it installs a [`stop_watcher`], and with neither it is the marker of a `StateAccess`.
///
/// actix drops the envelopes of a stopped actor, so one that is dropped unhandled means that the actor is gone.
#[doc(hidden)]
#[derive(Message)]
#[rtype(result = "()")]
pub struct Wake {
    mailbox: Option<Arc<Mailbox<AnyThread>>>,
    cancel: Option<oneshot::Receiver<()>>,
}

impl Wake {
    pub(crate) fn marker() -> Self {
        Self { mailbox: None, cancel: None }
    }

    pub fn deliver<A: Actor<Context: Pausing>>(
        mut self,
        actor: &mut A,
        context: &mut A::Context,
        dispatch: impl Dispatch<A>,
    ) {
        let Some(mailbox) = self.mailbox.take() else { return at_marker(actor, context) };
        if let Some(cancel) = self.cancel.take() {
            return context.watch_for_stop(|| stop_watcher(mailbox, cancel));
        }
        let handle = &mailbox.responder.handle;
        if A::Context::IS_POOL {
            return handle.run_as(RunningCode::Actor, || mailbox.drain_shared(actor, context, dispatch));
        }
        if handle.is_current() {
            handle.heartbeat.note_actor(mailbox.responder.actor.0);
        }
        if handle.run_as(RunningCode::Actor, || mailbox.drain(actor, context, dispatch)) == Drained::Some {
            // An envelope posted from here would be handled before any other task had run, so the bridge posts it
            // later.
            handle.with_bridge(mailbox.responder.resume_later());
        }
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        if let Some(mailbox) = self.mailbox.take() {
            mailbox.actor_stopped();
        }
    }
}

/// Returns a future that lives in the actor's context and is dropped with it. The drop reveals that an idle actor has
/// stopped.
///
/// actix's own `Supervisor` also drops the watcher, when it restarts the actor. Sending a new watcher tells the two
/// cases apart, since only a stopped actor drops the envelope.
fn stop_watcher(mailbox: Arc<Mailbox<AnyThread>>, cancel: oneshot::Receiver<()>) -> impl Future<Output = ()> {
    let actor = mailbox.responder.actor;
    let watch_again = move |bridge: &mut Bridge| bridge.inbound.receiver(actor).iter().for_each(|it| it.watch());
    let on_drop =
        scopeguard::guard(mailbox, move |mailbox| mailbox.responder.handle.send_command(Box::new(watch_again)));
    cancel.map(move |_| drop(on_drop))
}

pub(crate) struct Published {
    mailbox: Arc<Mailbox<AnyThread>>,
    /// Holds a strong `Addr`, which keeps the actor alive.
    post: Box<dyn Fn(Wake)>,
    /// Dropping this ends the actor's [`stop_watcher`].
    cancel: std::cell::Cell<Option<oneshot::Sender<()>>>,
}

impl Published {
    pub fn new(mailbox: Arc<Mailbox<AnyThread>>, post: impl Fn(Wake) + 'static) -> Self {
        Self { mailbox, post: Box::new(post), cancel: None.into() }
    }
}

impl Receiver for Published {
    fn wake(&self) -> bool {
        (self.post)(Wake { mailbox: Some(self.mailbox.clone()), cancel: None });
        false
    }

    fn watch(&self) {
        if self.mailbox.responder.actor.is_urgent() {
            return;
        }
        let (sender, receiver) = oneshot::channel();
        self.cancel.set(Some(sender));
        (self.post)(Wake { mailbox: Some(self.mailbox.clone()), cancel: Some(receiver) });
    }
}
