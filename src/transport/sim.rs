//! The simulator's network. The seed decides each packet's delay, and the scheduler delivers the packet when it is due.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Tag;
use super::local::{Carrier, Local, Mailbox, Packet};
use crate::base::{Rank, SeededRng};

/// 10 GB/s.
const BYTES_PER_NANOSECOND: u64 = 10;

pub(crate) struct Network {
    /// The simulated time since the start of the job.
    pub now: Duration,
    pub rng: SeededRng,
    delay: RangeInclusive<Duration>,
    /// While this is set, packets take the shortest delay.
    pub uses_min_delay: bool,
    /// If this is set, a rank sends one packet at a time, and each occupies it for this long plus its transfer time.
    pub send_time: Option<Duration>,
    /// The sender, the receiver and the packet, ordered by arrival time and then by order of posting.
    in_flight: BTreeMap<(Duration, u64), (Rank, Rank, Packet)>,
    posted: u64,
    mailboxes: Vec<Arc<Mailbox>>,
}

impl Network {
    pub fn new(ranks: usize, seed: u64, delay: RangeInclusive<Duration>) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self {
            now: Duration::ZERO,
            rng: SeededRng::new(seed),
            delay,
            uses_min_delay: false,
            send_time: None,
            in_flight: BTreeMap::new(),
            posted: 0,
            mailboxes: (0..ranks).map(|_| Arc::default()).collect(),
        }))
    }

    pub fn connect(network: &Rc<RefCell<Self>>, rank: Rank) -> Local<Sim> {
        let sim = Sim { rank, network: network.clone(), busy_until: Duration::ZERO, last_arrivals: Default::default() };
        Local::new(network.borrow().mailboxes[rank.0].clone(), sim)
    }

    pub fn delay(&mut self) -> Duration {
        if self.uses_min_delay { *self.delay.start() } else { self.rng.log_uniform(&self.delay) }
    }

    /// Draws how long a message waits at its sender. The message then travels with the [shortest
    /// delay](Self::uses_min_delay), so its total time has the usual distribution.
    pub fn postponement(&mut self) -> Duration {
        self.rng.log_uniform(&self.delay) - *self.delay.start()
    }

    /// Drops a lost rank's packets from a random moment on, as if those had not left it yet.
    pub fn cut_off(&mut self, rank: Rank) {
        let end = self.now + self.delay();
        self.in_flight.retain(|&(arrival, _), &mut (from, ..)| from != rank || arrival <= end);
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.in_flight.first_key_value().map(|(&(time, _), _)| time)
    }

    /// Delivers the next packet, and returns its receiver.
    pub fn deliver(&mut self) -> Option<Rank> {
        let (_, (from, to, packet)) = self.in_flight.pop_first()?;
        self.mailboxes[to.0].deliver(from, packet);
        Some(to)
    }
}

/// Packets between two ranks stay in order within a class, and there is no order between classes.
#[derive(PartialEq, Eq, Hash)]
enum TrafficClass {
    Frames,
    Attachments,
    Regions(Tag),
    Receipts,
}

pub(crate) struct Sim {
    rank: Rank,
    network: Rc<RefCell<Network>>,
    busy_until: Duration,
    last_arrivals: FxHashMap<(Rank, TrafficClass), Duration>,
}

impl Carrier for Sim {
    fn post(&mut self, to: Rank, packet: Packet) {
        let (class, bytes) = match &packet {
            Packet::Frame(frame) => (TrafficClass::Frames, frame.len()),
            Packet::Attachment(bytes) => (TrafficClass::Attachments, bytes.len()),
            Packet::Offer(tag, offer) => (TrafficClass::Regions(*tag), offer.region.len()),
            Packet::Copied(_) => (TrafficClass::Receipts, 0),
        };
        let network = &mut *self.network.borrow_mut();
        let last = self.last_arrivals.entry((to, class)).or_default();
        let transfer = Duration::from_nanos(bytes as u64 / BYTES_PER_NANOSECOND);
        *last = match network.send_time {
            Some(send_time) => {
                self.busy_until = self.busy_until.max(network.now) + send_time + transfer;
                (self.busy_until + network.delay()).max(*last)
            }
            None => (network.now + network.delay()).max(*last) + transfer,
        };
        network.posted += 1;
        network.in_flight.insert((*last, network.posted), (self.rank, to, packet));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn a_delay_stays_in_its_range(seed: u64, one in prop_oneof![0..4_u64, any::<u64>()], other in 0..50_u64) {
            let range = Duration::from_nanos(one.min(other))..=Duration::from_nanos(one.max(other));
            prop_assert!(range.contains(&SeededRng::new(seed).log_uniform(&range)));
        }
    }
}
