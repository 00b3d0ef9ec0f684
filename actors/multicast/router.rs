//! The router actor. It forwards each multicast at once, and delivers multicasts to this rank's members in the order of
//! their stream.
//!
//! A stream's source tells each member rank once which members it has, and to which ranks it forwards. Multicasts are
//! numbered, so one that arrives early by a faster route waits here. The router never waits for a member: the source's
//! window bounds its memory.
//!
//! The replies to a multicast come back along its route. The router takes no hold while it waits for them: a busy
//! member has its own, and a member that is not created yet must not delay `quiet`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use actix::{Actor, Context, Handler, Message};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::delivery::{
    Acknowledgement, ElementMulticast, MemberReplies, after_backlog, ask_member, expect_reply, send_to_member,
};
use super::members::Indices;
use super::route::{Hops, Route};
use crate::base::{Error, Rank, Result};
use crate::bridge::{ActorId, Address, Assembly, CHUNK, Chunk, Header, PROBE, Parcel, RequestId};
use crate::rank::RankState;
use crate::remote::{ActorTask, BuiltIn, RemoteAddr};

/// The source of a stream, and the stream's number on that rank.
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
    /// The message, without its attachments if those have gone ahead in chunks.
    Payload(Parcel),
    Close,
}

/// A multicast that wants an acknowledgement, with the rank and the request to reply to. The reply is a probe if no
/// member had a reply.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct RelayRequest(Multicast, Rank, RequestId);

/// A request whose reply proves that all earlier messages on its link have arrived.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Ping;

/// Receives the future of the local members' replies, once the multicast has been delivered to them.
type RepliesSender = oneshot::Sender<MemberReplies>;

struct Relay {
    open: OpenStream,
    assemblies: BTreeMap<u64, Assembly>,
    /// The number of the next multicast to deliver.
    due: u64,
    /// The multicasts that have arrived out of order. One with no parcel closes the stream.
    early: BTreeMap<u64, (Option<Parcel>, Acknowledgement, Option<RepliesSender>)>,
}

#[derive(Default)]
struct Streams {
    open: FxHashMap<StreamId, Relay>,
    /// The multicasts that another relay has forwarded here before the source's `OpenStream` arrived.
    unopened: FxHashMap<StreamId, Vec<(Multicast, Option<RepliesSender>)>>,
}

/// The router actor. A stream's source calls a clone of it directly, which shares the same streams.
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
    BuiltIn {
        actor: ActorId::ROUTER,
        start: |rank_state| ActorTask::start(rank_state, ActorId::ROUTER, Router::of(rank_state)),
    }
}

fn router_on(rank: Rank) -> RemoteAddr<Router> {
    RemoteAddr::new(Address::new(rank, ActorId::ROUTER))
}

pub(crate) fn probe() -> Parcel {
    let mut parcel = Parcel::default();
    parcel.encode(PROBE, &()).expect("`()` can be serialised");
    parcel
}

fn is_probe(parcel: &Parcel) -> bool {
    Header::of(&parcel.record).method == PROBE
}

fn deferred_replies() -> (RepliesSender, MemberReplies) {
    let (sender, receiver) = oneshot::channel::<MemberReplies>();
    (sender, Box::pin(async { receiver.await.map_err(|_| Error::ended())?.await }))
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
        let relay = Relay { open, assemblies: BTreeMap::new(), due: 0, early: BTreeMap::new() };
        self.streams.borrow_mut().open.insert(stream, relay);
        let held = self.streams.borrow_mut().unopened.remove(&stream);
        for (multicast, sender) in held.into_iter().flatten() {
            let _may_have_left = sender.zip(self.relay(multicast, false)).map(|(sender, outcome)| sender.send(outcome));
        }
    }

    /// Forwards a multicast, and delivers it locally when it is due. Returns the future of the replies, unless no
    /// acknowledgement is wanted. Only the source sets `in_chunks`.
    pub fn relay(&self, mut multicast: Multicast, in_chunks: bool) -> Option<MemberReplies> {
        let Streams { open, unopened } = &mut *self.streams.borrow_mut();
        let is_asked = multicast.acknowledgement != Acknowledgement::Nothing;
        let Some(relay) = open.get_mut(&multicast.stream) else {
            let (sender, outcome) = is_asked.then(deferred_replies).unzip();
            unopened.entry(multicast.stream).or_default().push((multicast, sender));
            return outcome;
        };
        // The last hop has the largest subtree, so it is served first.
        let hops = relay.open.hops.on(multicast.route).iter().rev().copied();
        let mut replies = Vec::new();
        if let (Body::Payload(parcel), true) = (&mut multicast.body, in_chunks) {
            let whole = parcel.attachments.take();
            for chunk in Chunk::split(&whole, CHUNK) {
                let piece =
                    Multicast { acknowledgement: Acknowledgement::Nothing, body: Body::Chunk(chunk), ..multicast };
                hops.clone().for_each(|next| router_on(next).recipient().forward(piece.clone()));
            }
            relay.assemblies.entry(multicast.number).or_default().whole = whole;
        }
        for next in hops {
            if is_asked {
                replies.push(self.call(next, multicast.clone()))
            } else {
                router_on(next).recipient().forward(multicast.clone())
            }
        }
        let parcel = match multicast.body {
            Body::Chunk(chunk) => {
                relay.assemblies.entry(multicast.number).or_default().add(chunk);
                return None;
            }
            Body::Payload(mut parcel) => {
                parcel.attachments.append(relay.assemblies.remove(&multicast.number).unwrap_or_default().whole);
                Some(parcel)
            }
            Body::Close => None,
        };
        let method = parcel.as_ref().map(|parcel| Header::of(&parcel.record).method);
        let (sender, own) = is_asked.then(deferred_replies).unzip();
        let rank_state = self.rank_state.clone();
        let actor = relay.open.actor;
        relay.early.insert(multicast.number, (parcel, multicast.acknowledgement, sender));
        if self.deliver_due(relay) {
            open.remove(&multicast.stream);
        }
        let own = own?;
        Some(Box::pin(async move {
            let mut answers = vec![own.await];
            for reply in replies.into_iter().rev() {
                answers.push(reply.await);
            }
            let replies = answers.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
            method.map_or(Ok(None), |method| rank_state.fold(actor, method, replies))
        }))
    }

    fn call(&self, next: Rank, multicast: Multicast) -> impl Future<Output = Result<Option<Parcel>>> + use<> {
        let (request, reply) = expect_reply(&self.rank_state, Address::new(next, ActorId::ROUTER));
        router_on(next).recipient().forward(RelayRequest(multicast, self.rank_state.handle.rank, request));
        async { Ok(Some(reply.await.map_err(|_| Error::ended())??).filter(|reply| !is_probe(reply))) }
    }

    /// Delivers the multicasts that are next in order to the local members. Returns true if the stream has ended.
    fn deliver_due(&self, relay: &mut Relay) -> bool {
        let mut has_ended = false;
        while let Some((parcel, acknowledgement, sender)) = relay.early.remove(&relay.due) {
            relay.due += 1;
            has_ended = parcel.is_none();
            let to = Address::new(self.rank_state.handle.rank, relay.open.actor);
            let outcome = match (&relay.open.locals, parcel) {
                (LocalMembers::Elements(indices), parcel) => {
                    ElementMulticast { indices: indices.clone(), parcel, acknowledgement }.send_to(to)
                }
                (LocalMembers::OfGroup, Some(parcel)) => self.deliver_to_member(to, parcel, acknowledgement),
                _ => None,
            };
            let _may_have_left =
                sender.map(|sender| sender.send(outcome.unwrap_or_else(|| Box::pin(async { Ok(None) }))));
        }
        has_ended
    }

    fn deliver_to_member(&self, to: Address, mut parcel: Parcel, wanted: Acknowledgement) -> Option<MemberReplies> {
        if wanted == Acknowledgement::Replies {
            let reply = ask_member(&self.rank_state, to, &mut parcel);
            return Some(Box::pin(async { reply.await.map_err(|_| Error::ended())?.map(Some) }));
        }
        let has_left = !is_probe(&parcel) && send_to_member(&self.rank_state, to, &mut parcel);
        if has_left || wanted != Acknowledgement::Progress {
            return None;
        }
        let left = after_backlog(&self.rank_state, to);
        Some(Box::pin(async { left.await.map(|_may_have_stopped| None).map_err(|_| Error::ended()) }))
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

    fn handle(&mut self, multicast: Multicast, _: &mut Context<Self>) {
        self.relay(multicast, false);
    }
}

impl Handler<RelayRequest> for Router {
    type Result = ();

    fn handle(&mut self, RelayRequest(multicast, requester, request): RelayRequest, _: &mut Context<Self>) {
        let outcome = self.relay(multicast, false).expect("a call collects replies");
        let rank_state = self.rank_state.clone();
        actix::spawn(async move {
            let answer = outcome.await.map(|reply| reply.unwrap_or_else(probe));
            rank_state.bridge().outbound.reply(requester, request, answer);
        });
    }
}

impl Handler<Ping> for Router {
    type Result = ();

    fn handle(&mut self, Ping: Ping, _: &mut Context<Self>) {}
}
