//! Ranks as threads: each has a door where the others leave packets.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::local::{Carrier, Local, Packet};
use crate::base::{Rank, lock};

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

pub(crate) struct Threads {
    rank: Rank,
    doors: Arc<[Door]>,
}

impl Threads {
    /// One transport for each rank, in order.
    pub fn connect(ranks: usize) -> impl Iterator<Item = Local<Self>> {
        let doors: Arc<[Door]> = (0..ranks).map(|_| Door::default()).collect();
        (0..ranks).map(move |rank| Local::new(Self { rank: Rank(rank), doors: doors.clone() }))
    }

    fn own_door(&self) -> &Door {
        &self.doors[self.rank.0]
    }
}

impl Carrier for Threads {
    fn post(&mut self, to: Rank, packet: Packet) {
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

    fn has_packets(&self) -> bool {
        self.own_door().knocked.load(Ordering::Relaxed)
    }

    fn collect(&mut self, packets: &mut Vec<(Rank, Packet)>) {
        self.own_door().knocked.swap(false, Ordering::Acquire);
        std::mem::swap(packets, &mut lock(&self.own_door().behind).packets);
    }

    fn notify(&mut self, waker: &Waker) {
        let mut behind = lock(&self.own_door().behind);
        if behind.packets.is_empty() {
            behind.sleeper = Some(waker.clone());
        } else {
            waker.wake_by_ref();
        }
    }
}
