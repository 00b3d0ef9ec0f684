//! The ways of sending, from the rank's own thread and from any other.
//!
//! A message is encoded before the bridge is borrowed, since serialising runs the user's code.

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::SendError;
use serde::Serialize;
use tokio::sync::oneshot;

use super::{Credit, RemoteMessage, Reply};
use crate::bridge::{Address, Bridge, Outgoing, Parcel, Patience, Waiter};
use crate::error::{Error, Result};
use crate::rank::Rank;
use crate::runtime::{Home, Node};

/// The rank that sends.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The one that this thread belongs to.
    Here,
    Via(&'a Arc<Home>),
}

type Queue = fn(&mut Bridge, Address, Waiter) -> Result<()>;

impl Origin<'_> {
    /// `None` on any thread but the rank's own.
    #[inline(always)]
    fn node(self) -> Option<Rc<Node>> {
        match self {
            Self::Here => Node::current(),
            Self::Via(home) => home.node(),
        }
    }

    fn home(self) -> Result<Arc<Home>> {
        let home = match self {
            Self::Here => Home::current(),
            Self::Via(home) => Some(home.clone()),
        };
        home.filter(|home| !home.has_ended()).ok_or_else(Error::ended)
    }

    /// Joins one of a flow's queues.
    #[track_caller]
    pub fn wait(self, address: Address, queue: Queue) -> Credit {
        let site = Location::caller();
        Credit::later(self.home().and_then(|home| {
            Rank::checked(address.at_home().rank.0, home.size)?;
            let (tell, told) = oneshot::channel();
            let waiter = Waiter { tell, stamp: home.clock.stamp(site) };
            home.with_bridge(move |bridge| queue(bridge, address, waiter).expect("the rank was checked"));
            Ok(told)
        }))
    }
}

/// An actor, and which of its messages is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(super) struct Target {
    #[serde(with = "super::ledger")]
    pub address: Address,
    pub method: u16,
}

impl Target {
    #[inline(always)]
    pub fn do_send<M: Serialize>(self, origin: Origin, message: &M) -> Result<()> {
        self.submit(
            origin,
            message,
            #[inline(always)]
            move |bridge, parcel| bridge.send(self.outgoing::<M>(Patience::GoesOn), parcel).map(drop),
        )
        .map(drop)
    }

    /// With no way to tell the caller, an error ends the job.
    #[inline]
    pub fn do_send_or_fail<M: Serialize>(self, message: &M) {
        if let Err(error) = self.do_send(Origin::Here, message) {
            fail(Origin::Here, error);
        }
    }

    pub fn try_send<M: RemoteMessage>(self, origin: Origin, message: M) -> Result<(), SendError<M>> {
        let room = match origin.node() {
            Some(node) => node.bridge().has_room(self.address).ok(),
            None => origin.home().ok().and_then(|home| home.has_room(self.address)),
        };
        match room {
            Some(true) => {
                self.do_send(origin, &message).unwrap_or_else(|error| fail(origin, error));
                Ok(())
            }
            Some(false) => Err(SendError::Full(message)),
            None => Err(SendError::Closed(message)),
        }
    }

    #[track_caller]
    pub fn send<M: Serialize, R>(self, origin: Origin, message: &M) -> Reply<R> {
        let (outgoing, site) = (self.outgoing::<M>(Patience::Waits), Location::caller());
        let (answer, reply) = oneshot::channel();
        let sent = self.submit(origin, message, move |bridge, parcel| {
            bridge.request(outgoing, parcel, answer, site);
            Ok(())
        });
        Reply::new(sent.map(|_| reply), outgoing)
    }

    #[inline]
    #[track_caller]
    pub fn feed<M: RemoteMessage>(self, origin: Origin, message: &M) -> Credit {
        match self.submit(
            origin,
            message,
            #[inline(always)]
            move |bridge, parcel| bridge.send(self.outgoing::<M>(Patience::Waits), parcel),
        ) {
            Ok(Some(true)) => Credit::NOW,
            Ok(_) => origin.wait(self.address, Bridge::after_backlog),
            Err(error) => Credit::later(Err(error)),
        }
    }

    #[inline]
    pub fn outgoing<M>(self, patience: Patience) -> Outgoing {
        Outgoing { to: self.address, type_name: type_name::<M>(), patience }
    }

    /// Encodes the message and passes it to `act`: at once on the rank's thread, and later from any other.
    #[inline(always)]
    fn submit<M: Serialize, R>(
        self,
        origin: Origin,
        message: &M,
        act: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R> + Send + 'static,
    ) -> Result<Option<R>> {
        // A message whose `Serialize` itself sends finds the scratch in use.
        if let Some(node) = &origin.node()
            && let Ok(mut parcel) = node.scratch.try_borrow_mut()
        {
            parcel.encode(self.method, message)?;
            let mut bridge = node.bridge();
            // What the rank's other threads sent before this goes first.
            bridge.run_errands();
            return act(&mut bridge, &mut parcel).map(Some);
        }
        self.submit_later(origin, message, act).map(|()| None)
    }

    #[inline(never)]
    fn submit_later<M: Serialize, R>(
        self,
        origin: Origin,
        message: &M,
        act: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let mut parcel = Parcel::default();
        parcel.encode(self.method, message)?;
        origin.home()?.send_parcel(self.address, parcel, act)
    }
}

#[cold]
fn fail(origin: Origin, error: Error) {
    if let Ok(home) = origin.home() {
        home.fail(error);
    }
}
