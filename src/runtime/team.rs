//! The ranks of a `World`, shared by its clones and its scopes.

use std::rc::Rc;
use std::sync::Arc;

use super::{Home, Node};
use crate::bridge::TeamId;
use crate::rank::{Members, Rank};

/// A rank's place among some ranks.
#[derive(Clone)]
pub(crate) struct Seat {
    pub team: TeamId,
    /// In the team's own numbers.
    pub number: Rank,
    pub members: Members,
}

impl Seat {
    pub fn in_whole_job(home: &Home) -> Self {
        Self { team: TeamId::JOB, number: home.rank, members: Members::All(home.size) }
    }
}

/// Whatever can call a collective or create a named thing holds this. So once it is dropped, this rank is known never
/// to do either again among these ranks.
pub(crate) struct Team {
    pub seat: Seat,
    home: Arc<Home>,
}

impl Team {
    pub fn join(node: &Node, seat: Seat) -> Rc<Self> {
        node.bridge().join_team();
        Rc::new(Self { seat, home: node.home.clone() })
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        let Seat { team, number, ref members } = self.seat;
        let neighbours: Vec<_> = number.neighbours(members.len()).map(|member| members.in_job(member.0)).collect();
        // The bridge may be in use.
        self.home.send_errand(Box::new(move |bridge| bridge.leave_team(team, neighbours)));
    }
}
