//! Actors that the user has started. All that ranktor has is an `Addr`, so an envelope wakes them to drain their inbox.

use std::sync::Arc;

use actix::Message;

use super::{Inbox, Pausing, Remote};

/// Has an actor drain its inbox.
///
/// actix drops the envelopes of a stopped actor, so one that is dropped unhandled means that the actor is gone.
#[doc(hidden)]
pub struct Wake(pub(super) Option<Arc<Inbox>>);

impl Message for Wake {
    type Result = ();
}

impl Wake {
    pub fn drain<A: Remote<Context: Pausing>>(mut self, actor: &mut A, context: &mut A::Context) {
        if let Some(inbox) = self.0.take().filter(|inbox| !inbox.drain(actor, context)) {
            // Posted from here, the next envelope would be handled before any other task has run.
            let actor = inbox.actor;
            inbox.home.with_bridge(move |bridge| bridge.resume_later(actor));
        }
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        if let Some(inbox) = self.0.take() {
            inbox.actor_stopped();
        }
    }
}
