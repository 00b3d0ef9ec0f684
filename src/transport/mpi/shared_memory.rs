//! Frames and short regions between the ranks of one host. They go through [`Queues`], and MPI sees none of them.
//!
//! A receiver has to empty its queue, even of regions for which no receive is posted yet. Backpressure keeps those from
//! piling up: the receiver sends *receipts* for the regions that it has matched with a receive, and a send does not
//! complete while the sender is too far ahead of the receipts.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use rustc_hash::FxHashMap;

use crate::base::Rank;
use crate::transport::queues::{LONGEST, Queues};
use crate::transport::region::Region;
use crate::transport::{Tag, TransferId};

/// The tag of frames, which no channel has.
pub(super) const FRAME: u16 = u16::MAX;

/// A receipt's tag is its channel's tag plus this.
const RECEIPT: u16 = 1 << 15;

/// One receipt acknowledges this many regions, and a sender may be twice as many ahead.
const REGIONS_PER_RECEIPT: usize = 16;

/// A region whose receive is not posted yet stays in the queue for this many polls. Then it is copied out, so that it
/// does not block the messages behind it.
const UNMATCHED_POLLS: u32 = 16;

/// A message that waits because the receiver's queue was full.
enum Waiting {
    /// A frame or a receipt.
    Bytes(u16, Vec<u8>),
    Region(Tag, Region, TransferId),
}

/// The receiver's side of a channel: the regions and receives that have not been matched yet. One of the queues is
/// always empty.
#[derive(Default)]
struct Unmatched {
    early: VecDeque<Vec<u8>>,
    posted: VecDeque<(Region, TransferId)>,
    matched: usize,
}

/// The sender's side of a channel.
#[derive(Default)]
struct SendWindow {
    without_receipt: usize,
    held: VecDeque<TransferId>,
}

pub(super) struct SharedMemoryLinks {
    queues: Queues,
    /// The ranks of this host, in order.
    ranks: Vec<Rank>,
    /// False if a region could lie in a GPU's memory.
    takes_regions: bool,
    waiting: BTreeMap<usize, VecDeque<Waiting>>,
    channels: FxHashMap<(usize, Tag), Unmatched>,
    windows: FxHashMap<(usize, Tag), SendWindow>,
    finished: Vec<TransferId>,
    regions_in_flight: usize,
    polls: u32,
}

fn bytes_of(region: &Region) -> &[u8] {
    // SAFETY: by `Region::new` the bytes are valid and nobody writes them. By `takes_regions` they are not on a GPU.
    unsafe { std::slice::from_raw_parts(region.start(), region.len()) }
}

impl SharedMemoryLinks {
    pub fn new(queues: Queues, ranks: Vec<Rank>, takes_regions: bool) -> Self {
        Self {
            queues,
            ranks,
            takes_regions,
            waiting: Default::default(),
            channels: Default::default(),
            windows: Default::default(),
            finished: Default::default(),
            regions_in_flight: 0,
            polls: 0,
        }
    }

    /// Returns the rank's index among the ranks of this host.
    #[inline]
    pub fn place(&self, rank: Rank) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// Whether this region goes through shared memory. Both ends know its length, so they agree.
    pub fn takes(&self, region: &Region) -> bool {
        self.takes_regions && region.len() <= LONGEST
    }

    #[inline]
    pub fn is_backed_up_to(&self, rank: Rank) -> bool {
        !self.waiting.is_empty() && self.place(rank).is_some_and(|place| self.is_backed_up(place))
    }

    #[inline]
    fn is_backed_up(&self, to: usize) -> bool {
        !self.waiting.is_empty() && self.waiting.contains_key(&to)
    }

    pub fn is_busy(&self) -> bool {
        self.regions_in_flight > 0 || !self.waiting.is_empty()
    }

    /// Sends a frame, under the tag [`FRAME`], or a receipt.
    #[inline(always)]
    pub fn send_bytes(&mut self, to: usize, tag: u16, bytes: &[u8]) {
        if self.is_backed_up(to) || !self.queues.push(to, tag, bytes) {
            self.send_behind_waiting(to, tag, bytes);
        }
    }

    /// A sender that has credit may not poll for many frames, and the receiver must not run dry meanwhile.
    #[inline(never)]
    fn send_behind_waiting(&mut self, to: usize, tag: u16, bytes: &[u8]) {
        self.send_waiting();
        if self.is_backed_up(to) || !self.queues.push(to, tag, bytes) {
            self.waiting.entry(to).or_default().push_back(Waiting::Bytes(tag, bytes.into()));
        }
    }

    #[inline(always)]
    pub fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        let (label, bytes) = self.queues.front().filter(|(label, _)| label.tag == FRAME)?;
        frame.clear();
        frame.extend_from_slice(bytes);
        self.queues.pop(label);
        Some(self.ranks[label.from as usize])
    }

    pub fn send_region(&mut self, to: usize, tag: Tag, region: Region, id: TransferId) {
        self.regions_in_flight += 1;
        if self.is_backed_up(to) || !self.queues.push(to, tag.0, bytes_of(&region)) {
            return self.waiting.entry(to).or_default().push_back(Waiting::Region(tag, region, id));
        }
        self.windows.entry((to, tag)).or_default().add(id, &mut self.finished);
    }

    pub fn receive_region(&mut self, from: usize, tag: Tag, region: Region, id: TransferId) {
        self.regions_in_flight += 1;
        let channel = self.channels.entry((from, tag)).or_default();
        let Some(bytes) = channel.early.pop_front() else { return channel.posted.push_back((region, id)) };
        let is_due = channel.fill(&region, &bytes);
        self.finish_receive(from, tag, id, is_due);
    }

    fn finish_receive(&mut self, from: usize, tag: Tag, id: TransferId, is_receipt_due: bool) {
        self.finished.push(id);
        if is_receipt_due {
            self.send_bytes(from, RECEIPT + tag.0, &[]);
        }
    }

    #[inline]
    pub fn progress(&mut self, finished: &mut Vec<TransferId>) {
        self.queues.stay_awake();
        if self.is_busy() || self.queues.front().is_some_and(|(label, _)| label.tag != FRAME) {
            self.send_waiting();
            self.take_regions(UNMATCHED_POLLS);
            self.regions_in_flight -= self.finished.len();
            finished.append(&mut self.finished);
        }
    }

    /// Whether everything that these links wait for wakes the rank. Room in a full queue does not.
    #[inline]
    pub fn can_be_woken(&self) -> bool {
        self.queues.can_be_woken() && self.waiting.is_empty()
    }

    /// Prepares for a sleep, and returns whether the next message will wake `waker`. The next poll may be a long time
    /// away, and must not find a frame blocked behind a region.
    pub fn prepare_to_sleep(&mut self, waker: &Waker) -> bool {
        self.take_regions(0);
        if !self.finished.is_empty() {
            waker.wake_by_ref();
        }
        self.queues.wake_on_arrival(waker)
    }

    pub fn send_waiting(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        self.waiting.retain(|&to, waiting| {
            let mut has_left = |next: &mut Waiting| match next {
                Waiting::Bytes(tag, bytes) => self.queues.push(to, *tag, bytes),
                Waiting::Region(tag, region, _) => self.queues.push(to, tag.0, bytes_of(region)),
            };
            while let Some(sent) = waiting.pop_front_if(&mut has_left) {
                if let Waiting::Region(tag, _, id) = sent {
                    self.windows.entry((to, tag)).or_default().add(id, &mut self.finished);
                }
            }
            !waiting.is_empty()
        });
    }

    fn take_regions(&mut self, max_polls: u32) {
        while let Some((label, bytes)) = self.queues.front().filter(|(label, _)| label.tag != FRAME) {
            let from = label.from as usize;
            let tag = Tag(label.tag % RECEIPT);
            if label.tag >= RECEIPT {
                self.windows.entry((from, tag)).or_default().take_receipt(&mut self.finished);
            } else {
                let channel = self.channels.entry((from, tag)).or_default();
                match channel.posted.pop_front() {
                    Some((region, id)) => {
                        let is_due = channel.fill(&region, bytes);
                        self.finish_receive(from, tag, id, is_due);
                        self.polls = 0;
                    }
                    None if self.polls < max_polls => return self.polls += 1,
                    None => channel.early.push_back(bytes.into()),
                }
            }
            self.queues.pop(label);
        }
    }
}

impl Unmatched {
    /// Fills a receive's region with the bytes that it has matched, and returns whether a receipt is due.
    fn fill(&mut self, region: &Region, bytes: &[u8]) -> bool {
        assert_eq!(region.len(), bytes.len(), "the two ends of a channel differ in length");
        // SAFETY: by `Region::new` we have exclusive access to the bytes.
        unsafe { region.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.matched += 1;
        self.matched.is_multiple_of(REGIONS_PER_RECEIPT)
    }
}

impl SendWindow {
    /// Records a region that has entered the receiver's queue. Its send completes at once unless the window is full.
    fn add(&mut self, id: TransferId, finished: &mut Vec<TransferId>) {
        self.without_receipt += 1;
        if self.without_receipt > 2 * REGIONS_PER_RECEIPT { self.held.push_back(id) } else { finished.push(id) }
    }

    fn take_receipt(&mut self, finished: &mut Vec<TransferId>) {
        self.without_receipt -= REGIONS_PER_RECEIPT;
        finished.extend(self.held.drain(..self.held.len().min(REGIONS_PER_RECEIPT)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::base::Pages;

    #[test]
    fn a_sender_gets_only_so_far_ahead_of_the_receives() {
        let file = Queues::create(2).unwrap();
        let [mut sender, mut receiver] = [0, 1].map(|own| {
            SharedMemoryLinks::new(Queues::open(file.path(), own, 2).unwrap(), vec![Rank(0), Rank(1)], true)
        });
        let region = || {
            let pages = Arc::new(Pages::new(20_000).unwrap());
            let start = pages.start().expose_provenance();
            // SAFETY: the pages are new, and only this region has them.
            unsafe { Region::new(start..start + pages.len(), pages.clone(), pages) }
        };
        let id = TransferId { batch: 0, index: 0 };
        let mut sent = Vec::new();
        let mut received = Vec::new();
        let mut begun = 0;
        for step in 0..2000 {
            if begun == sent.len() {
                sender.send_region(1, Tag(7), region(), id);
                begun += 1;
            }
            if step % 10 == 0 {
                receiver.receive_region(0, Tag(7), region(), id);
            }
            sender.progress(&mut sent);
            receiver.prepare_to_sleep(Waker::noop());
            receiver.progress(&mut received);
            assert!(sent.len() <= received.len() + 2 * REGIONS_PER_RECEIPT);
        }
        assert_eq!(received.len(), 200);
    }
}
