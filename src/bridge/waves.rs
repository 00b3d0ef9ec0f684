//! Quiescence detection by Mattern's four-counter method.
//!
//! Each rank counts the bytes that it has sent and received, except those of the waves themselves. In a *wave*, a rank
//! adds its counts to its children's and passes them up the tree, but only at a moment when it is idle. Ranks report at
//! different moments, so one balanced wave proves nothing: a rank that has reported may be woken by a message, and send
//! one that a later reporter counts as received, and the two errors cancel.
//!
//! Hence the root compares what one wave *received* with what the next wave *sent*. Counts only grow, and nothing is
//! received before it is sent. So if the two are equal, no rank received anything after its first report, and nothing
//! was in flight between the waves. Every rank was idle at that report, and only a message can wake one.

use serde::{Deserialize, Serialize};

use crate::base::{Rank, Topology};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub sent: u64,
    pub received: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wave {
    Report(Counts),
    Again,
    Quiet,
}

#[derive(Default)]
pub(crate) struct Waves {
    /// The messages that the caller has yet to send.
    pub outgoing: Vec<(Rank, Wave)>,
    /// Set when a round ends. The caller clears it.
    pub has_ended: bool,
    parent: Option<Rank>,
    pub children: Vec<Rank>,
    /// The number of calls that wait for quiescence. Each has a round of waves of its own.
    wanted: usize,
    /// The number of waves so far in this round.
    number: u32,
    reported: bool,
    /// The sum of the reports that this rank has for this wave, and their number.
    total: Counts,
    reports: usize,
    /// The total that the last wave counted as received. Only the root uses it.
    previous: Option<u64>,
    /// Whether the next wave ends the round, whatever it counts. Only the root uses it.
    has_given_up: bool,
}

impl Waves {
    pub fn new(rank: Rank, topology: &Topology) -> Self {
        Self { parent: topology.parent(rank), children: topology.children(rank).collect(), ..Self::default() }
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
        self.wanted > 0 && !self.reported && self.reports == self.children.len()
    }

    /// Whether the round is in its first three waves. A quiescent job needs two. More mean that the job is busy, and
    /// then waves should not slow it down.
    pub fn is_early(&self) -> bool {
        self.number < 3
    }

    /// Adds this rank's counts to the wave, which must be due while the rank is idle.
    pub fn report(&mut self, own: Counts) {
        self.receive(Wave::Report(own));
        let total = std::mem::take(&mut self.total);
        self.reports = 0;
        self.reported = true;
        match self.parent {
            Some(parent) => self.outgoing.push((parent, Wave::Report(total))),
            None if self.previous.replace(total.received) == Some(total.sent) || self.has_given_up => {
                self.receive(Wave::Quiet)
            }
            None => self.receive(Wave::Again),
        }
    }

    pub fn receive(&mut self, wave: Wave) {
        match wave {
            Wave::Report(counts) => {
                self.total.sent = self.total.sent.wrapping_add(counts.sent);
                self.total.received = self.total.received.wrapping_add(counts.received);
                self.reports += 1;
                return;
            }
            Wave::Again => self.number += 1,
            Wave::Quiet => {
                self.has_ended = true;
                self.wanted -= 1;
                self.number = 0;
                self.previous = None;
                self.has_given_up = false;
            }
        }
        self.reported = false;
        self.outgoing.extend(self.children.iter().rev().map(|&child| (child, wave)));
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
        work_in_flight: Vec<usize>,
        waves_in_flight: Vec<VecDeque<Wave>>,
        quiet: usize,
    }

    impl Model {
        fn step(&mut self, rank: usize, action: u8, other: usize) {
            let waves = &mut self.waves[rank];
            match action {
                0 | 1 if self.busy[rank] => {
                    self.counts[rank].sent += 1;
                    self.work_in_flight[other] += 1;
                }
                2 | 3 => self.busy[rank] = false,
                4 if self.work_in_flight[rank] > 0 => {
                    self.work_in_flight[rank] -= 1;
                    self.counts[rank].received += 1;
                    self.busy[rank] = true;
                }
                5 | 6 if !self.busy[rank] && waves.is_due() => waves.report(self.counts[rank]),
                7 | 8 if let Some(wave) = self.waves_in_flight[rank].pop_front() => waves.receive(wave),
                _ => {}
            }
            waves.outgoing.drain(..).for_each(|(to, wave)| self.waves_in_flight[to.0].push_back(wave));
            let ended = std::mem::take(&mut waves.has_ended);
            self.quiet += usize::from(ended);
            let active = self.busy.contains(&true) || self.work_in_flight.iter().any(|&count| count > 0);
            assert!(!(ended && active), "quiet came early");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]
        #[test]
        fn quiet_is_never_early_and_always_comes(
            size in 1..7_usize,
            hosts in 1..4_usize,
            steps in prop::collection::vec((0..60_usize, 0..9_u8, 0..60_usize), 0..1000),
        ) {
            let mut model = Model {
                waves: (0..size).map(|rank| Waves::new(Rank(rank), &Topology::new((0..size).map(|rank| rank % hosts)))).collect(),
                counts: vec![Counts::default(); size],
                busy: vec![true; size],
                work_in_flight: vec![0; size],
                waves_in_flight: vec![VecDeque::new(); size],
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
