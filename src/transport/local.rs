//! The transport between ranks of one process. An attachment is passed without a copy, and a region is copied once, by
//! the receiver.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::region::Region;
use super::{Tag, TransferId, Transport, WakeMode};
use crate::base::{Rank, lock};

pub(crate) enum Packet {
    Frame(Vec<u8>),
    Attachment(Bytes),
    Offer(Tag, Posted),
    Copied(TransferId),
}

pub(crate) struct Posted {
    pub region: Region,
    id: TransferId,
}

/// Carries one rank's packets to the others' mailboxes, with the ordering that [`Transport`] promises.
pub(crate) trait Carrier {
    fn post(&mut self, to: Rank, packet: Packet);
}

/// The packets that have arrived for a rank. The alignment avoids false sharing while the rank spins on the flag.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Mailbox {
    /// A cheap hint of whether packets have arrived.
    has_packets: AtomicBool,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    packets: Vec<(Rank, Packet)>,
    sleeper: Option<Waker>,
}

impl Mailbox {
    pub fn deliver(&self, from: Rank, packet: Packet) {
        let mut contents = lock(&self.contents);
        contents.packets.push((from, packet));
        let sleeper = contents.sleeper.take();
        drop(contents);
        self.has_packets.store(true, Ordering::Release);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }
}

/// A channel's sends and receives that have not been matched yet. One of the queues is always empty.
#[derive(Default)]
struct Unmatched {
    offers: VecDeque<Posted>,
    receives: VecDeque<Posted>,
}

/// A copy that is in progress on a GPU.
struct GpuCopy {
    from: Rank,
    offer: Posted,
    receive: Posted,
    has_ended: Box<dyn Fn() -> bool + Send>,
}

/// If a job fails during a copy, the GPU may still use the memory, so that memory is leaked.
impl<C> Drop for Local<C> {
    fn drop(&mut self) {
        self.copying.drain(..).filter(|copying| !(copying.has_ended)()).for_each(std::mem::forget);
    }
}

pub(crate) struct Local<C> {
    mailbox: Arc<Mailbox>,
    carrier: C,
    unsorted: Vec<(Rank, Packet)>,
    frames: VecDeque<(Rank, Vec<u8>)>,
    attachments: FxHashMap<Rank, VecDeque<Bytes>>,
    channels: FxHashMap<(Rank, Tag), Unmatched>,
    copying: Vec<GpuCopy>,
    finished: Vec<TransferId>,
    regions_in_flight: usize,
}

impl<C: Carrier> Local<C> {
    pub(super) fn new(mailbox: Arc<Mailbox>, carrier: C) -> Self {
        Self {
            mailbox,
            carrier,
            unsorted: Default::default(),
            frames: Default::default(),
            attachments: Default::default(),
            channels: Default::default(),
            copying: Default::default(),
            finished: Default::default(),
            regions_in_flight: 0,
        }
    }

    fn sort_packets(&mut self) {
        if !self.mailbox.has_packets.load(Ordering::Relaxed) {
            return;
        }
        self.mailbox.has_packets.swap(false, Ordering::Acquire);
        let mut packets = std::mem::take(&mut self.unsorted);
        std::mem::swap(&mut packets, &mut lock(&self.mailbox.contents).packets);
        for (from, packet) in packets.drain(..) {
            match packet {
                Packet::Frame(frame) => self.frames.push_back((from, frame)),
                Packet::Attachment(bytes) => self.attachments.entry(from).or_default().push_back(bytes),
                Packet::Copied(id) => self.finished.push(id),
                Packet::Offer(tag, offer) => {
                    let channel = self.channels.entry((from, tag)).or_default();
                    match channel.receives.pop_front() {
                        Some(receive) => self.copy(from, offer, receive),
                        None => channel.offers.push_back(offer),
                    }
                }
            }
        }
        self.unsorted = packets;
    }

    fn copy(&mut self, from: Rank, offer: Posted, receive: Posted) {
        assert_eq!(offer.region.len(), receive.region.len(), "the two ends of a channel differ in length");
        let length = offer.region.len();
        if let Some(copier) = receive.region.copier.as_ref().or(offer.region.copier.as_ref()) {
            // SAFETY: the regions are kept until the copy has ended.
            let has_ended = unsafe { copier.start(offer.region.pointer(), receive.region.pointer(), length) };
            return self.copying.push(GpuCopy { from, offer, receive, has_ended });
        }
        // SAFETY: both regions have this length. By `Region::new`, we have exclusive access to the target and nobody
        // writes the source.
        unsafe { std::ptr::copy_nonoverlapping(offer.region.start(), receive.region.start(), length) };
        self.copied(from, offer, receive);
    }

    fn copied(&mut self, from: Rank, offer: Posted, receive: Posted) {
        drop(offer.region);
        self.carrier.post(from, Packet::Copied(offer.id));
        self.finished.push(receive.id);
    }
}

impl<C: Carrier> Transport for Local<C> {
    fn send_frame(&mut self, to: Rank, frame: &[u8]) {
        self.carrier.post(to, Packet::Frame(frame.to_vec()));
    }

    fn is_backed_up(&self, _: Rank) -> bool {
        false
    }

    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        if self.frames.is_empty() {
            self.sort_packets();
        }
        let (from, next) = self.frames.pop_front()?;
        *frame = next;
        Some(from)
    }

    fn send_attachment(&mut self, to: Rank, bytes: Bytes) {
        self.carrier.post(to, Packet::Attachment(bytes));
    }

    fn expect_attachment(&mut self, _: Rank, _: usize, _: usize) {}

    fn take_attachment(&mut self, from: Rank) -> Option<Bytes> {
        self.sort_packets();
        self.attachments.get_mut(&from)?.pop_front()
    }

    fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId) {
        self.regions_in_flight += 1;
        self.carrier.post(to, Packet::Offer(tag, Posted { region, id }));
    }

    fn receive_region(&mut self, from: Rank, tag: Tag, region: Region, id: TransferId) {
        self.regions_in_flight += 1;
        let channel = self.channels.entry((from, tag)).or_default();
        match channel.offers.pop_front() {
            Some(offer) => self.copy(from, offer, Posted { region, id }),
            None => channel.receives.push_back(Posted { region, id }),
        }
    }

    fn takes_gpu_memory(&self, _: bool) -> bool {
        true
    }

    fn progress(&mut self, finished: &mut Vec<TransferId>) {
        if self.regions_in_flight > 0 {
            self.sort_packets();
            while let Some(GpuCopy { from, offer, receive, .. }) =
                { self.copying.extract_if(.., |copying| (copying.has_ended)()).next() }
            {
                self.copied(from, offer, receive);
            }
            self.regions_in_flight -= self.finished.len();
            finished.append(&mut self.finished);
        }
    }

    fn transferring(&self) -> Option<usize> {
        (self.regions_in_flight > 0).then_some(0)
    }

    fn notify(&mut self, waker: &Waker) -> WakeMode {
        let mut contents = lock(&self.mailbox.contents);
        if contents.packets.is_empty() && self.frames.is_empty() && self.finished.is_empty() {
            contents.sleeper = Some(waker.clone());
        } else {
            waker.wake_by_ref();
        }
        self.wake_mode()
    }

    fn wake_mode(&self) -> WakeMode {
        if self.copying.is_empty() { WakeMode::Wakes } else { WakeMode::Polled }
    }
}
