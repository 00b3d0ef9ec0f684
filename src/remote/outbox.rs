//! The ways of sending, from the rank's own thread and from its other arbiters.
//!
//! A message is encoded before the bridge is borrowed, since serialising runs the user's code.

use std::any::type_name;
use std::cell::RefCell;

use actix::prelude::SendError;
use tokio::sync::oneshot;

use super::{RemoteMessage, Reply, Room};
use crate::bridge::{Address, Bridge, Outgoing, Parcel, Patience};
use crate::error::{Error, Result};
use crate::rank::Rank;
use crate::runtime::{Home, Node};

thread_local! {
    static SCRATCH: RefCell<Parcel> = const { RefCell::new(Parcel::new()) };
}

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
            Ok(Some(true)) => Room::now(Ok(())),
            Ok(_) => wait(self.address, Bridge::after_backlog),
            Err(error) => Room::now(Err(error)),
        }
    }

    #[inline]
    fn outgoing<M>(self, patience: Patience) -> Outgoing {
        Outgoing { to: self.address, type_name: type_name::<M>(), patience }
    }

    /// Encodes the message and passes it to `act`: at once on the rank's thread, and later from any other.
    #[inline]
    fn submit<M: RemoteMessage, R>(
        self,
        message: &M,
        act: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R> + Send + 'static,
    ) -> Result<Option<R>> {
        SCRATCH.with(|scratch| {
            // A message whose `Serialize` itself sends finds the scratch in use.
            let (mut borrowed, mut fresh) = (scratch.try_borrow_mut(), Parcel::new());
            let parcel = borrowed.as_deref_mut().unwrap_or(&mut fresh);
            parcel.encode(self.method, message)?;
            match Node::current() {
                Some(node) => act(&mut node.bridge(), parcel).map(Some),
                None => {
                    let home = Home::current().ok_or_else(Error::ended)?;
                    home.send_parcel(self.address, std::mem::take(parcel), act).map(|()| None)
                }
            }
        })
    }
}

pub(super) fn ready(address: Address) -> Room {
    wait(address, Bridge::when_roomy)
}

fn wait(address: Address, enlist: fn(&mut Bridge, Address, oneshot::Sender<()>) -> Result<()>) -> Room {
    let Some(home) = Home::current() else { return Room::now(Err(Error::ended())) };
    if let Err(error) = Rank::checked(address.rank.0, home.size) {
        return Room::now(Err(error));
    }
    let (waiter, room) = oneshot::channel();
    home.with_bridge(move |bridge| enlist(bridge, address, waiter).expect("the rank was checked"));
    Room::later(room)
}
