//! An actix address that outlasts the instances of a supervised actor.
//!
//! A context's own mailbox is dropped with it. So these envelopes wait in a channel outside, and a future in the
//! context of each instance takes them from there.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Poll};

use actix::dev::EnvelopeProxy;
use actix::dev::channel::{AddressReceiver, channel};
use actix::{Actor, ActorFuture, Addr, AsyncContext, Context};
use futures_util::StreamExt;

use super::instance::Intake;
use super::mailbox::Mailbox;
use crate::remote::traits::Hostable;

/// The capacity of actix's own mailboxes.
const CAPACITY: usize = 16;

type SharedIntake = Rc<Intake<Mailbox>>;

/// Returns the address, and a function that makes the context of each instance.
pub(crate) fn lasting_addr<A: Hostable>() -> (Addr<A>, impl Fn(&SharedIntake) -> Context<A>) {
    let (sender, receiver) = channel(CAPACITY);
    let receiver = Rc::new(RefCell::new(receiver));
    (Addr::new(sender), move |intake: &SharedIntake| {
        let mut context = Context::new();
        context.spawn(Envelopes(receiver.clone(), intake.clone()));
        context
    })
}

struct Envelopes<A: Actor>(Rc<RefCell<AddressReceiver<A>>>, SharedIntake);

impl<A: Actor<Context = Context<A>>> ActorFuture<A> for Envelopes<A> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, actor: &mut A, context: &mut Context<A>, cx: &mut task::Context<'_>) -> Poll<()> {
        while self.1.is_open.get() && !context.waiting() {
            self.1.has_served.set(true);
            let Poll::Ready(Some(mut envelope)) = self.0.borrow_mut().poll_next_unpin(cx) else { break };
            envelope.handle(actor, context);
        }
        Poll::Pending
    }
}
