//! One ordered stream of pieces to and from each rank, this one included.
//!
//! The first piece for a peer in an iteration of the progress loop is sent at once, unless the transport to that peer
//! is backed up. Later pieces are batched until the frame is full, has an attachment, or the next iteration begins. A
//! received frame is delivered only when all its attachments have arrived, and later frames from that peer wait behind
//! it.

use std::collections::{BTreeMap, VecDeque};

use super::frame::{ANNOUNCEMENTS, FrameBuilder, Head, announce, is_whole, strip_announcements};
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
    builder: FrameBuilder,
    /// The last iteration in which something was sent.
    iteration: u64,
    /// Whether the peer is in `Links::unflushed`.
    listed: bool,
}

/// The frames from one peer that wait for attachments, or behind a frame that does.
#[derive(Default)]
struct Stalled {
    /// Each frame comes with the number of attachments that it still lacks.
    frames: VecDeque<(Vec<u8>, usize)>,
    arrived: Attachments,
}

pub(crate) struct Links {
    wire: Wire,
    outgoing: RecentMap<Rank, Link>,
    /// The peers whose frame builder may hold something.
    unflushed: Vec<Rank>,
    stalled: BTreeMap<Rank, Stalled>,
    iteration: u64,
}

/// The transport, and a loopback queue from this rank to itself.
struct Wire {
    rank: Rank,
    transport: Box<dyn Transport>,
    loopback: VecDeque<ReceivedFrame>,
    traffic: Traffic,
}

impl Wire {
    fn send(&mut self, to: Rank, builder: &mut FrameBuilder) {
        builder.close_piece();
        if to == self.rank {
            let attachments = builder.attachments.take();
            self.loopback.push_back(ReceivedFrame { bytes: builder.bytes.clone(), attachments });
        } else {
            while builder.attachments.len() > ANNOUNCEMENTS {
                self.send_with(to, &mut Vec::new(), builder.attachments.take_first(ANNOUNCEMENTS));
            }
            self.send_with(to, &mut builder.bytes, builder.attachments.take());
        }
        builder.bytes.clear();
    }

    #[inline(always)]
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
        Self { wire, outgoing: RecentMap::default(), unflushed: Vec::new(), stalled: BTreeMap::new(), iteration: 1 }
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
        if !link.builder.has_room_for(records) {
            self.wire.send(to, &mut link.builder);
        }
        link.builder.push(head, records, attachments);
        let alone = link.iteration != self.iteration && to != self.wire.rank && !self.wire.transport.is_backed_up(to);
        link.iteration = self.iteration;
        if alone || !link.builder.attachments.is_empty() {
            self.wire.send(to, &mut link.builder);
        } else if !link.listed {
            link.listed = true;
            self.unflushed.push(to);
        }
    }

    /// Returns how many more bytes the frame takes, if its last piece has messages for this actor.
    #[inline]
    pub fn room_after(&mut self, to: Address) -> Option<usize> {
        self.outgoing.get(to.rank())?.builder.room_after(to.actor.0)
    }

    /// Sends the batched frames, except to peers that are backed up, and starts a new iteration.
    #[inline]
    pub fn flush(&mut self) {
        self.iteration += 1;
        if !self.unflushed.is_empty() {
            self.send_batched(|transport, to| transport.is_backed_up(to));
        }
    }

    /// Sends all batched frames, even to peers that are backed up.
    pub fn flush_all(&mut self) {
        self.send_batched(|_, _| false);
    }

    fn send_batched(&mut self, should_wait: impl Fn(&dyn Transport, Rank) -> bool) {
        self.unflushed.retain(|&to| {
            let link = self.outgoing.get_or_default(to);
            link.listed = !link.builder.is_empty() && should_wait(&*self.wire.transport, to);
            if !link.listed && !link.builder.is_empty() {
                self.wire.send(to, &mut link.builder);
            }
            link.listed
        });
    }

    /// Whether a frame waits for a peer that was backed up at the last flush.
    pub fn has_unflushed(&self) -> bool {
        !self.unflushed.is_empty()
    }

    #[inline]
    pub fn awaits_attachments(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Whether this rank has sent itself something that it has not received.
    pub fn has_own(&self) -> bool {
        !self.wire.loopback.is_empty()
    }

    pub fn receive_own(&mut self) -> Option<ReceivedFrame> {
        self.wire.loopback.pop_front()
    }

    /// Replaces `incoming` with the next complete frame from another rank, and returns that rank.
    #[inline]
    pub fn receive(&mut self, incoming: &mut ReceivedFrame) -> Option<Rank> {
        loop {
            if self.awaits_attachments()
                && let Some(from) = self.resume(incoming)
            {
                return Some(from);
            }
            let transport = &mut self.wire.transport;
            let from = transport.receive_frame(&mut incoming.bytes)?;
            assert!(is_whole(&incoming.bytes), "a frame from rank {from} was damaged on its way");
            let lacking =
                strip_announcements(&mut incoming.bytes, |size, skew| transport.expect_attachment(from, size, skew));
            if lacking == 0 && !self.stalled.contains_key(&from) {
                return Some(from);
            }
            self.stalled.entry(from).or_default().frames.push_back((std::mem::take(&mut incoming.bytes), lacking));
        }
    }

    fn resume(&mut self, incoming: &mut ReceivedFrame) -> Option<Rank> {
        let transport = &mut self.wire.transport;
        let (from, stalled) = self.stalled.iter_mut().find_map(|(&from, stalled)| {
            loop {
                let (frame, lacking) = stalled.frames.front_mut()?;
                if *lacking > 0 {
                    stalled.arrived.push(transport.take_attachment(from)?);
                    *lacking -= 1;
                } else if frame.is_empty() {
                    stalled.frames.pop_front();
                } else {
                    return Some((from, stalled));
                }
            }
        })?;
        incoming.bytes = stalled.frames.pop_front()?.0;
        incoming.attachments = stalled.arrived.take();
        if stalled.frames.is_empty() {
            self.stalled.remove(&from);
        }
        Some(from)
    }
}
