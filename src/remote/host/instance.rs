//! An actor in its actix context, and the *pump*: the future in that context that delivers its remote messages.

use std::any::Any;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Poll, Waker};

use actix::dev::ContextFut;
use actix::{ActorContext, ActorFuture, ActorFutureExt, ActorState, AsyncContext, Context};

use super::mailbox::Drained;
use super::published::Wake;
use crate::base::{Error, Result};
use crate::bridge::Parcel;
use crate::remote::traits::Hostable;

/// Where a hosted actor's remote messages are queued.
pub(crate) trait MessageSource: 'static {
    /// Handles messages for one time slice.
    fn drain<A: Hostable>(&self, actor: &mut A, context: &mut Context<A>) -> Drained;

    /// Records that a supervised instance has panicked, or has stopped itself.
    fn note_end(&self, panic: Option<&Error>);
}

/// The state that a host shares with the [`Pump`] in its actor's context.
pub(crate) struct Intake<S> {
    pub source: S,
    /// Whether messages may still be taken in this poll. actix may poll the pump repeatedly within one poll of the
    /// context, which would otherwise extend the time slice without bound.
    pub(super) is_open: Cell<bool>,
    /// Whether this instance has got as far as taking messages.
    pub(super) has_served: Cell<bool>,
    pub(super) is_unpublished: Cell<bool>,
    /// Asks the pump to end. The pump clears the flag as it does so.
    is_retiring: Cell<bool>,
}

impl<S> Intake<S> {
    pub(super) fn new(source: S) -> Rc<Self> {
        Rc::new(Self {
            source,
            is_open: Default::default(),
            has_served: Default::default(),
            is_unpublished: Default::default(),
            is_retiring: Default::default(),
        })
    }
}

/// Encodes an actor, which is passed with its type erased.
pub(crate) type Encode = fn(&dyn Any) -> Result<Parcel>;

/// An actor in its context, with its type erased.
pub(crate) trait Instance<S> {
    /// Returns true once the actor has stopped.
    fn run(&mut self, waker: &Waker) -> bool;

    /// Whether the actor is outside `ctx.wait`, and nothing but its pump keeps it alive: no `Addr`, and no future or
    /// timer unless `may_have_timers`. Returns `None` if it has stopped.
    fn is_idle(&mut self, intake: &Rc<Intake<S>>, may_have_timers: bool, waker: &Waker) -> Option<bool>;

    /// Encodes the actor, which must take no messages. None of its code runs after that until it is next polled.
    /// Returns `None` if a timer has made it wait or stop first.
    fn save(&mut self, encode: Encode, waker: &Waker) -> Option<Result<Parcel>>;

    /// Whether the actor has been stopped by a call other than [`Self::run`].
    fn has_stopped(&mut self) -> bool;

    /// Puts the marker of a [`StateAccess`](super::StateAccess) in the actor's actix mailbox.
    fn mark(&self);
}

pub(crate) fn instance<A: Hostable, S: MessageSource>(
    actor: A,
    mut context: Context<A>,
    intake: &Rc<Intake<S>>,
) -> Box<dyn Instance<S>> {
    context.spawn(Pump(intake.clone()));
    Box::new(context.into_future(actor))
}

impl<A: Hostable, S: MessageSource> Instance<S> for ContextFut<A, Context<A>> {
    #[inline]
    fn run(&mut self, waker: &Waker) -> bool {
        Pin::new(self).poll(&mut std::task::Context::from_waker(waker)).is_ready()
    }

    fn is_idle(&mut self, intake: &Rc<Intake<S>>, may_have_timers: bool, waker: &Waker) -> Option<bool> {
        // actix reveals only whether anything at all keeps an actor alive, and the pump always does. So the pump is
        // removed for the test, and a temporary `Addr` keeps the actor from stopping meanwhile.
        let stand_in = self.address();
        intake.is_retiring.set(true);
        let has_stopped = Instance::<S>::run(self, waker);
        drop(stand_in);
        if intake.is_retiring.take() || has_stopped {
            return (!has_stopped).then_some(false);
        }
        let is_idle = if may_have_timers { !self.ctx().connected() } else { !self.alive() };
        self.ctx().spawn(Pump(intake.clone()));
        (!Instance::<S>::run(self, waker)).then_some(is_idle)
    }

    fn save(&mut self, encode: Encode, waker: &Waker) -> Option<Result<Parcel>> {
        let saved = Rc::new(Cell::new(None));
        let slot = Rc::downgrade(&saved);
        self.ctx().spawn(actix::fut::ready(()).map(move |(), actor: &mut A, context: &mut Context<A>| {
            let Some(saved) = slot.upgrade() else { return };
            saved.set(Some(encode(actor)));
            // The actor waits until this call has returned.
            let returned = poll_fn(move |_| if slot.strong_count() == 0 { Poll::Ready(()) } else { Poll::Pending });
            context.wait(actix::fut::wrap_future(returned));
        }));
        Instance::<S>::run(self, waker);
        saved.take()
    }

    fn has_stopped(&mut self) -> bool {
        self.ctx().state() == ActorState::Stopped
    }

    fn mark(&self) {
        A::wake(&self.address(), Wake::marker());
    }
}

/// The pump lasts as long as the actor's address, and so keeps the actor alive. actix polls it only when the actor may
/// handle a message.
struct Pump<S>(Rc<Intake<S>>);

impl<A: Hostable, S: MessageSource> ActorFuture<A> for Pump<S> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, actor: &mut A, context: &mut Context<A>, cx: &mut task::Context<'_>) -> Poll<()> {
        let intake = &*self.0;
        if intake.is_retiring.get() {
            intake.is_retiring.set(false);
            return Poll::Ready(());
        }
        if intake.is_open.get() {
            intake.has_served.set(true);
            match intake.source.drain(actor, context) {
                Drained::All | Drained::Saturated => {}
                Drained::Some => {
                    intake.is_open.set(false);
                    cx.waker().wake_by_ref();
                }
                Drained::Unpublished => {
                    intake.is_unpublished.set(true);
                    return Poll::Ready(());
                }
            }
        }
        Poll::Pending
    }
}
