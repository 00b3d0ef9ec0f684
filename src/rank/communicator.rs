//! The ranks of a `World`, shared by its clones and its scopes.

use std::rc::Rc;
use std::sync::Arc;

use super::handle::RankHandle;
use super::state::RankState;
use crate::base::{Members, Rank};
use crate::bridge::CommunicatorId;

/// A rank's membership of a communicator.
#[derive(Clone)]
pub(crate) struct Membership {
    pub communicator: CommunicatorId,
    /// This rank's number within the communicator.
    pub number: Rank,
    pub members: Members,
}

impl Membership {
    pub fn in_whole_job(handle: &RankHandle) -> Self {
        Self { communicator: CommunicatorId::JOB, number: handle.rank, members: Members::All(handle.size) }
    }
}

/// Everything that can call a collective or create a named object holds this value. So once it is dropped, this rank is
/// known never to do either again in this communicator.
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
        // The bridge may be borrowed during a drop, so this goes through a command.
        self.handle.send_command(Box::new(move |bridge| bridge.leave_communicator(communicator, neighbours)));
    }
}
