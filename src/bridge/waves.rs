//! Finds the moment when the whole job has nothing to do, by Mattern's four counters.
//!
//! Each rank counts the bytes that it has sent and received, the waves' own aside. In a *wave*, a rank adds its
//! counts to its children's and passes them up, but only at a moment when it is idle. Ranks report at different
//! moments, so one balanced wave proves nothing: a rank that has reported may be woken by a message, and send one
//! that a later reporter counts as received, while the two errors cancel.
//!
//! Hence the root compares what one wave *received* with what the next wave *sent*. Counts only grow, and nothing is
//! received before it is sent. So if the two are equal, no rank received anything after its first report, and
//! nothing was under way between the waves. Every rank was idle at that report, and only a message can wake one.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::base::Rank;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub sent: u64,
    pub received: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.sent = self.sent.wrapping_add(other.sent);
        self.received = self.received.wrapping_add(other.received);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wave {
    Report(Counts),
    Again,
    Quiet,
}

pub(crate) struct Waves {
    rank: Rank,
    size: usize,
    /// Calls that wait for quiet. Each has a round of waves of its own.
    wanted: usize,
    /// Waves so far in this round.
    number: u32,
    reported: bool,
    below: Counts,
    missing: usize,
    /// At the root: what the last wave received.
    previous: Option<u64>,
    /// At the root: the next wave ends the round, whatever it counts.
    has_given_up: bool,
}

impl Waves {
    pub fn new(rank: Rank, size: usize) -> Self {
        let missing = rank.children(size).count();
        Self {
            rank,
            size,
            wanted: 0,
            number: 0,
            reported: false,
            below: Counts::default(),
            missing,
            previous: None,
            has_given_up: false,
        }
    }

    pub fn ask(&mut self) {
        self.wanted += 1;
    }

    pub fn give_up(&mut self) {
        self.has_given_up = true;
    }

    /// Whether the wave waits for this rank alone.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.wanted > 0 && !self.reported && self.missing == 0
    }

    /// A quiet job needs two waves. More mean that it is busy, and waves should keep out of its way.
    pub fn is_early(&self) -> bool {
        self.number < 3
    }

    /// The wave is due and this rank is idle. True if that ends the round.
    pub fn report(&mut self, own: Counts, out: &mut Vec<(Rank, Wave)>) -> bool {
        let mut total = std::mem::take(&mut self.below);
        total += own;
        self.reported = true;
        self.missing = self.rank.children(self.size).count();
        match self.rank.parent() {
            Some(parent) => {
                out.push((parent, Wave::Report(total)));
                false
            }
            None if self.previous.replace(total.received) == Some(total.sent) || self.has_given_up => {
                self.receive(Wave::Quiet, out)
            }
            None => self.receive(Wave::Again, out),
        }
    }

    /// True if this ends the round.
    pub fn receive(&mut self, wave: Wave, out: &mut Vec<(Rank, Wave)>) -> bool {
        match wave {
            Wave::Report(counts) => {
                self.below += counts;
                self.missing -= 1;
                return false;
            }
            Wave::Again => self.number += 1,
            Wave::Quiet => {
                *self = Self { wanted: self.wanted - 1, number: 0, previous: None, has_given_up: false, ..*self }
            }
        }
        self.reported = false;
        out.extend(self.rank.children(self.size).rev().map(|child| (child, wave)));
        wave == Wave::Quiet
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    /// Ranks that pass work around at random while the waves run.
    struct Model {
        waves: Vec<Waves>,
        counts: Vec<Counts>,
        busy: Vec<bool>,
        work_under_way: Vec<usize>,
        waves_under_way: Vec<VecDeque<Wave>>,
        quiet: usize,
    }

    impl Model {
        fn step(&mut self, rank: usize, action: u8, other: usize) {
            let mut out = Vec::new();
            let mut ended = false;
            match action {
                0 | 1 if self.busy[rank] => {
                    self.counts[rank].sent += 1;
                    self.work_under_way[other] += 1;
                }
                2 | 3 => self.busy[rank] = false,
                4 if self.work_under_way[rank] > 0 => {
                    self.work_under_way[rank] -= 1;
                    self.counts[rank].received += 1;
                    self.busy[rank] = true;
                }
                5 | 6 if !self.busy[rank] && self.waves[rank].is_due() => {
                    ended = self.waves[rank].report(self.counts[rank], &mut out);
                }
                7 | 8 => {
                    if let Some(wave) = self.waves_under_way[rank].pop_front() {
                        ended = self.waves[rank].receive(wave, &mut out);
                    }
                }
                _ => {}
            }
            out.into_iter().for_each(|(to, wave)| self.waves_under_way[to.0].push_back(wave));
            self.quiet += usize::from(ended);
            let active = self.busy.contains(&true) || self.work_under_way.iter().any(|&count| count > 0);
            assert!(!(ended && active), "quiet came early");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]
        #[test]
        fn quiet_is_never_early_and_always_comes(
            size in 1..7_usize,
            steps in prop::collection::vec((0..60_usize, 0..9_u8, 0..60_usize), 0..1000),
        ) {
            let mut model = Model {
                waves: (0..size).map(|rank| Waves::new(Rank(rank), size)).collect(),
                counts: vec![Counts::default(); size],
                busy: vec![true; size],
                work_under_way: vec![0; size],
                waves_under_way: vec![VecDeque::new(); size],
                quiet: 0,
            };
            model.waves.iter_mut().for_each(Waves::ask);
            steps.into_iter().for_each(|(rank, action, other)| model.step(rank % size, action, other % size));
            for at in 0..200 * 7 * size {
                model.step(at / 7 % size, 2 + (at % 7) as u8, 0);
            }
            prop_assert_eq!(model.quiet, size);
        }
    }
}
