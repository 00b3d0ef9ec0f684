//! The simulator's network: packets take a time that the seed decides, and arrive when the simulator says.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Tag;
use super::local::{Carrier, Local, Packet};
use crate::base::{Rank, SeededRng};

/// 10 GB/s.
const BYTES_A_NANOSECOND: u64 = 10;

#[derive(Default)]
struct Door {
    packets: Vec<(Rank, Packet)>,
    sleeper: Option<Waker>,
}

pub(crate) struct Network {
    /// Since the start of the job.
    pub now: Duration,
    pub rng: SeededRng,
    delay: RangeInclusive<Duration>,
    /// Packets take the shortest delay.
    pub is_prompt: bool,
    /// With this, a rank sends one packet at a time.
    pub send_time: Option<Duration>,
    /// By arrival, and then as posted: the sender, the receiver and the packet.
    under_way: BTreeMap<(Duration, u64), (Rank, Rank, Packet)>,
    posted: u64,
    doors: Vec<Door>,
}

impl Network {
    pub fn new(ranks: usize, seed: u64, delay: RangeInclusive<Duration>) -> Rc<RefCell<Self>> {
        let rng = SeededRng::new(seed);
        let doors = (0..ranks).map(|_| Door::default()).collect();
        Rc::new(RefCell::new(Self {
            now: Duration::ZERO,
            rng,
            delay,
            is_prompt: false,
            send_time: None,
            under_way: BTreeMap::new(),
            posted: 0,
            doors,
        }))
    }

    pub fn connect(network: &Rc<RefCell<Self>>, rank: Rank) -> Local<Sim> {
        Local::new(Sim {
            rank,
            network: network.clone(),
            busy_until: Duration::ZERO,
            last_arrivals: FxHashMap::default(),
        })
    }

    pub fn delay(&mut self) -> Duration {
        if self.is_prompt { *self.delay.start() } else { self.rng.mostly_short(&self.delay) }
    }

    /// How long a message waits at its sender. It then leaves [promptly](Self::is_prompt), so its time is a usual one.
    pub fn postponement(&mut self) -> Duration {
        self.rng.mostly_short(&self.delay) - *self.delay.start()
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.under_way.first_key_value().map(|(&(time, _), _)| time)
    }

    /// Hands over the next packet, and gives its receiver.
    pub fn deliver(&mut self) -> Option<Rank> {
        let (_, (from, to, packet)) = self.under_way.pop_first()?;
        let door = &mut self.doors[to.0];
        door.packets.push((from, packet));
        door.sleeper.take().into_iter().for_each(Waker::wake);
        Some(to)
    }
}

/// Packets keep their order within a lane, and no other.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    Frames,
    Attachments,
    Regions(Tag),
    Receipts,
}

pub(crate) struct Sim {
    rank: Rank,
    network: Rc<RefCell<Network>>,
    busy_until: Duration,
    last_arrivals: FxHashMap<(Rank, Lane), Duration>,
}

impl Carrier for Sim {
    fn post(&mut self, to: Rank, packet: Packet) {
        let (lane, bytes) = match &packet {
            Packet::Frame(frame) => (Lane::Frames, frame.len()),
            Packet::Attachment(bytes) => (Lane::Attachments, bytes.len()),
            Packet::Offer(tag, offer) => (Lane::Regions(*tag), offer.region.len()),
            Packet::Copied(_) => (Lane::Receipts, 0),
        };
        let network = &mut *self.network.borrow_mut();
        let last = self.last_arrivals.entry((to, lane)).or_default();
        let transfer = Duration::from_nanos(bytes as u64 / BYTES_A_NANOSECOND);
        *last = match network.send_time {
            Some(send_time) => {
                self.busy_until = self.busy_until.max(network.now) + send_time + transfer;
                (self.busy_until + network.delay()).max(*last)
            }
            None => (network.now + network.delay()).max(*last) + transfer,
        };
        network.posted += 1;
        network.under_way.insert((*last, network.posted), (self.rank, to, packet));
    }

    fn has_packets(&self) -> bool {
        !self.network.borrow().doors[self.rank.0].packets.is_empty()
    }

    fn collect(&mut self, packets: &mut Vec<(Rank, Packet)>) {
        std::mem::swap(packets, &mut self.network.borrow_mut().doors[self.rank.0].packets);
    }

    fn notify(&mut self, waker: &Waker) {
        if self.has_packets() {
            waker.wake_by_ref();
        } else {
            self.network.borrow_mut().doors[self.rank.0].sleeper = Some(waker.clone());
        }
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
            prop_assert!(range.contains(&SeededRng::new(seed).mostly_short(&range)));
        }
    }
}
