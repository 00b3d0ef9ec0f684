//! The futures of sending.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::bridge::Parcel;
use crate::error::{Error, Result};

/// The reply to [`RemoteAddr::send`](crate::RemoteAddr::send).
///
/// The message is on its way whether or not this is awaited. Dropping it discards only the reply.
#[must_use = "use `do_send` or `feed` for a message whose reply is not wanted"]
pub struct Reply<T> {
    state: Result<oneshot::Receiver<Result<Parcel>>>,
    reply: PhantomData<fn() -> T>,
}

impl<T> Reply<T> {
    pub(super) fn new(state: Result<oneshot::Receiver<Result<Parcel>>>) -> Self {
        Self { state, reply: PhantomData }
    }
}

impl<T: DeserializeOwned> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        match &mut self.state {
            Ok(receiver) => Pin::new(receiver).poll(cx).map(|reply| reply.map_err(|_| Error::ended())??.decode()),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

/// Waits for credit, in [`RemoteAddr::feed`](crate::RemoteAddr::feed) and
/// [`RemoteAddr::ready`](crate::RemoteAddr::ready).
#[must_use = "a sender that does not wait is not slowed down"]
pub struct Room(Option<Box<Wait>>);

/// Boxed, so that the usual answer is one word.
type Wait = Result<oneshot::Receiver<()>>;

impl Room {
    pub(super) const NOW: Self = Self(None);

    pub(super) fn later(wait: Wait) -> Self {
        Self(Some(Box::new(wait)))
    }
}

impl Future for Room {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        match self.0.as_deref_mut() {
            None => Poll::Ready(Ok(())),
            Some(Ok(receiver)) => Pin::new(receiver).poll(cx).map_err(|_| Error::ended()),
            Some(Err(error)) => Poll::Ready(Err(error.clone())),
        }
    }
}
