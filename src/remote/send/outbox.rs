//! The ways of sending, from the rank's own thread and from any other.
//!
//! A message is encoded before the bridge is borrowed, since serialising runs the user's code.

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::SendError;
use tokio::sync::oneshot;

use super::reply::{Credit, Reply};
use crate::base::{Error, Portable, Result, Site};
use crate::bridge::{
    Address, Backpressure, Bridge, ListedMessage, OrderedQueue, Outbound, Outgoing, Parcel, RankStatus, SenderKind,
    ThreadBurst, Waiter,
};
use crate::rank::{RankHandle, RankState};
use crate::remote::message::RemoteMessage;

/// The rank that sends.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// The rank that owns the current thread.
    Here,
    /// Like `Here`, for messages that ranktor itself forwards.
    Runtime,
    /// The rank of a `Handle`, from any thread.
    Via(&'a Arc<RankHandle>),
}

type Enlist = fn(&mut Outbound, Address, Waiter) -> Result<()>;

impl Origin<'_> {
    #[inline(always)]
    fn is_on_rank_thread(self) -> bool {
        match self {
            Self::Here | Self::Runtime => RankStatus::is_any_current(),
            Self::Via(handle) => handle.is_current(),
        }
    }

    /// Returns `None` on any thread but the rank's own.
    fn rank_state(self) -> Option<Rc<RankState>> {
        match self {
            Self::Here | Self::Runtime => RankState::current(),
            Self::Via(handle) => handle.rank_state(),
        }
    }

    fn handle(self) -> Result<Arc<RankHandle>> {
        let handle = match self {
            Self::Here | Self::Runtime => RankHandle::current(),
            Self::Via(handle) => Some(handle.clone()),
        };
        handle.filter(|handle| !handle.has_ended()).ok_or_else(Error::ended)
    }

    fn sender(self) -> SenderKind {
        if let Self::Runtime = self { SenderKind::Runtime } else { SenderKind::current() }
    }

    /// Waits on the flow to `address`, for the condition that `enlist` registers.
    #[track_caller]
    pub fn wait(self, address: Address, enlist: Enlist) -> Credit {
        let site = Location::caller();
        Credit::later(self.handle().and_then(|handle| {
            address.place.checked(handle.size)?;
            let (waiter, notified) = Waiter::new(&handle, site);
            let enlist =
                move |outbound: &mut Outbound| enlist(outbound, address, waiter).expect("the rank was checked");
            let sender = self.sender();
            handle.with_bridge(move |bridge| match bridge.drain.gate.is_full(address) {
                true => bridge.drain.hold_wait(address, sender, Box::new(enlist)),
                false => enlist(&mut bridge.outbound),
            });
            Ok(notified)
        }))
    }
}

/// An actor's address, and the method that identifies one of its message types.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Target {
    #[serde(with = "crate::remote::address_names")]
    pub address: Address,
    pub method: u16,
}

/// A message that could not be sent at the time of the call. It is passed in a box, to keep the usual result in
/// registers.
struct Unsent {
    parcel: Parcel,
    /// Whether the gate holds the message back. If not, the call was made on another thread or inside another send.
    is_held: bool,
}

type Submitted<R> = Result<R, Box<Unsent>>;

impl Target {
    /// Returns the address whose flow carries these messages.
    #[inline(always)]
    pub fn flow(self) -> Address {
        self.address.urgent_if(ListedMessage::is_urgent(self.method))
    }

    #[inline(always)]
    pub fn do_send<M: Portable>(self, origin: Origin, message: &M, backpressure: Backpressure) -> Result<()> {
        match self.submit(
            origin,
            message,
            backpressure,
            Some(true),
            #[inline(always)]
            move |outbound, parcel| outbound.send(self.outgoing::<M>(backpressure), parcel),
        )? {
            Ok(_) => Ok(()),
            Err(unsent) => do_send_later(origin, self.outgoing::<M>(backpressure), unsent),
        }
    }

    /// Like [`Self::do_send`], but an error ends the job, since the caller cannot be told.
    #[inline]
    pub fn do_send_or_fail<M: Portable>(self, origin: Origin, message: &M, backpressure: Backpressure) {
        if let Err(error) = self.do_send(origin, message, backpressure) {
            fail(origin, error);
        }
    }

    pub fn try_send<M: RemoteMessage>(self, origin: Origin, message: M) -> Result<(), SendError<M>> {
        let room = match origin.rank_state() {
            Some(rank_state) => rank_state.bridge().has_room(self.flow()).ok(),
            None => origin.handle().ok().and_then(|handle| handle.has_room(self.flow())),
        };
        match room {
            Some(true) => {
                self.do_send_or_fail(origin, &message, Backpressure::DoesNotWait);
                Ok(())
            }
            Some(false) => Err(SendError::Full(message)),
            None => Err(SendError::Closed(message)),
        }
    }

    #[track_caller]
    pub fn send<M: Portable, R>(self, origin: Origin, message: &M) -> Reply<R> {
        let backpressure = if let Origin::Runtime = origin { Backpressure::Unlimited } else { Backpressure::Waits };
        let outgoing = self.outgoing::<M>(backpressure);
        let site = Location::caller();
        let (answer, reply) = oneshot::channel();
        let mut answer = Some(answer);
        let mut request = move |outbound: &mut Outbound, parcel: &mut Parcel| {
            outbound.request(outgoing, parcel, answer.take().expect("it is sent once"), site);
            Ok(())
        };
        let submitted = self.submit(origin, message, backpressure, None, &mut request);
        let sent = submitted.and_then(|sent| sent.or_else(|unsent| send_later(origin, outgoing, *unsent, request)));
        Reply::new(sent.map(|()| reply), outgoing)
    }

    #[inline]
    #[track_caller]
    pub fn feed<M: RemoteMessage>(self, origin: Origin, message: &M) -> Credit {
        match self.submit(
            origin,
            message,
            Backpressure::Waits,
            Some(true),
            #[inline(always)]
            move |outbound, parcel| outbound.send(self.outgoing::<M>(Backpressure::Waits), parcel),
        ) {
            Ok(Ok(true)) => Credit::NOW,
            Ok(Ok(false)) => origin.wait(self.flow(), Outbound::after_backlog),
            Ok(Err(unsent)) => feed_later(origin, self.outgoing::<M>(Backpressure::Waits), unsent, Location::caller())
                .unwrap_or_else(|error| Credit::later(Err(error))),
            Err(error) => Credit::later(Err(error)),
        }
    }

    #[inline]
    pub fn outgoing<M>(self, backpressure: Backpressure) -> Outgoing {
        Outgoing { to: self.flow(), type_name: type_name::<M>(), backpressure }
    }

    /// Encodes the message, and passes it to `send` if that can be done at once. With `in_burst`, the message may join
    /// a burst instead, which gives that result.
    #[inline(always)]
    fn submit<M: Portable, R>(
        self,
        origin: Origin,
        message: &M,
        backpressure: Backpressure,
        in_burst: Option<R>,
        send: impl FnOnce(&mut Outbound, &mut Parcel) -> Result<R>,
    ) -> Result<Submitted<R>> {
        if !origin.is_on_rank_thread() {
            return self.encode_alone(message).map(Err);
        }
        let submitted = ThreadBurst::with(
            #[inline(always)]
            |burst| {
                let written = burst.write(message);
                let may_join = in_burst.is_some();
                if let Some(sent) = in_burst
                    && burst.keep(self.flow(), self.method, &written)
                {
                    return Ok(Ok(sent));
                }
                let rank_state = RankState::current().expect("this is the rank's thread");
                rank_state.progress.end_burst(burst);
                burst.parcel.complete::<M>(written, self.method, message)?;
                let mut bridge = rank_state.bridge();
                bridge.run_commands();
                if bridge.must_hold(OrderedQueue::To(self.flow()), || origin.sender(), backpressure) {
                    return Ok(Err(held(&mut burst.parcel)));
                }
                let sent = send(&mut bridge.outbound, &mut burst.parcel);
                if may_join {
                    rank_state.progress.open_burst(burst, &mut bridge, self.flow());
                }
                sent.map(Ok)
            },
        );
        submitted.unwrap_or_else(|| self.encode_alone(message).map(Err))
    }

    #[inline(never)]
    fn encode_alone<M: Portable>(self, message: &M) -> Result<Box<Unsent>> {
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
    send_later(origin, message, *unsent, move |outbound, parcel| outbound.send(message, parcel).map(drop))
}

/// Runs `send` on the rank's thread, once the gate lets the message pass. An error from `send` fails the job.
#[inline(never)]
fn send_later(
    origin: Origin,
    message: Outgoing,
    Unsent { mut parcel, is_held }: Unsent,
    send: impl FnOnce(&mut Outbound, &mut Parcel) -> Result<()> + Send + 'static,
) -> Result<()> {
    let handle = origin.handle()?;
    let sender = origin.sender();
    message.to.place.checked(handle.size)?;
    let cost = parcel.cost();
    let release = move |outbound: &mut Outbound| {
        send(outbound, &mut parcel).unwrap_or_else(|error| outbound.port.status.fail(error));
    };
    let hold = move |bridge: &mut Bridge, release| {
        bridge.drain.gate.hold_message(&bridge.outbound, message, cost, Box::new(release))
    };
    if let Some(rank_state) = handle.rank_state().filter(|_| is_held) {
        return hold(&mut rank_state.bridge(), release);
    }
    handle.send_message(cost, move |bridge| {
        match bridge.must_hold(OrderedQueue::To(message.to), || sender, message.backpressure) {
            true => hold(bridge, release).unwrap_or_else(|error| bridge.port().status.fail(error)),
            false => release(&mut bridge.outbound),
        }
    })
}

#[inline(never)]
fn feed_later(origin: Origin, message: Outgoing, unsent: Box<Unsent>, site: Site) -> Result<Credit> {
    let handle = origin.handle()?;
    // The caller does not wait for a held message whose flow has room. It could not learn of a refusal, so the message
    // is exempt from the queue limit.
    let has_room = |rank_state: Rc<RankState>| rank_state.bridge().has_room(message.to).is_ok_and(|has_room| has_room);
    if unsent.is_held && handle.rank_state().is_some_and(has_room) {
        let unlimited = Outgoing { backpressure: Backpressure::Unlimited, ..message };
        return do_send_later(origin, unlimited, unsent).map(|()| Credit::NOW);
    }
    let (waiter, notified) = Waiter::new(&handle, site);
    let feed = move |outbound: &mut Outbound, parcel: &mut Parcel| match outbound.send(message, parcel) {
        Ok(false) => outbound.after_backlog(message.to, waiter),
        outcome => {
            waiter.notify(outcome.map(drop));
            Ok(())
        }
    };
    send_later(origin, message, *unsent, feed).map(|()| Credit::later(Ok(notified)))
}

#[cold]
fn fail(origin: Origin, error: Error) {
    if let Ok(handle) = origin.handle() {
        handle.fail(error);
    }
}
