//! Letters between the ranks of a collective. They need no credit, and wait here for a rank that is behind.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use tokio::sync::oneshot;

use super::Bridge;
use super::codec::Parcel;
use super::frame::{Head, Kind, TeamId};
use crate::error::{Error, Result, error};
use crate::observe::{Stamp, Wait, Weight, line_of};
use crate::rank::Rank;

/// A stage of a collective. In each, one rank sends another at most one letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leg {
    Up,
    Down,
    /// Straight to a rank that may not expect it. The bridge there answers with a receipt.
    Across,
    Receipt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MailKey {
    /// Stands for the scope and the number of the call within it.
    pub call: u64,
    pub leg: Leg,
    pub peer: Rank,
}

/// A collective call on this rank, as errors and stall reports tell it.
pub(crate) struct Caller {
    /// Completes "rank 3 ...". All ranks must have the same.
    pub deed: String,
    /// `None` for the closure's end.
    pub stamp: Option<Stamp>,
    /// The call fails if a rank leaves this team without joining it.
    pub team: Option<TeamId>,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.deed)?;
        self.stamp.map_or(Ok(()), |stamp| write!(f, " at {}", line_of(stamp.site)))
    }
}

enum Slot {
    Arrived(Parcel),
    Awaited(Rc<Caller>, oneshot::Sender<Result<Parcel>>),
}

#[derive(Default)]
pub(super) struct Mail {
    slots: BTreeMap<MailKey, Slot>,
    /// This rank's neighbours in the trees of its teams, once they have left them.
    left: FxHashSet<(TeamId, Rank)>,
    /// How many teams this rank is in.
    teams: usize,
}

impl Mail {
    /// Without a `World`, a rank can neither join a collective nor create anything.
    pub fn has_left_all_teams(&self) -> bool {
        self.teams == 0
    }

    /// A bridge answers with a receipt by itself, whatever its rank has left.
    fn is_deserted(left: &FxHashSet<(TeamId, Rank)>, key: MailKey, caller: &Caller) -> bool {
        key.leg != Leg::Receipt && caller.team.is_some_and(|team| left.contains(&(team, key.peer)))
    }

    pub fn waits(&self, latest: u64) -> impl Iterator<Item = Wait> {
        self.slots.iter().filter_map(move |(key, slot)| {
            let Slot::Awaited(caller, _) = slot else { return None };
            let Some(stamp) = caller.stamp else {
                return Some(Wait { text: caller.deed.clone(), since: 0, weight: Weight::Expected });
            };
            (stamp.since <= latest).then(|| match key.leg {
                Leg::Down => Wait::new(&caller.deed, stamp, "the other ranks").weighing(Weight::Following),
                Leg::Up => Wait::new(&caller.deed, stamp, format_args!("rank {} or one that it waits for", key.peer)),
                Leg::Across | Leg::Receipt => Wait::new(&caller.deed, stamp, format_args!("rank {}", key.peer)),
            })
        })
    }
}

fn desertion(own: Rank, caller: &Caller, peer: Rank) -> Error {
    let cause = match caller.team {
        Some(TeamId::JOB) => "has returned from its closure",
        _ => "has dropped this split `World`, or returned from its closure",
    };
    error!(
        Mismatch,
        "collectives do not match: rank {own} {caller}, but rank {peer} {cause}; make the same calls in the same order \
         on every rank"
    )
}

impl Bridge {
    pub fn post(&mut self, key: MailKey, mut letter: Parcel) {
        self.send_piece(key.peer, Head::new(Kind::Mail, key.call).with_detail(key.leg as u8), &mut letter);
    }

    pub fn expect_letter(&mut self, key: MailKey, caller: &Rc<Caller>) -> oneshot::Receiver<Result<Parcel>> {
        let (sender, receiver) = oneshot::channel();
        match self.mail.slots.remove(&key) {
            Some(Slot::Arrived(letter)) => drop(sender.send(Ok(letter))),
            _ if Mail::is_deserted(&self.mail.left, key, caller) => {
                drop(sender.send(Err(desertion(self.home.rank, caller, key.peer))));
            }
            _ => drop(self.mail.slots.insert(key, Slot::Awaited(caller.clone(), sender))),
        }
        receiver
    }

    /// All that has come across in this call.
    pub fn take_letters(&mut self, call: u64) -> Vec<Parcel> {
        let key = |peer| MailKey { call, leg: Leg::Across, peer: Rank(peer) };
        let slots = self.mail.slots.extract_if(key(0)..=key(usize::MAX), |_, _| true);
        slots.filter_map(|(_, slot)| if let Slot::Arrived(letter) = slot { Some(letter) } else { None }).collect()
    }

    pub(super) fn receive_letter(&mut self, from: Rank, head: Head, letter: Parcel) {
        let leg = [Leg::Up, Leg::Down, Leg::Across, Leg::Receipt][usize::from(head.detail)];
        let key = MailKey { call: head.subject, leg, peer: from };
        if leg == Leg::Across {
            self.post(MailKey { leg: Leg::Receipt, ..key }, Parcel::of_own(&()));
        }
        match self.mail.slots.remove(&key) {
            Some(Slot::Awaited(_, waiter)) => drop(waiter.send(Ok(letter))),
            _ => drop(self.mail.slots.insert(key, Slot::Arrived(letter))),
        }
    }

    pub fn join_team(&mut self) {
        self.mail.teams += 1;
    }

    /// The word follows all letters that this rank has sent in the team. So one that has not come before it never will.
    pub fn leave_team(&mut self, team: TeamId, neighbours: Vec<Rank>) {
        // A closure that ends with an error drops its `World` first, and that error is the one to report.
        if self.home.has_failed() {
            return;
        }
        for rank in neighbours {
            self.mail.left.remove(&(team, rank));
            self.send_word(rank, Kind::Left, team.0, &());
        }
        self.mail.teams -= 1;
        self.home.send_errand(Box::new(|bridge| bridge.fail_if_held_for_good()));
    }

    pub(super) fn receive_leaving(&mut self, from: Rank, team: TeamId) {
        let Mail { slots, left, .. } = &mut self.mail;
        left.insert((team, from));
        let is_deserted = |key: &MailKey, slot: &mut Slot| matches!(slot, Slot::Awaited(caller, _) if Mail::is_deserted(left, *key, caller));
        for (_, slot) in slots.extract_if(.., is_deserted) {
            if let Slot::Awaited(caller, waiter) = slot {
                let _may_have_left = waiter.send(Err(desertion(self.home.rank, &caller, from)));
            }
        }
    }
}
