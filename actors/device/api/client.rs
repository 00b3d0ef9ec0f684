//! How a rank reaches the device of another.
//!
//! A client chooses the ids of its buffers and events itself, so it never waits for a reply. Its messages keep their
//! order, and for each one the other rank's server repeats the client's call on its own device. Each message is defined
//! beside that call.

use std::cell::Cell;
use std::rc::Rc;

use actix::Message;
use serde::{Deserialize, Serialize};

use crate::base::{Rank, Result};
use crate::bridge::{ActorId, Address};
use crate::rank::{RankHandle, RankState};
use crate::remote::{RemoteMessage, RemoteRecipient, Reply};

/// A client's id for a buffer or an event.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RemoteId(Rank, u64);

/// A buffer or an event on a server, which forgets it when this handle is dropped.
pub(crate) struct RemoteHandle {
    pub server: RemoteDevice,
    pub id: RemoteId,
}

impl Drop for RemoteHandle {
    fn drop(&mut self) {
        self.server.send(Control::Forget(self.id));
    }
}

/// The description of a buffer, which a client and its server share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BufferInfo {
    pub label: String,
    pub capacity: usize,
    pub element_size: usize,
    pub element: u64,
}

/// A message for the server. `METHOD` is its position in the server's `remote!`, and `serve!` checks that.
pub(crate) trait ServerMessage: RemoteMessage {
    const METHOD: u16;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RemoteDevice(pub Rank);

impl RemoteDevice {
    fn recipient<M: ServerMessage>(self) -> RemoteRecipient<M> {
        RemoteRecipient::new(Address::new(self.0, ActorId::DEVICE), M::METHOD)
    }

    /// The message may queue without limit, as an operation on the client's own device does.
    pub fn send(self, message: impl ServerMessage) {
        if RankState::current().is_some() {
            self.recipient().send_unlimited(message);
        }
    }

    /// Sends a message that creates a buffer or an event under a new id.
    pub fn create<M: ServerMessage>(self, rank_state: &RankState, message: impl FnOnce(RemoteId) -> M) -> RemoteHandle {
        #[derive(Clone, Default)]
        struct Made(Rc<Cell<u64>>);

        let Made(made) = rank_state.service(Made::default);
        let id = RemoteId(rank_state.handle.rank, made.replace(made.get() + 1));
        self.send(message(id));
        RemoteHandle { server: self, id }
    }

    #[track_caller]
    pub fn request<M: ServerMessage>(self, message: M) -> Reply<M::Result> {
        self.recipient().send(message)
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) enum Control {
    Allocate(RemoteId, BufferInfo),
    /// Creates a *gate*: an event that stands for one of another device, and is pending until `Open` brings its
    /// outcome.
    Gate(RemoteId),
    Open(RemoteId, Result<()>),
    /// Drops an event or a buffer.
    Forget(RemoteId),
    /// Prints a warning, unless it has been printed before.
    Warn(String),
}

impl ServerMessage for Control {
    const METHOD: u16 = 0;
}

/// Has the first rank of the host print the warning, so that it appears once however many ranks raise it.
pub(crate) fn warn_once_on_host(handle: &RankHandle, warning: String) {
    RemoteDevice(handle.position_on_host().first).send(Control::Warn(warning));
}
