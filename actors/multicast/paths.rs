//! The two paths from a source to the members of a section: directly to a group's members, or through the routers.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::try_join_all;
use itertools::Itertools;

use super::delivery::{Acknowledgement, Awaited, MemberReplies, after_backlog, ask_member, send_to_member};
use super::members::{Homes, Indices, Recipients};
use super::route::{Hops, Route};
use super::router::{Body, LocalMembers, Multicast, OpenStream, Router, StreamId};
use crate::base::{Error, Rank};
use crate::bridge::{Address, CHUNK, Parcel};
use crate::rank::{RankState, TransportKind};

pub(crate) struct DirectPath {
    /// The members in the order of their replies, which starts at this rank.
    members: Vec<Address>,
    /// The number of member ranks other than this one.
    pub others: usize,
}

impl DirectPath {
    /// Returns `None` for an array, whose elements only a router can reach.
    pub fn new(own: Rank, whole: &Recipients, members: &Indices) -> Option<Self> {
        let Homes::Group(group) = &whole.homes else { return None };
        let ranks = members.iter().map(|member| group.in_job(member)).sorted_by_key(|&rank| (rank < own, rank));
        let others = ranks.as_slice().iter().filter(|&&rank| rank != own).count();
        Some(Self { members: ranks.map(|rank| Address::new(rank, whole.actor)).collect(), others })
    }

    /// Sends to the first of `members` last: if that is on this rank, the others have further to go.
    fn each(&self, mut parcel: Parcel, mut send: impl FnMut(Address, &mut Parcel)) {
        let Some((&last, others)) = self.members.split_first() else { return };
        others.iter().for_each(|&member| send(member, &mut parcel.clone()));
        send(last, &mut parcel);
    }

    pub fn send(&self, rank_state: &RankState, parcel: Parcel) {
        self.each(parcel, |member, parcel| _ = send_to_member(rank_state, member, parcel));
    }

    /// Sends a request to each member, and returns the replies in the order in which they combine.
    pub fn ask(&self, rank_state: &RankState, parcel: Parcel) -> Vec<Awaited> {
        let mut awaited = Vec::with_capacity(self.members.len());
        self.each(parcel, |member, parcel| awaited.push(ask_member(rank_state, member, parcel)));
        awaited.rotate_right(self.members.len().min(1));
        awaited
    }

    pub fn has_backlog(&self, rank_state: &RankState) -> bool {
        self.members.iter().any(|&member| rank_state.bridge().outbound.has_backlog(member))
    }

    /// Waits until no message that was sent to the members so far still waits for credit.
    pub fn left(&self, rank_state: &RankState) -> MemberReplies {
        let all = try_join_all(self.members.iter().map(|&member| after_backlog(rank_state, member)));
        Box::pin(async { all.await.map(|_members_may_have_stopped| None).map_err(|_| Error::ended()) })
    }

    /// Waits until all that was sent is in the members' queues, so that no relay can overtake it.
    pub fn arrived(&self, rank_state: &RankState) -> MemberReplies {
        let left = self.left(rank_state);
        let members = self.members.clone();
        Box::pin(async {
            left.await?;
            try_join_all(members.into_iter().map(|member| Router::ping(member.rank()))).await.map(|_| None)
        })
    }
}

/// A stream that is open on the routers of its members' ranks.
pub(crate) struct RelayedPath {
    id: StreamId,
    next: u64,
    /// The number of other ranks that have members.
    pub others: usize,
    /// The largest number of members on one rank.
    pub most: usize,
}

impl RelayedPath {
    /// Sends each member rank its members and its hops.
    pub fn open(rank_state: &Rc<RankState>, id: StreamId, whole: &Recipients, members: &Indices) -> Self {
        let mut by_rank = BTreeMap::<Rank, Indices>::new();
        for index in members.iter() {
            let rank = match &whole.homes {
                Homes::Group(group) => group.in_job(index),
                Homes::Array(layout) => {
                    let address = layout.address(index);
                    rank_state.bridge().outbound.directories.locate(address)
                }
            };
            by_rank.entry(rank).or_default().push(index);
        }
        let router = Router::of(rank_state);
        let all = Hops::of_all(by_rank.keys().copied(), rank_state.handle.rank);
        let others = all.len() - 1;
        let most = by_rank.values().map(Indices::len).max().unwrap_or(0);
        for (rank, hops) in all {
            let locals = match (by_rank.remove(&rank), &whole.homes) {
                (None, _) => LocalMembers::None,
                (Some(_), Homes::Group(_)) => LocalMembers::OfGroup,
                (Some(indices), Homes::Array(_)) => LocalMembers::Elements(indices),
            };
            router.open(rank, OpenStream { stream: id, actor: whole.actor, locals, hops });
        }
        Self { id, next: 0, others, most }
    }

    fn number(&mut self, route: Route, acknowledgement: Acknowledgement, body: Body) -> Multicast {
        self.next += 1;
        Multicast { stream: self.id, number: self.next - 1, route, acknowledgement, body }
    }

    /// Returns the future of the replies, unless no acknowledgement is wanted.
    pub fn send(
        &mut self,
        rank_state: &Rc<RankState>,
        parcel: Parcel,
        route: Route,
        wanted: Acknowledgement,
    ) -> Option<MemberReplies> {
        let route = route.resolve(self.others, parcel.cost() as usize);
        // Threads share a payload's memory, so chunks would gain nothing.
        let has_relays =
            route != Route::Direct && self.others > 1 && rank_state.handle.job.transport != TransportKind::Threads;
        let in_chunks = has_relays && parcel.attachments.size() > CHUNK as u64;
        Router::of(rank_state).relay(self.number(route, wanted, Body::Payload(parcel)), in_chunks)
    }

    /// Ends the stream on all routers. The future completes when all its multicasts have arrived.
    pub fn close(mut self, rank_state: &Rc<RankState>) -> Option<MemberReplies> {
        Router::of(rank_state).relay(self.number(Route::Tree, Acknowledgement::Arrival, Body::Close), false)
    }
}
