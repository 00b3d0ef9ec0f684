//! The ranks of a `World`, shared by its clones and its scopes.

use std::rc::Rc;
use std::sync::Arc;

use super::handle::RankHandle;
use super::state::RankState;
use crate::base::{Members, Rank};
use crate::bridge::CommunicatorId;

/// A rank's place among some ranks.
#[derive(Clone)]
pub(crate) struct Membership {
    pub communicator: CommunicatorId,
    /// In the team's own numbers.
    pub number: Rank,
    pub members: Members,
}

impl Membership {
    pub fn in_whole_job(handle: &RankHandle) -> Self {
        Self { communicator: CommunicatorId::JOB, number: handle.rank, members: Members::All(handle.size) }
    }
}

/// Whatever can call a collective or create a named thing holds this. So once it is dropped, this rank is known never
/// to do either again among these ranks.
pub(crate) struct Communicator {
    pub membership: Membership,
    handle: Arc<RankHandle>,
}

impl Communicator {
    pub fn join(rank_state: &RankState, membership: Membership) -> Rc<Self> {
        rank_state.bridge().collectives.join_communicator();
        Rc::new(Self { membership, handle: rank_state.handle.clone() })
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let Membership { communicator, number, ref members } = self.membership;
        let neighbours: Vec<_> = number.neighbours(members.len()).map(|member| members.in_job(member.0)).collect();
        // The bridge may be in use.
        self.handle.send_command(Box::new(move |bridge| bridge.leave_communicator(communicator, neighbours)));
    }
}
