//! Actors that the user has started. All that ranktor has is an `Addr`, so an envelope wakes them to drain their inbox.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use actix::Message;
use tokio::sync::oneshot;

use super::delivery::Pausing;
use super::inbox::{Drained, Inbox};
use super::state_access::at_marker;
use crate::remote::traits::Remote;
use crate::runtime::RunningCode;

/// Has an actor drain its inbox, take in a [`StopWatcher`], or meet the marker of a visit.
///
/// actix drops the envelopes of a stopped actor, so one that is dropped unhandled means that the actor is gone.
#[doc(hidden)]
pub struct Wake {
    inbox: Option<Arc<Inbox>>,
    leash: Option<oneshot::Receiver<()>>,
}

impl Message for Wake {
    type Result = ();
}

impl Wake {
    pub(crate) fn to_drain(inbox: Arc<Inbox>) -> Self {
        Self { inbox: Some(inbox), leash: None }
    }

    pub(crate) fn to_watch(inbox: Arc<Inbox>, leash: oneshot::Receiver<()>) -> Self {
        Self { inbox: Some(inbox), leash: Some(leash) }
    }

    pub(crate) fn marker() -> Self {
        Self { inbox: None, leash: None }
    }

    pub fn deliver<A: Remote<Context: Pausing>>(mut self, actor: &mut A, context: &mut A::Context) {
        let Some(inbox) = self.inbox.take() else { return at_marker(actor, context) };
        if let Some(leash) = self.leash.take() {
            return context.post_sentinel(|| StopWatcher { inbox, leash });
        }
        let (handle, id) = (&inbox.handle, inbox.actor);
        if A::Context::IS_POOL {
            return RunningCode::Actor.run(handle, || inbox.drain_shared(actor, context));
        }
        if handle.rank_state().is_some() {
            handle.heartbeat.note_actor(id);
        }
        if RunningCode::Actor.run(handle, || inbox.drain(actor, context)) == Drained::Some {
            // Posted from here, the next envelope would be handled before any other task has run.
            handle.with_bridge(move |bridge| bridge.resume_later(id));
        }
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.take() {
            inbox.actor_stopped();
        }
    }
}

/// A future in the actor's context, which is dropped with it. That is how an actor that stops while idle is noticed.
#[doc(hidden)]
pub struct StopWatcher {
    inbox: Arc<Inbox>,
    leash: oneshot::Receiver<()>,
}

impl Future for StopWatcher {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.leash).poll(cx).map(drop)
    }
}

/// actix's own `Supervisor` drops it too, and the actor goes on. Sending another tells the two apart.
impl Drop for StopWatcher {
    fn drop(&mut self) {
        let actor = self.inbox.actor;
        self.inbox.handle.send_command(Box::new(move |bridge| bridge.watch_tenant(actor)));
    }
}
