//! Multicasts to a group that need no relay. They go as ordinary messages, and no router sees them.

use std::panic::Location;

use tokio::sync::oneshot;

use super::members::Indices;
use super::replies::MemberReplies;
use super::router::Router;
use crate::base::{Error, Members, Rank, Result};
use crate::bridge::{ActorId, Address, Backpressure, Outgoing, Parcel, Waiter};
use crate::rank::RankState;

pub(crate) type Awaited = oneshot::Receiver<Result<Parcel>>;

pub(crate) struct DirectRoute {
    actor: ActorId,
    /// In the order of their replies, which starts at this rank.
    ranks: Vec<Rank>,
    /// How many are not this rank.
    pub others: usize,
}

impl DirectRoute {
    pub fn new(own: Rank, (actor, group): (ActorId, &Members), members: &Indices) -> Self {
        let mut ranks = Vec::from_iter(members.iter().map(|member| group.in_job(member)));
        ranks.sort_unstable_by_key(|&rank| (rank < own, rank));
        Self { actor, others: ranks.len() - usize::from(ranks.first() == Some(&own)), ranks }
    }

    /// This rank's own member comes last, since the others are further away.
    fn each(&self, parcel: Parcel, mut send: impl FnMut(Outgoing, &mut Parcel)) {
        let message = |rank| Outgoing {
            to: Address::new(rank, self.actor),
            type_name: "a multicast",
            backpressure: Backpressure::Unlimited,
        };
        let Some((&last, others)) = self.ranks.split_first() else { return };
        others.iter().for_each(|&rank| send(message(rank), &mut parcel.clone()));
        send(message(last), &mut { parcel });
    }

    pub fn send(&self, rank_state: &RankState, parcel: Parcel) {
        self.each(parcel, |message, parcel| {
            rank_state.bridge().outbound.send(message, parcel).expect("its members exist");
        });
    }

    /// In the order in which the replies combine.
    pub fn ask(&self, rank_state: &RankState, parcel: Parcel) -> Vec<Awaited> {
        let mut awaited = Vec::with_capacity(self.ranks.len());
        self.each(parcel, |message, parcel| {
            let (answer, reply) = oneshot::channel();
            rank_state.bridge().outbound.request(message, parcel, answer, Location::caller());
            awaited.push(reply);
        });
        awaited.rotate_right(self.ranks.len().min(1));
        awaited
    }

    pub fn has_backlog(&self, rank_state: &RankState) -> bool {
        self.ranks.iter().any(|&rank| rank_state.bridge().outbound.has_backlog(Address::new(rank, self.actor)))
    }

    /// Waits until the members have given credit for all that was sent.
    pub fn left(&self, rank_state: &RankState) -> MemberReplies {
        let told = Vec::from_iter(self.ranks.iter().map(|&rank| {
            let (waiter, told) = Waiter::new(&rank_state.handle, Location::caller());
            rank_state
                .bridge()
                .outbound
                .after_backlog(Address::new(rank, self.actor), waiter)
                .expect("its members exist");
            told
        }));
        Box::pin(async {
            for told in told {
                let _a_member_may_have_stopped = told.await.map_err(|_| Error::ended())?;
            }
            Ok(None)
        })
    }

    /// Waits until all that was sent is in the members' queues, so that no relay can overtake it.
    pub fn arrived(&self, rank_state: &RankState) -> MemberReplies {
        let (left, ranks) = (self.left(rank_state), self.ranks.clone());
        Box::pin(async {
            left.await?;
            for answer in Vec::from_iter(ranks.into_iter().map(Router::ping)) {
                answer.await?;
            }
            Ok(None)
        })
    }
}
