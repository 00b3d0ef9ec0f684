//! The futures that the sending methods return.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use crate::base::{Error, Result, error};
use crate::bridge::{Outgoing, Parcel, WaitOutcome};

/// The reply to [`RemoteAddr::send`](crate::RemoteAddr::send).
///
/// The message is on its way whether or not this is awaited. Dropping it discards only the reply.
#[must_use = "`.await` it for the reply; `do_send` and `feed` ask for none"]
pub struct Reply<T> {
    state: Result<oneshot::Receiver<Result<Parcel>>>,
    message: Outgoing,
    deadline: Option<Deadline>,
    reply: PhantomData<fn() -> T>,
}

struct Deadline {
    length: Duration,
    moment: Instant,
    /// The timer is created at the first poll that has to wait, on the runtime that polls.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<T> Reply<T> {
    pub(crate) fn new(state: Result<oneshot::Receiver<Result<Parcel>>>, message: Outgoing) -> Self {
        Self { state, message, deadline: None, reply: PhantomData }
    }

    /// Makes the wait fail after `length` from now, with an error of the kind [`Timeout`](crate::ErrorKind::Timeout).
    /// The message is still handled.
    ///
    /// The timeout uses the timers of the tokio runtime that awaits the reply, so in the simulator it is simulated
    /// time.
    pub fn timeout(self, length: Duration) -> Self {
        let deadline = Instant::now().checked_add(length).map(|moment| Deadline { length, moment, timer: None });
        Self { deadline, ..self }
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let Some(Deadline { length, moment, timer }) = &mut self.deadline else { return Poll::Pending };
        let Outgoing { type_name, to, .. } = self.message;
        let timer = timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(*moment)));
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(error!(Timeout, "no reply to `{type_name}` from rank {} in {length:?}", to.rank()))
    }
}

impl<T: DeserializeOwned> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        match self.state.as_mut().map(|receiver| Pin::new(receiver).poll(cx)) {
            Ok(Poll::Ready(reply)) => Poll::Ready(reply.map_err(|_| Error::ended())??.decode()),
            Ok(Poll::Pending) => self.poll_deadline(cx).map(Err),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

/// Waits for credit, in [`RemoteAddr::feed`](crate::RemoteAddr::feed) and
/// [`RemoteAddr::ready`](crate::RemoteAddr::ready).
#[must_use = "`.await` it, or the sender is not slowed down"]
pub struct Credit(Option<Box<Wait>>);

/// A `Credit` boxes this, so that the usual case of no wait fits in one register.
type Wait = Result<WaitOutcome>;

impl Credit {
    pub(crate) const NOW: Self = Self(None);

    pub(crate) fn later(wait: Wait) -> Self {
        Self(Some(Box::new(wait)))
    }
}

impl Future for Credit {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.as_deref_mut().map_or(Poll::Ready(Ok(())), |wait| poll_wait(wait, cx))
    }
}

#[inline(never)]
fn poll_wait(wait: &mut Wait, cx: &mut Context<'_>) -> Poll<Result<()>> {
    match wait {
        Ok(receiver) => Pin::new(receiver).poll(cx).map(|told| told.map_err(|_| Error::ended())?),
        Err(error) => Poll::Ready(Err(error.clone())),
    }
}

/// The compiler's drop glue is too long to be inlined, and would cost every `feed` a call.
impl Drop for Credit {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn free(_: Box<Wait>) {}

        self.0.take().into_iter().for_each(free);
    }
}
