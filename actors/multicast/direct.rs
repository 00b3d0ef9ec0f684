//! Multicasts to a group that need no relay. The source's router sends them straight to the members.

use std::rc::Rc;

use super::members::Indices;
use super::replies::{Awaited, MemberReplies};
use super::router::Router;
use crate::base::{Error, Members, Rank};
use crate::bridge::{ActorId, Address, Parcel};
use crate::rank::RankState;

pub(crate) struct DirectRoute {
    actor: ActorId,
    /// The member ranks in the order of their replies, which starts at this rank.
    ranks: Vec<Rank>,
    /// The number of member ranks other than this one.
    pub others: usize,
}

impl DirectRoute {
    pub fn new(own: Rank, (actor, group): (ActorId, &Members), members: &Indices) -> Self {
        let mut ranks = Vec::from_iter(members.iter().map(|member| group.in_job(member)));
        ranks.sort_unstable_by_key(|&rank| (rank < own, rank));
        Self { actor, others: ranks.len() - usize::from(ranks.first() == Some(&own)), ranks }
    }

    /// Sends to the first of `ranks` last: if that is this rank, the others have further to go.
    fn each(&self, parcel: Parcel, mut send: impl FnMut(Address, &mut Parcel)) {
        let member = |rank| Address::new(rank, self.actor);
        let Some((&last, others)) = self.ranks.split_first() else { return };
        others.iter().for_each(|&rank| send(member(rank), &mut parcel.clone()));
        send(member(last), &mut { parcel });
    }

    pub fn send(&self, rank_state: &Rc<RankState>, parcel: Parcel) {
        let router = Router::of(rank_state);
        self.each(parcel, |member, parcel| _ = router.send_to_member(member, parcel));
    }

    /// Sends a request to each member, and returns the replies in the order in which they combine.
    pub fn ask(&self, rank_state: &Rc<RankState>, parcel: Parcel) -> Vec<Awaited> {
        let mut awaited = Vec::with_capacity(self.ranks.len());
        let router = Router::of(rank_state);
        self.each(parcel, |member, parcel| awaited.push(router.ask_member(member, parcel)));
        awaited.rotate_right(self.ranks.len().min(1));
        awaited
    }

    pub fn has_backlog(&self, rank_state: &Rc<RankState>) -> bool {
        self.ranks.iter().any(|&rank| rank_state.bridge().outbound.has_backlog(Address::new(rank, self.actor)))
    }

    /// Waits until no message that was sent to the members so far still waits for credit.
    pub fn left(&self, rank_state: &Rc<RankState>) -> MemberReplies {
        let router = Router::of(rank_state);
        let outcomes =
            Vec::from_iter(self.ranks.iter().map(|&rank| router.after_backlog(Address::new(rank, self.actor))));
        Box::pin(async {
            for outcome in outcomes {
                let _a_member_may_have_stopped = outcome.await.map_err(|_| Error::ended())?;
            }
            Ok(None)
        })
    }

    /// Waits until all that was sent is in the members' queues, so that no relay can overtake it.
    pub fn arrived(&self, rank_state: &Rc<RankState>) -> MemberReplies {
        let left = self.left(rank_state);
        let ranks = self.ranks.clone();
        Box::pin(async {
            left.await?;
            for answer in Vec::from_iter(ranks.into_iter().map(Router::ping)) {
                answer.await?;
            }
            Ok(None)
        })
    }
}
