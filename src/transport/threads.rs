//! Ranks as threads of one process. Attachments change hands without a copy, and a region is copied once, by the
//! receiver.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Notice, Region, Tag, TransferId, Transport};
use crate::rank::Rank;
use crate::sync::lock;

enum Packet {
    Frame(Vec<u8>),
    Attachment(Bytes),
    Offer(Tag, Posted),
    Copied(TransferId),
}

struct Posted {
    region: Region,
    id: TransferId,
}

/// Aligned so that spinning on one door does not disturb the next.
#[derive(Default)]
#[repr(align(128))]
struct Door {
    knocked: AtomicBool,
    behind: Mutex<Behind>,
}

#[derive(Default)]
struct Behind {
    packets: Vec<(Rank, Packet)>,
    sleeper: Option<Waker>,
}

/// The two sides of a channel that have not met yet. One of the queues is always empty.
#[derive(Default)]
struct Unmatched {
    offers: VecDeque<Posted>,
    receives: VecDeque<Posted>,
}

pub(crate) struct Threads {
    rank: Rank,
    doors: Arc<[Door]>,
    unsorted: Vec<(Rank, Packet)>,
    frames: VecDeque<(Rank, Vec<u8>)>,
    attachments: FxHashMap<Rank, VecDeque<Bytes>>,
    channels: FxHashMap<(Rank, Tag), Unmatched>,
    finished: Vec<TransferId>,
    regions_under_way: usize,
}

impl Threads {
    /// One transport for each rank, in order.
    pub fn connect(ranks: usize) -> impl Iterator<Item = Self> {
        let doors: Arc<[Door]> = (0..ranks).map(|_| Door::default()).collect();
        (0..ranks).map(move |rank| Self {
            rank: Rank(rank),
            doors: doors.clone(),
            unsorted: Vec::new(),
            frames: VecDeque::new(),
            attachments: FxHashMap::default(),
            channels: FxHashMap::default(),
            finished: Vec::new(),
            regions_under_way: 0,
        })
    }

    fn post(&self, to: Rank, packet: Packet) {
        let door = &self.doors[to.0];
        let mut behind = lock(&door.behind);
        behind.packets.push((self.rank, packet));
        let sleeper = behind.sleeper.take();
        drop(behind);
        door.knocked.store(true, Ordering::Release);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }

    fn open_door(&mut self) {
        let door = &self.doors[self.rank.0];
        if !door.knocked.load(Ordering::Relaxed) {
            return;
        }
        door.knocked.swap(false, Ordering::Acquire);
        let mut packets = std::mem::take(&mut self.unsorted);
        std::mem::swap(&mut packets, &mut lock(&door.behind).packets);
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
        // SAFETY: both regions are this long, and by `Region::new` the target is ours alone and nobody writes the source.
        unsafe { std::ptr::copy_nonoverlapping(offer.region.start(), receive.region.start(), offer.region.len()) };
        drop(offer.region);
        self.post(from, Packet::Copied(offer.id));
        self.finished.push(receive.id);
    }
}

impl Transport for Threads {
    fn send_frame(&mut self, to: Rank, frame: &[u8]) {
        self.post(to, Packet::Frame(frame.to_vec()));
    }

    fn is_backed_up(&self, _: Rank) -> bool {
        false
    }

    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        if self.frames.is_empty() {
            self.open_door();
        }
        let (from, next) = self.frames.pop_front()?;
        *frame = next;
        Some(from)
    }

    fn send_attachment(&mut self, to: Rank, bytes: Bytes) {
        self.post(to, Packet::Attachment(bytes));
    }

    fn expect_attachment(&mut self, _: Rank, _: usize) {}

    fn take_attachment(&mut self, from: Rank) -> Option<Bytes> {
        self.attachments.get_mut(&from)?.pop_front()
    }

    fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId) {
        self.regions_under_way += 1;
        self.post(to, Packet::Offer(tag, Posted { region, id }));
    }

    fn receive_region(&mut self, from: Rank, tag: Tag, region: Region, id: TransferId) {
        self.regions_under_way += 1;
        let channel = self.channels.entry((from, tag)).or_default();
        match channel.offers.pop_front() {
            Some(offer) => self.copy(from, offer, Posted { region, id }),
            None => channel.receives.push_back(Posted { region, id }),
        }
    }

    fn progress(&mut self, finished: &mut Vec<TransferId>) {
        if self.regions_under_way > 0 {
            self.open_door();
            self.regions_under_way -= self.finished.len();
            finished.append(&mut self.finished);
        }
    }

    fn transferring(&self) -> Option<usize> {
        (self.regions_under_way > 0).then_some(0)
    }

    fn notify(&mut self, waker: &Waker) -> Notice {
        let mut behind = lock(&self.doors[self.rank.0].behind);
        if behind.packets.is_empty() && self.frames.is_empty() && self.finished.is_empty() {
            behind.sleeper = Some(waker.clone());
        } else {
            waker.wake_by_ref();
        }
        Notice::Wakes
    }
}
