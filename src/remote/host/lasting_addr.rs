//! An actix address that outlasts the instances of a supervised actor.
//!
//! A context's own mailbox is dropped with it. So these envelopes wait in a channel outside, and a future in the context
//! of each instance takes them from there.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Poll};

use actix::dev::EnvelopeProxy;
use actix::dev::channel::{AddressReceiver, channel};
use actix::{Actor, ActorFuture, Addr, AsyncContext, Context};
use futures_util::StreamExt;

/// The capacity of actix's own mailboxes.
const CAPACITY: usize = 16;

/// Returns the address, and a function that makes the context of each instance.
pub(crate) fn lasting_addr<A: Actor<Context = Context<A>>>() -> (Addr<A>, impl Fn() -> Context<A>) {
    let (sender, receiver) = channel(CAPACITY);
    let receiver = Rc::new(RefCell::new(receiver));
    (Addr::new(sender), move || {
        let mut context = Context::new();
        context.spawn(Envelopes(receiver.clone()));
        context
    })
}

struct Envelopes<A: Actor>(Rc<RefCell<AddressReceiver<A>>>);

impl<A: Actor<Context = Context<A>>> ActorFuture<A> for Envelopes<A> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, actor: &mut A, context: &mut Context<A>, cx: &mut task::Context<'_>) -> Poll<()> {
        while !context.waiting() {
            let Poll::Ready(Some(mut envelope)) = self.0.borrow_mut().poll_next_unpin(cx) else { break };
            envelope.handle(actor, context);
        }
        Poll::Pending
    }
}
