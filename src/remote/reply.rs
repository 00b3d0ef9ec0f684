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
pub struct Room(Result<Option<oneshot::Receiver<()>>>);

impl Room {
    #[inline]
    pub(super) fn now(result: Result<()>) -> Self {
        Self(result.map(|()| None))
    }

    pub(super) fn later(receiver: oneshot::Receiver<()>) -> Self {
        Self(Ok(Some(receiver)))
    }
}

impl Future for Room {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        match &mut self.0 {
            Ok(None) => Poll::Ready(Ok(())),
            Ok(Some(receiver)) => Pin::new(receiver).poll(cx).map_err(|_| Error::ended()),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}
