//! The router actor. It passes each multicast on at once, and hands it to this rank's members in its turn.
//!
//! A stream's source tells each member rank once who its members are and where it passes multicasts on. These are
//! numbered, so one that a faster route has brought early waits here. The router never waits for a member: what bounds
//! its memory is the source's window.
//!
//! The answers to a multicast come back along its route. The router has no hold on the rank while it waits for them:
//! a member that is at work has its own, and one that is not created yet must not count against `quiet`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::Rc;

use actix::{Actor, Context, Handler, Message};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::chunks;
use super::chunks::{Assembly, Chunk};
use super::elements::ForMany;
use super::members::Indices;
use super::replies::{Acknowledgement, Awaited, MemberReplies, multicast_to};
use super::route::{Hops, Route};
use crate::base::{Error, Rank, Result};
use crate::bridge::{ActorId, Address, Header, PROBE, Parcel, RequestId, WaitOutcome, Waiter};
use crate::rank::RankState;
use crate::remote::{ActorTask, BuiltIn, RemoteAddr};

/// Its source, and its number there.
pub(crate) type StreamId = (Rank, u64);

/// The members of a section on one rank.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum LocalMembers {
    None,
    OfGroup,
    Elements(Indices),
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct OpenStream {
    pub stream: StreamId,
    /// The group or the array.
    pub actor: ActorId,
    pub locals: LocalMembers,
    pub hops: Hops,
}

#[derive(Clone, Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct Multicast {
    pub stream: StreamId,
    pub number: u64,
    pub route: Route,
    pub acknowledgement: Acknowledgement,
    pub body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Body {
    Chunk(Chunk),
    /// Without its attachments, if those have gone ahead in chunks.
    Payload(Parcel),
    Close,
}

/// A cast whose wish is not for nothing, and where its answer goes. That is a probe if nobody had a reply.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct RelayRequest(Multicast, Rank, RequestId);

/// Its answer tells that all before it on its link has arrived.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Ping;

/// Told what becomes of a cast, once its turn has come.
type Later = oneshot::Sender<MemberReplies>;

struct Relay {
    open: OpenStream,
    assemblies: BTreeMap<u64, Assembly>,
    /// The number whose turn it is, and those that have come before theirs. `None` closes the stream.
    due: u64,
    early: BTreeMap<u64, (Option<Parcel>, Acknowledgement, Option<Later>)>,
}

#[derive(Default)]
struct Streams {
    open: FxHashMap<StreamId, Relay>,
    /// What a relay has passed on before the source's word was here.
    unopened: FxHashMap<StreamId, Vec<(Multicast, Option<Later>)>>,
}

/// The actor, and the way to its streams for their sources.
#[derive(Clone)]
pub(crate) struct Router {
    rank_state: Rc<RankState>,
    streams: Rc<RefCell<Streams>>,
}

impl Actor for Router {
    type Context = Context<Self>;
}

crate::remote!(Router: OpenStream, Multicast, RelayRequest, Ping);

inventory::submit! {
    BuiltIn { actor: ActorId::ROUTER, start: |rank_state| ActorTask::start(rank_state, ActorId::ROUTER, Router::of(rank_state)) }
}

fn router_on(rank: Rank) -> RemoteAddr<Router> {
    RemoteAddr::new(Address::new(rank, ActorId::ROUTER))
}

pub(crate) fn probe() -> Parcel {
    let mut parcel = Parcel::default();
    parcel.encode(PROBE, &()).expect("`()` can be serialised");
    parcel
}

fn later() -> (Later, MemberReplies) {
    let (tell, told) = oneshot::channel::<MemberReplies>();
    (tell, Box::pin(async { told.await.map_err(|_| Error::ended())?.await }))
}

impl Router {
    pub fn of(rank_state: &Rc<RankState>) -> Self {
        Self { rank_state: rank_state.clone(), streams: rank_state.service(Rc::default) }
    }

    pub fn ping(rank: Rank) -> crate::Reply<()> {
        router_on(rank).recipient().forward_request(Ping)
    }

    /// Opens a stream on any rank.
    pub fn open(&self, rank: Rank, open: OpenStream) {
        if rank != self.rank_state.handle.rank {
            return router_on(rank).recipient().forward(open);
        }
        let stream = open.stream;
        self.streams
            .borrow_mut()
            .open
            .insert(stream, Relay { open, assemblies: Default::default(), due: 0, early: Default::default() });
        let held = self.streams.borrow_mut().unopened.remove(&stream);
        for (cast, later) in held.into_iter().flatten() {
            let _may_have_left = later.zip(self.relay(cast, false)).map(|(later, outcome)| later.send(outcome));
        }
    }

    /// Gives an outcome unless the wish is for nothing. Only its source has a cast split into chunks.
    pub fn relay(&self, mut cast: Multicast, in_chunks: bool) -> Option<MemberReplies> {
        let Streams { open, unopened } = &mut *self.streams.borrow_mut();
        let is_asked = cast.acknowledgement != Acknowledgement::Nothing;
        let Some(relay) = open.get_mut(&cast.stream) else {
            let (tell, outcome) = is_asked.then(later).unzip();
            unopened.entry(cast.stream).or_default().push((cast, tell));
            return outcome;
        };
        // The last has the most ranks behind it.
        let hops = relay.open.hops.on(cast.route).iter().rev().map(|&rank| router_on(rank));
        let mut replies = Vec::new();
        if let (Body::Payload(parcel), true) = (&mut cast.body, in_chunks) {
            let whole = parcel.attachments.take();
            for chunk in chunks::split(&whole) {
                let piece = Multicast { acknowledgement: Acknowledgement::Nothing, body: Body::Chunk(chunk), ..cast };
                hops.clone().for_each(|next| next.recipient().forward(piece.clone()));
            }
            relay.assemblies.entry(cast.number).or_default().whole = whole;
        }
        for next in hops {
            if is_asked { replies.push(self.call(next, cast.clone())) } else { next.recipient().forward(cast.clone()) }
        }
        let parcel = match cast.body {
            Body::Chunk(chunk) => {
                relay.assemblies.entry(cast.number).or_default().add(chunk);
                return None;
            }
            Body::Payload(mut parcel) => {
                parcel.attachments.append(relay.assemblies.remove(&cast.number).unwrap_or_default().whole);
                Some(parcel)
            }
            Body::Close => None,
        };
        let method = parcel.as_ref().map(|parcel| Header::of(&parcel.record).method);
        let (tell, own) = is_asked.then(later).unzip();
        let rank_state = self.rank_state.clone();
        let actor = relay.open.actor;
        relay.early.insert(cast.number, (parcel, cast.acknowledgement, tell));
        if self.hand_out(relay) {
            open.remove(&cast.stream);
        }
        own.map(|own| -> MemberReplies {
            Box::pin(async move {
                let mut answers = vec![own.await];
                for reply in replies.into_iter().rev() {
                    answers.push(reply.await);
                }
                let replies = answers.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
                method.map_or(Ok(None), |method| rank_state.fold(actor, method, replies))
            })
        })
    }

    fn call(&self, next: RemoteAddr<Self>, cast: Multicast) -> impl Future<Output = Result<Option<Parcel>>> + use<> {
        let to = Address::new(Rank(next.rank()), ActorId::ROUTER);
        let message = multicast_to(to);
        let (answer, reply) = oneshot::channel();
        let request = self.rank_state.bridge().outbound.expect_reply(message, answer, Location::caller());
        next.recipient().forward(RelayRequest(cast, self.rank_state.handle.rank, request));
        async {
            Ok(Some(reply.await.map_err(|_| Error::ended())??)
                .filter(|reply| Header::of(&reply.record).method != PROBE))
        }
    }

    /// Hands the members what is due. True if the stream has ended.
    fn hand_out(&self, relay: &mut Relay) -> bool {
        let mut has_ended = false;
        while let Some((parcel, acknowledgement, tell)) = relay.early.remove(&relay.due) {
            relay.due += 1;
            has_ended = parcel.is_none();
            let to = Address::new(self.rank_state.handle.rank, relay.open.actor);
            let outcome = match (&relay.open.locals, parcel) {
                (LocalMembers::Elements(indices), parcel) => {
                    ForMany { indices: indices.clone(), parcel, acknowledgement }.send_to(to)
                }
                (LocalMembers::OfGroup, Some(parcel)) => self.hand_to_member(to, parcel, acknowledgement),
                _ => None,
            };
            let _may_have_left = tell.map(|tell| tell.send(outcome.unwrap_or_else(|| Box::pin(async { Ok(None) }))));
        }
        has_ended
    }

    fn hand_to_member(
        &self,
        to: Address,
        mut parcel: Parcel,
        acknowledgement: Acknowledgement,
    ) -> Option<MemberReplies> {
        if acknowledgement == Acknowledgement::Replies {
            let reply = self.ask_member(to, &mut parcel);
            return Some(Box::pin(async { reply.await.map_err(|_| Error::ended())?.map(Some) }));
        }
        let is_probe = Header::of(&parcel.record).method == PROBE;
        if !is_probe && self.send_to_member(to, &mut parcel) || acknowledgement != Acknowledgement::Progress {
            return None;
        }
        let left = self.after_backlog(to);
        Some(Box::pin(async { left.await.map(|_may_have_stopped| None).map_err(|_| Error::ended()) }))
    }

    /// Every multicast reaches a group's member through this or [`Self::ask_member`], from the member's own router or
    /// directly from the source's. It goes as any message would, so the member's credit tells how far that has got.
    /// Returns false if the message waits for credit.
    pub fn send_to_member(&self, to: Address, parcel: &mut Parcel) -> bool {
        self.rank_state.bridge().outbound.send(multicast_to(to), parcel).expect("the member's rank exists")
    }

    pub fn ask_member(&self, to: Address, parcel: &mut Parcel) -> Awaited {
        let (answer, reply) = oneshot::channel();
        self.rank_state.bridge().outbound.request(multicast_to(to), parcel, answer, Location::caller());
        reply
    }

    /// Ends when a member has given credit for all that was sent to it.
    pub fn after_backlog(&self, to: Address) -> WaitOutcome {
        let (waiter, outcome) = Waiter::new(&self.rank_state.handle, Location::caller());
        self.rank_state.bridge().outbound.after_backlog(to, waiter).expect("the member's rank exists");
        outcome
    }
}

impl Handler<OpenStream> for Router {
    type Result = ();

    fn handle(&mut self, open: OpenStream, _: &mut Context<Self>) {
        self.open(self.rank_state.handle.rank, open);
    }
}

impl Handler<Multicast> for Router {
    type Result = ();

    fn handle(&mut self, cast: Multicast, _: &mut Context<Self>) {
        self.relay(cast, false);
    }
}

impl Handler<RelayRequest> for Router {
    type Result = ();

    fn handle(&mut self, RelayRequest(cast, asker, request): RelayRequest, _: &mut Context<Self>) {
        let outcome = self.relay(cast, false).expect("a call has a wish");
        let rank_state = self.rank_state.clone();
        actix::spawn(async move {
            let answer = outcome.await.map(|reply| reply.unwrap_or_else(probe));
            rank_state.bridge().outbound.reply(asker, request, answer);
        });
    }
}

impl Handler<Ping> for Router {
    type Result = ();

    fn handle(&mut self, Ping: Ping, _: &mut Context<Self>) {}
}
