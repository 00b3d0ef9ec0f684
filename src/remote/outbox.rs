//! The ways of sending, from the rank's own thread and from its other arbiters.
//!
//! A message is encoded before the bridge is borrowed, since serialising runs the user's code.

use std::any::type_name;

use actix::prelude::SendError;
use tokio::sync::oneshot;

use super::{RemoteMessage, Reply, Room};
use crate::bridge::{Address, Bridge, Outgoing, Parcel, Patience};
use crate::error::{Error, Result};
use crate::rank::Rank;
use crate::runtime::{Home, Node};

/// An actor, and which of its messages is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) struct Target {
    pub address: Address,
    pub method: u16,
}

impl Target {
    #[inline]
    pub fn do_send<M: RemoteMessage>(self, message: &M) {
        let outgoing = self.outgoing::<M>(Patience::GoesOn);
        let sent = self.submit(message, move |bridge, parcel| bridge.send(outgoing, parcel).map(drop));
        if let Err(error) = sent
            && let Some(home) = Home::current()
        {
            home.fail(error);
        }
    }

    pub fn try_send<M: RemoteMessage>(self, message: M) -> Result<(), SendError<M>> {
        let room = match Node::current() {
            Some(node) => node.bridge().has_room(self.address).ok(),
            None => Home::current().and_then(|home| home.has_room(self.address)),
        };
        match room {
            Some(true) => {
                self.do_send(&message);
                Ok(())
            }
            Some(false) => Err(SendError::Full(message)),
            None => Err(SendError::Closed(message)),
        }
    }

    pub fn send<M: RemoteMessage>(self, message: &M) -> Reply<M::Result> {
        let (outgoing, (answer, reply)) = (self.outgoing::<M>(Patience::Waits), oneshot::channel());
        let sent = self.submit(message, move |bridge, parcel| {
            bridge.request(outgoing, parcel, answer);
            Ok(())
        });
        Reply::new(sent.map(|_| reply))
    }

    #[inline]
    pub fn feed<M: RemoteMessage>(self, message: &M) -> Room {
        let outgoing = self.outgoing::<M>(Patience::Waits);
        match self.submit(message, move |bridge, parcel| bridge.send(outgoing, parcel)) {
            Ok(Some(true)) => Room::NOW,
            Ok(_) => Room::later(enlist(self.address, Bridge::after_backlog)),
            Err(error) => Room::later(Err(error)),
        }
    }

    #[inline]
    fn outgoing<M>(self, patience: Patience) -> Outgoing {
        Outgoing { to: self.address, type_name: type_name::<M>(), patience }
    }

    /// Encodes the message and passes it to `act`: at once on the rank's thread, and later from any other.
    #[inline(always)]
    fn submit<M: RemoteMessage, R>(
        self,
        message: &M,
        act: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R> + Send + 'static,
    ) -> Result<Option<R>> {
        // A message whose `Serialize` itself sends finds the scratch in use.
        if let Some(node) = &Node::current()
            && let Ok(mut parcel) = node.scratch.try_borrow_mut()
        {
            parcel.encode(self.method, message)?;
            let mut bridge = node.bridge();
            // What the rank's other threads sent before this goes first.
            bridge.run_errands();
            return act(&mut bridge, &mut parcel).map(Some);
        }
        self.submit_later(message, act).map(|()| None)
    }

    #[inline(never)]
    fn submit_later<M: RemoteMessage, R>(
        self,
        message: &M,
        act: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let mut parcel = Parcel::default();
        parcel.encode(self.method, message)?;
        Home::current().ok_or_else(Error::ended)?.send_parcel(self.address, parcel, act)
    }
}

pub(super) fn ready(address: Address) -> Room {
    Room::later(enlist(address, Bridge::when_roomy))
}

type Queue = fn(&mut Bridge, Address, oneshot::Sender<()>) -> Result<()>;

fn enlist(address: Address, queue: Queue) -> Result<oneshot::Receiver<()>> {
    let home = Home::current().ok_or_else(Error::ended)?;
    Rank::checked(address.rank.0, home.size)?;
    let (waiter, room) = oneshot::channel();
    home.with_bridge(move |bridge| queue(bridge, address, waiter).expect("the rank was checked"));
    Ok(room)
}
