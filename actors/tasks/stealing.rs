//! Work stealing with lifelines, and the detection of its end: a state machine with no I/O.
//!
//! A rank with no tasks asks a few random ranks for some, one after the other. Then it tells its *lifelines*, which are
//! its neighbours in a hypercube, and waits. A lifeline sends tasks once it has some to spare, so nobody polls.
//!
//! The end is detected as by Dijkstra and Scholten. Every rank that is *engaged* has a parent, and those form a tree.
//! A rank that gets tasks while it is not engaged takes their sender as its parent, and otherwise sends a receipt at
//! once. It sends its parent the receipt when it has no tasks and has all receipts of its own. At the start all ranks
//! are engaged, in the tree of the collectives. So when rank 0 is free, no task is left anywhere.

use serde::{Deserialize, Serialize};

use crate::base::{Rank, SeededRng};

/// An idle rank asks this many random ranks before it turns to its lifelines.
const ATTEMPTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Signal {
    /// Asks for tasks now. The answer is [`Self::Answer`] or [`Self::Refusal`].
    Request,
    Refusal,
    /// Brings tasks that were requested.
    Answer,
    /// Asks a lifeline for tasks whenever it has some.
    Waiting,
    /// Brings tasks from a lifeline.
    LifelineAnswer,
    Receipt,
    End,
}

pub(super) struct Stealing {
    rank: Rank,
    size: usize,
    rng: SeededRng,
    /// The signals that the caller must send. None of them brings tasks.
    pub outgoing: Vec<(Rank, Signal)>,
    is_engaged: bool,
    parent: Option<Rank>,
    missing_receipts: usize,
    attempts_left: usize,
    is_requesting: bool,
    /// The lifelines that do not know that this rank waits.
    untold: Vec<Rank>,
    /// The ranks that want tasks, each with the signal that brings them.
    thieves: Vec<(Rank, Signal)>,
    pub has_ended: bool,
}

impl Stealing {
    pub fn new(rank: Rank, size: usize, seed: u64) -> Self {
        let lifelines = (0..usize::BITS).map(|bit| rank.0 ^ 1 << bit).filter(|&other| other < size);
        Self {
            rank,
            size,
            rng: SeededRng::new(seed),
            outgoing: Vec::new(),
            is_engaged: true,
            parent: rank.parent(),
            missing_receipts: rank.children(size).count(),
            attempts_left: ATTEMPTS.min(size - 1),
            is_requesting: false,
            untold: lifelines.map(Rank).collect(),
            thieves: Vec::new(),
            has_ended: false,
        }
    }

    pub fn receive(&mut self, from: Rank, signal: Signal) {
        match signal {
            Signal::Request => self.thieves.push((from, Signal::Answer)),
            Signal::Waiting => self.thieves.push((from, Signal::LifelineAnswer)),
            Signal::Refusal => self.is_requesting = false,
            Signal::Receipt => self.missing_receipts -= 1,
            Signal::End => self.end(),
            Signal::Answer | Signal::LifelineAnswer => {
                if signal == Signal::Answer {
                    self.is_requesting = false
                } else {
                    self.untold.push(from)
                }
                self.attempts_left = ATTEMPTS.min(self.size - 1);
                match std::mem::replace(&mut self.is_engaged, true) {
                    true => self.outgoing.push((from, Signal::Receipt)),
                    false => self.parent = Some(from),
                }
            }
        }
    }

    /// Returns a thief that the caller must send one in so many of its `tasks` to, with that signal. Call this until it
    /// returns `None`, which refuses the requests that are left.
    pub fn next_thief(&mut self, tasks: usize) -> Option<(Rank, Signal, usize)> {
        if tasks >= 2 && !self.thieves.is_empty() {
            let stride = (self.thieves.len() + 1).min(tasks);
            let (thief, signal) = self.thieves.remove(0);
            self.missing_receipts += 1;
            return Some((thief, signal, stride));
        }
        let refused = self.thieves.extract_if(.., |(_, signal)| *signal == Signal::Answer);
        self.outgoing.extend(refused.map(|(thief, _)| (thief, Signal::Refusal)));
        None
    }

    /// Call this whenever the rank has no tasks, and has received all that has arrived.
    pub fn on_idle(&mut self) {
        if self.is_engaged && self.missing_receipts == 0 {
            self.is_engaged = false;
            match self.parent {
                Some(parent) => self.outgoing.push((parent, Signal::Receipt)),
                None => self.end(),
            }
        }
        if self.has_ended || self.is_requesting {
            return;
        }
        if self.attempts_left == 0 {
            return self.outgoing.extend(self.untold.drain(..).map(|lifeline| (lifeline, Signal::Waiting)));
        }
        self.attempts_left -= 1;
        self.is_requesting = true;
        let victim = (self.rank.0 + self.rng.among(1..=self.size as u64 - 1) as usize) % self.size;
        self.outgoing.push((Rank(victim), Signal::Request));
    }

    fn end(&mut self) {
        self.has_ended = true;
        self.outgoing.extend(self.rank.children(self.size).map(|child| (child, Signal::End)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn the_end_comes_exactly_when_no_task_is_left(size in 1..20_usize, mut unborn in 0..400_usize, seed: u64) {
            let mut rng = SeededRng::new(seed);
            let mut ranks = Vec::from_iter((0..size).map(|rank| Stealing::new(Rank(rank), size, seed ^ rank as u64)));
            let mut tasks = Vec::from_iter((0..size).map(|_| rng.among(0..=3) as usize / 2));
            let mut in_flight = Vec::<(Rank, Rank, Signal, usize)>::new();
            for _ in 0..1_000_000 {
                let mut rank = rng.among(0..=size as u64 - 1) as usize;
                // Messages arrive in any order.
                if !in_flight.is_empty() && rng.among(0..=1) == 1 {
                    let (from, to, signal, count) = in_flight.swap_remove(rng.among(0..=in_flight.len() as u64 - 1) as usize);
                    rank = to.0;
                    tasks[rank] += count;
                    if !ranks[rank].has_ended {
                        ranks[rank].receive(from, signal);
                    }
                } else if tasks[rank] > 0 {
                    let children = unborn.min(rng.among(0..=3) as usize);
                    unborn -= children;
                    tasks[rank] = tasks[rank] + children - 1;
                }
                while let Some((thief, signal, stride)) = ranks[rank].next_thief(tasks[rank]) {
                    let count = tasks[rank] / stride;
                    prop_assert!(0 < count && count < tasks[rank]);
                    tasks[rank] -= count;
                    in_flight.push((Rank(rank), thief, signal, count));
                }
                if tasks[rank] == 0 {
                    ranks[rank].on_idle();
                }
                in_flight.extend(ranks[rank].outgoing.drain(..).map(|(to, signal)| (Rank(rank), to, signal, 0)));
                let left = tasks.iter().sum::<usize>() + in_flight.iter().map(|message| message.3).sum::<usize>();
                prop_assert!(left == 0 || !ranks[rank].has_ended);
                if ranks.iter().all(|rank| rank.has_ended) {
                    return Ok(());
                }
            }
            prop_assert!(false, "the ranks never end");
        }
    }
}
