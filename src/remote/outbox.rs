//! The ways of sending, from the rank's own thread and from any other.
//!
//! A message is encoded before the bridge is borrowed, since serialising runs the user's code.

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::SendError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Credit, RemoteMessage, Reply};
use crate::bridge::{Address, Bridge, Outgoing, Parcel, Patience, Queue, Sender, Waiter};
use crate::error::{Error, Result};
use crate::observe::Site;
use crate::rank::Rank;
use crate::runtime::{Home, Node};

/// The rank that sends.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The one that this thread belongs to.
    Here,
    /// The same, for what ranktor passes on itself.
    Runtime,
    Via(&'a Arc<Home>),
}

type Enlist = fn(&mut Bridge, Address, Waiter) -> Result<()>;

impl Origin<'_> {
    /// `None` on any thread but the rank's own.
    #[inline(always)]
    fn node(self) -> Option<Rc<Node>> {
        match self {
            Self::Here | Self::Runtime => Node::current(),
            Self::Via(home) => home.node(),
        }
    }

    fn home(self) -> Result<Arc<Home>> {
        let home = match self {
            Self::Here | Self::Runtime => Home::current(),
            Self::Via(home) => Some(home.clone()),
        };
        home.filter(|home| !home.has_ended()).ok_or_else(Error::ended)
    }

    fn sender(self) -> Sender {
        if let Self::Runtime = self { Sender::Runtime } else { Sender::current() }
    }

    /// Joins one of a flow's queues.
    #[track_caller]
    pub fn wait(self, address: Address, enlist: Enlist) -> Credit {
        let site = Location::caller();
        Credit::later(self.home().and_then(|home| {
            Rank::checked(address.at_home().rank.0, home.size)?;
            let (waiter, told) = Waiter::new(&home, site);
            home.with_bridge(move |bridge| {
                bridge
                    .after_held(address, move |bridge| enlist(bridge, address, waiter).expect("the rank was checked"));
            });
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

/// A message that could not be sent at the time of the call. It is boxed, to keep the usual result in registers.
struct Unsent {
    parcel: Parcel,
    /// The gate holds it back. Otherwise the call was not made on the rank's thread.
    is_held: bool,
}

type Submitted<R> = Result<R, Box<Unsent>>;

impl Target {
    #[inline(always)]
    pub fn do_send<M: Serialize + DeserializeOwned>(
        self,
        origin: Origin,
        message: &M,
        patience: Patience,
    ) -> Result<()> {
        match self.submit(
            origin,
            message,
            #[inline(always)]
            move |bridge, parcel| bridge.send(self.outgoing::<M>(patience), parcel),
        )? {
            Ok(_) => Ok(()),
            Err(unsent) => do_send_later(origin, self.outgoing::<M>(patience), unsent),
        }
    }

    /// With no way to tell the caller, an error ends the job.
    #[inline]
    pub fn do_send_or_fail<M: Serialize + DeserializeOwned>(self, origin: Origin, message: &M, patience: Patience) {
        if let Err(error) = self.do_send(origin, message, patience) {
            fail(origin, error);
        }
    }

    pub fn try_send<M: RemoteMessage>(self, origin: Origin, message: M) -> Result<(), SendError<M>> {
        let room = match origin.node() {
            Some(node) => node.bridge().has_room(self.address).ok(),
            None => origin.home().ok().and_then(|home| home.has_room(self.address)),
        };
        match room {
            Some(true) => {
                self.do_send_or_fail(origin, &message, Patience::GoesOn);
                Ok(())
            }
            Some(false) => Err(SendError::Full(message)),
            None => Err(SendError::Closed(message)),
        }
    }

    #[track_caller]
    pub fn send<M: Serialize + DeserializeOwned, R>(self, origin: Origin, message: &M) -> Reply<R> {
        let patience = if let Origin::Runtime = origin { Patience::Unlimited } else { Patience::Waits };
        let (outgoing, site) = (self.outgoing::<M>(patience), Location::caller());
        let (answer, reply) = oneshot::channel();
        let mut answer = Some(answer);
        let mut request = move |bridge: &mut Bridge, parcel: &mut Parcel| {
            bridge.request(outgoing, parcel, answer.take().expect("it is sent once"), site);
            Ok(())
        };
        let sent = match self.submit(origin, message, &mut request) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(unsent)) => send_later(origin, outgoing, *unsent, request),
            Err(error) => Err(error),
        };
        Reply::new(sent.map(|()| reply), outgoing)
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
            Ok(Ok(true)) => Credit::NOW,
            Ok(Ok(false)) => origin.wait(self.address, Bridge::after_backlog),
            Ok(Err(unsent)) => feed_later(origin, self.outgoing::<M>(Patience::Waits), unsent, Location::caller())
                .unwrap_or_else(|error| Credit::later(Err(error))),
            Err(error) => Credit::later(Err(error)),
        }
    }

    #[inline]
    pub fn outgoing<M>(self, patience: Patience) -> Outgoing {
        Outgoing { to: self.address, type_name: type_name::<M>(), patience }
    }

    /// Encodes the message, and passes it to `send` if that can be done at once.
    #[inline(always)]
    fn submit<M: Serialize + DeserializeOwned, R>(
        self,
        origin: Origin,
        message: &M,
        send: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<R>,
    ) -> Result<Submitted<R>> {
        // A message whose `Serialize` itself sends finds the scratch in use.
        if let Some(node) = &origin.node()
            && let Ok(mut parcel) = node.scratch.try_borrow_mut()
        {
            parcel.encode(self.method, message)?;
            let mut bridge = node.bridge();
            // What the rank's other threads sent before this goes first.
            bridge.run_errands();
            if bridge.must_hold(Queue::To(self.address), || origin.sender()) {
                return Ok(Err(held(&mut parcel)));
            }
            return send(&mut bridge, &mut parcel).map(Ok);
        }
        self.encode_alone(message).map(Err)
    }

    #[inline(never)]
    fn encode_alone<M: Serialize + DeserializeOwned>(self, message: &M) -> Result<Box<Unsent>> {
        let mut parcel = Parcel::default();
        parcel.encode(self.method, message).map(|()| Box::new(Unsent { parcel, is_held: false }))
    }
}

#[cold]
fn held(parcel: &mut Parcel) -> Box<Unsent> {
    Box::new(Unsent { parcel: std::mem::take(parcel), is_held: true })
}

#[inline(never)]
#[expect(clippy::boxed_local, reason = "its callers are inlined, and should only pass a pointer")]
fn do_send_later(origin: Origin, message: Outgoing, unsent: Box<Unsent>) -> Result<()> {
    send_later(origin, message, *unsent, move |bridge, parcel| bridge.send(message, parcel).map(drop))
}

/// Has `send` run on the rank's thread, when the gate lets the message pass. An error of that fails the job.
#[inline(never)]
fn send_later(
    origin: Origin,
    message: Outgoing,
    Unsent { mut parcel, is_held }: Unsent,
    send: impl FnOnce(&mut Bridge, &mut Parcel) -> Result<()> + Send + 'static,
) -> Result<()> {
    let (home, sender) = (origin.home()?, origin.sender());
    Rank::checked(message.to.at_home().rank.0, home.size)?;
    let cost = parcel.cost();
    let release = move |bridge: &mut Bridge| send(bridge, &mut parcel).unwrap_or_else(|error| bridge.fail(error));
    if let Some(node) = home.node().filter(|_| is_held) {
        return node.bridge().hold_message(message, cost, Box::new(release));
    }
    let pass = move |bridge: &mut Bridge| match bridge.must_hold(Queue::To(message.to), || sender) {
        true => bridge.hold_message(message, cost, Box::new(release)).unwrap_or_else(|error| bridge.fail(error)),
        false => release(bridge),
    };
    home.send_message(cost, pass)
}

#[inline(never)]
fn feed_later(origin: Origin, message: Outgoing, unsent: Box<Unsent>, site: Site) -> Result<Credit> {
    let home = origin.home()?;
    // Nobody waits for a held message that finds room, so nobody would hear that it was refused.
    let goes_on = unsent.is_held
        && home.node().is_some_and(|node| node.bridge().has_room(message.to).is_ok_and(|has_room| has_room));
    if goes_on {
        return do_send_later(origin, Outgoing { patience: Patience::Unlimited, ..message }, unsent)
            .map(|()| Credit::NOW);
    }
    let (waiter, told) = Waiter::new(&home, site);
    let feed = move |bridge: &mut Bridge, parcel: &mut Parcel| match bridge.send(message, parcel) {
        Ok(false) => bridge.after_backlog(message.to, waiter),
        outcome => {
            waiter.tell(outcome.map(drop));
            Ok(())
        }
    };
    send_later(origin, message, *unsent, feed).map(|()| Credit::later(Ok(told)))
}

#[cold]
fn fail(origin: Origin, error: Error) {
    if let Ok(home) = origin.home() {
        home.fail(error);
    }
}
