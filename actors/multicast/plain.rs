//! Multicasts to a group that need no relay. They go as ordinary messages, and no router sees them.

use std::panic::Location;

use tokio::sync::oneshot;

use super::Outcome;
use super::members::Indices;
use super::router::Router;
use crate::bridge::{ActorId, Address, Outgoing, Parcel, Patience, Waiter};
use crate::error::{Error, Result};
use crate::rank::{Members, Rank};
use crate::runtime::Node;

pub(super) type Awaited = oneshot::Receiver<Result<Parcel>>;

pub(super) struct Plain {
    actor: ActorId,
    /// In the order of their replies, which starts at this rank.
    ranks: Vec<Rank>,
    /// How many are not this rank.
    pub others: usize,
}

impl Plain {
    pub fn new(own: Rank, (actor, group): (ActorId, &Members), members: &Indices) -> Self {
        let mut ranks = Vec::from_iter(members.iter().map(|member| group.in_job(member)));
        ranks.sort_unstable_by_key(|&rank| (rank < own, rank));
        Self { actor, others: ranks.len() - usize::from(ranks.first() == Some(&own)), ranks }
    }

    /// This rank's own member comes last, since the others are further away.
    fn each(&self, letter: Parcel, mut send: impl FnMut(Outgoing, &mut Parcel)) {
        let message = |rank| Outgoing {
            to: Address { rank, actor: self.actor },
            type_name: "a multicast",
            patience: Patience::Unlimited,
        };
        let Some((&last, others)) = self.ranks.split_first() else { return };
        others.iter().for_each(|&rank| send(message(rank), &mut letter.clone()));
        send(message(last), &mut { letter });
    }

    pub fn send(&self, node: &Node, letter: Parcel) {
        self.each(letter, |message, letter| {
            node.bridge().send(message, letter).expect("its members exist");
        });
    }

    /// In the order in which the replies combine.
    pub fn ask(&self, node: &Node, letter: Parcel) -> Vec<Awaited> {
        let mut awaited = Vec::with_capacity(self.ranks.len());
        self.each(letter, |message, letter| {
            let (answer, reply) = oneshot::channel();
            node.bridge().request(message, letter, answer, Location::caller());
            awaited.push(reply);
        });
        awaited.rotate_right(self.ranks.len().min(1));
        awaited
    }

    pub fn has_backlog(&self, node: &Node) -> bool {
        self.ranks.iter().any(|&rank| node.bridge().has_backlog(Address { rank, actor: self.actor }))
    }

    /// Waits until the members have given credit for all that was sent.
    pub fn left(&self, node: &Node) -> Outcome {
        let told = Vec::from_iter(self.ranks.iter().map(|&rank| {
            let (waiter, told) = Waiter::new(&node.home, Location::caller());
            node.bridge().after_backlog(Address { rank, actor: self.actor }, waiter).expect("its members exist");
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
    pub fn arrived(&self, node: &Node) -> Outcome {
        let (left, ranks) = (self.left(node), self.ranks.clone());
        Box::pin(async {
            left.await?;
            for answer in Vec::from_iter(ranks.into_iter().map(Router::ping)) {
                answer.await?;
            }
            Ok(None)
        })
    }
}
