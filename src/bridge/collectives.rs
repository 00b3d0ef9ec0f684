//! The messages of collectives. They need no credit, and are buffered here until the receiving rank makes the call.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::address::CommunicatorId;
use super::codec::Parcel;
use super::wire::{Head, PieceKind, Port};
use crate::base::{Error, Rank, Result, error};
use crate::observe::{Relevance, Stamp, Wait};

/// A phase of a collective. In each phase, one rank sends another at most one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Up,
    Down,
    /// A direct message to a rank that may not expect it. The bridge there acknowledges it with a `Receipt`.
    Across,
    Receipt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CollectiveKey {
    /// The fingerprint of the scope and of the call's number within it.
    pub call: u64,
    pub phase: Phase,
    pub peer: Rank,
}

/// A collective call on this rank, as errors and stall reports describe it.
pub(crate) struct Caller {
    /// This rank, numbered in the whole job.
    pub rank: Rank,
    /// Completes the sentence "rank 3 ...". The text must be the same on all ranks.
    pub action: String,
    /// `None` for the implicit call at the end of the rank's closure.
    pub stamp: Option<Stamp>,
    /// The call fails if a rank leaves this communicator without making the call.
    pub communicator: Option<CommunicatorId>,
}

impl Caller {
    pub fn signature(&self) -> Signature<'_> {
        Signature { action: &self.action, site: self.stamp.map(|stamp| (stamp.site.file(), stamp.site.line())) }
    }

    /// Returns the error for a peer that has left the communicator without making this call.
    fn deserted_by(&self, peer: Rank) -> Error {
        let cause = match self.communicator {
            Some(CommunicatorId::JOB) => "has returned from its closure",
            _ => "has dropped this split `World`, or returned from its closure",
        };
        self.mismatch(peer, cause)
    }

    /// Returns the error for a peer that does something else. `theirs` completes the sentence "rank 3 ...".
    pub fn mismatch(&self, peer: Rank, theirs: impl fmt::Display) -> Error {
        let ours = format!("rank {} {}", self.rank, self.signature());
        let advice = "make the same calls in the same order on every rank";
        error!(Mismatch, "collectives do not match: {ours}, but rank {peer} {theirs}; {advice}")
    }
}

/// A call's action, with its file and line, in a form that can be sent to another rank.
#[derive(Serialize, Deserialize)]
pub(crate) struct Signature<'a> {
    pub action: &'a str,
    site: Option<(&'a str, u32)>,
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.action)?;
        self.site.map_or(Ok(()), |(file, line)| write!(f, " at {file}:{line}"))
    }
}

enum Slot {
    Arrived(Parcel),
    Awaited(Rc<Caller>, oneshot::Sender<Result<Parcel>>),
}

#[derive(Default)]
pub(crate) struct CollectiveMessages {
    slots: BTreeMap<CollectiveKey, Slot>,
    /// The neighbours in each communicator's tree that have left that communicator.
    left: FxHashSet<(CommunicatorId, Rank)>,
    /// How many communicators this rank is in.
    communicators: usize,
}

impl CollectiveMessages {
    /// Without a `World`, a rank can neither join a collective nor create anything.
    pub fn has_left_all_communicators(&self) -> bool {
        self.communicators == 0
    }

    /// Whether the awaited peer has left the caller's communicator. A receipt still comes in that case, because the
    /// peer's bridge sends it by itself.
    fn is_deserted(left: &FxHashSet<(CommunicatorId, Rank)>, key: CollectiveKey, caller: &Caller) -> bool {
        key.phase != Phase::Receipt
            && caller.communicator.is_some_and(|communicator| left.contains(&(communicator, key.peer)))
    }

    pub fn waits(&self, latest: u64) -> impl Iterator<Item = Wait> {
        self.slots.iter().filter_map(move |(key, slot)| {
            let Slot::Awaited(caller, _) = slot else { return None };
            let Some(stamp) = caller.stamp else {
                return Some(Wait { text: caller.action.clone(), since: 0, relevance: Relevance::Expected });
            };
            (stamp.since <= latest).then(|| match key.phase {
                Phase::Down => Wait::new(&caller.action, stamp, "the other ranks").with_relevance(Relevance::Following),
                Phase::Up => {
                    Wait::new(&caller.action, stamp, format_args!("rank {} or one that it waits for", key.peer))
                }
                Phase::Across | Phase::Receipt => Wait::new(&caller.action, stamp, format_args!("rank {}", key.peer)),
            })
        })
    }

    pub fn post(port: &mut Port, key: CollectiveKey, mut parcel: Parcel) {
        port.send_piece(key.peer, Head::new(PieceKind::Collective, key.call).with_detail(key.phase as u8), &mut parcel);
    }

    pub fn expect_parcel(&mut self, key: CollectiveKey, caller: &Rc<Caller>) -> oneshot::Receiver<Result<Parcel>> {
        let (sender, receiver) = oneshot::channel();
        match self.slots.remove(&key) {
            Some(Slot::Arrived(parcel)) => drop(sender.send(Ok(parcel))),
            _ if Self::is_deserted(&self.left, key, caller) => drop(sender.send(Err(caller.deserted_by(key.peer)))),
            _ => drop(self.slots.insert(key, Slot::Awaited(caller.clone(), sender))),
        }
        receiver
    }

    /// Takes all messages that have arrived in this call's `Across` phase.
    pub fn take_parcels(&mut self, call: u64) -> Vec<Parcel> {
        let key = |peer| CollectiveKey { call, phase: Phase::Across, peer: Rank(peer) };
        let slots = self.slots.extract_if(key(0)..=key(usize::MAX), |_, _| true);
        slots.filter_map(|(_, slot)| if let Slot::Arrived(parcel) = slot { Some(parcel) } else { None }).collect()
    }

    pub fn receive_parcel(&mut self, port: &mut Port, from: Rank, head: Head, parcel: Parcel) {
        let phase = [Phase::Up, Phase::Down, Phase::Across, Phase::Receipt][usize::from(head.detail)];
        let key = CollectiveKey { call: head.subject, phase, peer: from };
        if phase == Phase::Across {
            Self::post(port, CollectiveKey { phase: Phase::Receipt, ..key }, Parcel::of_own(&()));
        }
        match self.slots.remove(&key) {
            Some(Slot::Awaited(_, waiter)) => drop(waiter.send(Ok(parcel))),
            _ => drop(self.slots.insert(key, Slot::Arrived(parcel))),
        }
    }

    pub fn join_communicator(&mut self) {
        self.communicators += 1;
    }

    /// Tells the neighbours that this rank has left. The control message follows all that this rank has sent in the
    /// communicator, so a message that has not arrived before it never will.
    pub fn leave_communicator(&mut self, port: &mut Port, communicator: CommunicatorId, neighbours: Vec<Rank>) {
        for rank in neighbours {
            self.left.remove(&(communicator, rank));
            port.send_control(rank, PieceKind::Left, communicator.0, &());
        }
        self.communicators -= 1;
    }

    pub fn receive_leaving(&mut self, from: Rank, communicator: CommunicatorId) {
        let Self { slots, left, .. } = self;
        left.insert((communicator, from));
        let is_deserted = |key: &CollectiveKey, slot: &mut Slot| match slot {
            Slot::Awaited(caller, _) => Self::is_deserted(left, *key, caller),
            Slot::Arrived(_) => false,
        };
        for (_, slot) in slots.extract_if(.., is_deserted) {
            if let Slot::Awaited(caller, waiter) = slot {
                let _may_have_left = waiter.send(Err(caller.deserted_by(from)));
            }
        }
    }
}
