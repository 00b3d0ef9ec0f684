//! One ordered stream of pieces to and from each rank, this one included.
//!
//! The first piece for a peer in a turn of the progress loop leaves at once. Those after it are gathered until the
//! frame is full or the next turn comes. A frame is handed on only when its attachments are whole, and later frames
//! of that peer wait behind it.

use std::collections::{BTreeMap, VecDeque};

use super::frame::{ANNOUNCEMENTS, FrameBuilder, Head, PieceKind, announce, is_whole, strip_announcements};
use super::recent::RecentMap;
use crate::base::Rank;
use crate::bridge::address::Address;
use crate::bridge::codec::Attachments;
use crate::observe::Traffic;
use crate::transport::{Region, Tag, TransferId, Transport};

/// A frame without its announcements, and its attachments.
#[derive(Default)]
pub(crate) struct ReceivedFrame {
    pub bytes: Vec<u8>,
    pub attachments: Attachments,
}

#[derive(Default)]
struct Link {
    draft: FrameBuilder,
    /// The last turn in which something was sent.
    turn: u64,
    listed: bool,
}

#[derive(Default)]
struct Stalled {
    /// Each with the number of attachments that it still lacks.
    frames: VecDeque<(Vec<u8>, usize)>,
    whole: Attachments,
}

pub(crate) struct Links {
    wire: Wire,
    outgoing: RecentMap<Rank, Link>,
    /// The peers whose draft may hold something.
    drafted: Vec<Rank>,
    stalled: BTreeMap<Rank, Stalled>,
    turn: u64,
}

/// The transport, and a short cut from this rank to itself.
struct Wire {
    rank: Rank,
    transport: Box<dyn Transport>,
    loopback: VecDeque<ReceivedFrame>,
    traffic: Traffic,
}

impl Wire {
    fn send(&mut self, to: Rank, draft: &mut FrameBuilder) {
        draft.close_piece();
        if to == self.rank {
            let attachments = draft.attachments.take();
            self.loopback.push_back(ReceivedFrame { bytes: draft.bytes.clone(), attachments });
        } else {
            while draft.attachments.len() > ANNOUNCEMENTS {
                self.send_with(to, &mut Vec::new(), draft.attachments.take_first(ANNOUNCEMENTS));
            }
            self.send_with(to, &mut draft.bytes, draft.attachments.take());
        }
        draft.bytes.clear();
    }

    fn send_with(&mut self, to: Rank, frame: &mut Vec<u8>, mut attachments: Attachments) {
        announce(frame, &attachments);
        while let Some(bytes) = attachments.pop_first() {
            self.traffic.count(bytes.len());
            self.transport.send_attachment(to, bytes);
        }
        self.traffic.count(frame.len());
        self.transport.send_frame(to, frame);
    }
}

impl Links {
    pub fn new(rank: Rank, transport: Box<dyn Transport>) -> Self {
        let wire = Wire { rank, transport, loopback: VecDeque::new(), traffic: Traffic::default() };
        Self { wire, outgoing: RecentMap::default(), drafted: Vec::new(), stalled: BTreeMap::new(), turn: 1 }
    }

    pub fn transport(&mut self) -> &mut dyn Transport {
        &mut *self.wire.transport
    }

    pub fn traffic(&self) -> Traffic {
        self.wire.traffic
    }

    pub fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId) {
        self.wire.traffic.count(region.len());
        self.wire.transport.send_region(to, tag, region, id);
    }

    #[inline]
    pub fn send(&mut self, to: Rank, head: Head, records: &[u8], attachments: Attachments) {
        let link = self.outgoing.get_or_default(to);
        if !link.draft.has_room_for(records) {
            self.wire.send(to, &mut link.draft);
        }
        link.draft.push(head, records, attachments);
        let alone = link.turn != self.turn && to != self.wire.rank && !self.wire.transport.is_backed_up(to);
        link.turn = self.turn;
        if alone || !link.draft.attachments.is_empty() {
            self.wire.send(to, &mut link.draft);
        } else if !link.listed {
            link.listed = true;
            self.drafted.push(to);
        }
    }

    /// Adds a message to the one before it, if that is for the same actor and waits for the next turn.
    #[inline(always)]
    pub fn join_burst(&mut self, to: Address, record: &[u8]) -> bool {
        self.outgoing
            .get(to.rank())
            .is_some_and(|link| link.draft.continue_piece(Head::new(PieceKind::Messages, to.actor.0), record))
    }

    /// Sends what has been gathered, and starts a new turn.
    #[inline]
    pub fn flush(&mut self) {
        self.turn += 1;
        if !self.is_flushed() {
            self.send_drafts();
        }
    }

    fn send_drafts(&mut self) {
        self.drafted.retain(|&to| {
            let link = self.outgoing.get_or_default(to);
            link.listed = !link.draft.is_empty() && self.wire.transport.is_backed_up(to);
            if !link.listed && !link.draft.is_empty() {
                self.wire.send(to, &mut link.draft);
            }
            link.listed
        });
    }

    /// Sends all that has been gathered, also to peers that are backed up.
    pub fn flush_all(&mut self) {
        for to in std::mem::take(&mut self.drafted) {
            let link = self.outgoing.get_or_default(to);
            link.listed = false;
            if !link.draft.is_empty() {
                self.wire.send(to, &mut link.draft);
            }
        }
    }

    fn is_flushed(&self) -> bool {
        self.drafted.is_empty()
    }

    /// Whether this rank has sent itself something that it has not received.
    pub fn has_own(&self) -> bool {
        !self.wire.loopback.is_empty()
    }

    pub fn receive_own(&mut self) -> Option<ReceivedFrame> {
        self.wire.loopback.pop_front()
    }

    /// Replaces `arrival` with the next whole frame from another rank.
    #[inline]
    pub fn receive(&mut self, arrival: &mut ReceivedFrame) -> Option<Rank> {
        loop {
            if !self.stalled.is_empty()
                && let Some(from) = self.resume(arrival)
            {
                return Some(from);
            }
            let transport = &mut self.wire.transport;
            let from = transport.receive_frame(&mut arrival.bytes)?;
            assert!(is_whole(&arrival.bytes), "a frame from rank {from} was damaged on its way");
            let lacking =
                strip_announcements(&mut arrival.bytes, |length, skew| transport.expect_attachment(from, length, skew));
            if lacking == 0 && !self.stalled.contains_key(&from) {
                return Some(from);
            }
            self.stalled.entry(from).or_default().frames.push_back((std::mem::take(&mut arrival.bytes), lacking));
        }
    }

    fn resume(&mut self, arrival: &mut ReceivedFrame) -> Option<Rank> {
        let transport = &mut self.wire.transport;
        let (from, stalled) = self.stalled.iter_mut().find_map(|(&from, stalled)| {
            loop {
                let (frame, lacking) = stalled.frames.front_mut()?;
                if *lacking > 0 {
                    stalled.whole.push(transport.take_attachment(from)?);
                    *lacking -= 1;
                } else if frame.is_empty() {
                    stalled.frames.pop_front();
                } else {
                    return Some((from, stalled));
                }
            }
        })?;
        arrival.bytes = stalled.frames.pop_front()?.0;
        arrival.attachments = stalled.whole.take();
        if stalled.frames.is_empty() {
            self.stalled.remove(&from);
        }
        Some(from)
    }
}
