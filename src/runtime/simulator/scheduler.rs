//! Decides what happens next in a simulated job: a packet arrives, a rank runs, a rank is lost, or time passes.
//!
//! A rank gets a time slice soon after a packet arrives for it. When some rank may have been woken in another way,
//! *every* rank that has no slice scheduled gets one. That changes nothing for a rank with nothing to run, and draws no
//! random numbers, so the run does not depend on how often it happens.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use humantime::format_duration;
use tokio::task::JoinHandle;

use super::executor::Executor;
use crate::base::{Rank, Result, error, fingerprint};
use crate::bridge::OrderedQueue;
use crate::observe::describe_job;
use crate::rank::{Job, RankState};
use crate::runtime::rank_thread::{Main, RankResult, RankThread, serve};
use crate::runtime::stalls::check_for_stalls;
use crate::transport::Network;

/// How long the other ranks go on after one is lost, in a job that cannot survive that.
const DETECTION_DELAY: Duration = Duration::from_secs(10);
/// The same in a job that can. The end of the range is what ULFM takes.
const NOTICE_DELAY: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_millis(60);

/// In real time: how often the simulator is nudged, and how long it waits for other threads before it gives up.
pub(super) const NUDGE: Duration = Duration::from_millis(2);
const IDLE_LIMIT: Duration = Duration::from_secs(1);

/// The maximum number of tokio's rounds in a slice, so that a rank that spins cannot starve the others.
const ROUNDS: u64 = 4;

#[derive(Default)]
pub(super) struct AttemptEnd {
    /// Empty unless all ranks have finished.
    pub results: Vec<RankResult>,
    pub lost: Vec<Rank>,
    pub duration: Duration,
}

struct SimulatedRank {
    rank_thread: RankThread,
    result: JoinHandle<Option<RankResult>>,
    is_scheduled: bool,
    /// How many consecutive slices have ended with work left to run.
    busy: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Slice(Rank),
    /// Messages that were postponed at their sender are sent.
    Release(Rank, OrderedQueue),
    Loss(Rank),
    /// The loss of this rank is detected, which fails the job.
    LossDetected(Rank),
    /// This survivor learns of a loss, and stops.
    Interruption(Rank),
}

pub(super) struct Scheduler {
    job: Arc<Job>,
    /// The simulated time that earlier attempts have taken.
    start: Duration,
    executor: Executor,
    network: Rc<RefCell<Network>>,
    /// An entry is `None` once its rank has ended, is lost or is interrupted.
    ranks: Vec<Option<SimulatedRank>>,
    /// The ranks that were lost or interrupted before their end.
    halted: Vec<SimulatedRank>,
    lost: Vec<Rank>,
    results: Vec<Option<RankResult>>,
    running: usize,
    events: BTreeSet<(Duration, Event)>,
    may_be_woken: bool,
    /// The simulated time of the last check for stalls.
    last_stall_check: Duration,
    idle: IdleTime,
}

/// The real time for which nothing has happened.
#[derive(Default)]
struct IdleTime {
    total: Duration,
    last: Option<Instant>,
}

impl IdleTime {
    /// Adds the time since the previous call. A long gap is capped, since it means that a rank was computing.
    fn add(&mut self) {
        self.total += self.last.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed().min(10 * NUDGE));
    }
}

impl Scheduler {
    pub fn new(job: Arc<Job>, executor: Executor, start: Duration, losses: &[(Duration, Rank)], main: &Main) -> Self {
        let sim = &job.settings.sim;
        let seed = sim.seed.unwrap_or(0).wrapping_add(job.attempt.number << 48);
        let network = Network::new(job.size, seed, sim.delay.clone());
        network.borrow_mut().send_time = sim.send_time;
        let mut events = BTreeSet::from_iter(losses.iter().map(|&(time, rank)| (time, Event::Loss(rank))));
        let begin = |rank| {
            let transport = Box::new(Network::connect(&network, rank));
            let rank_thread = RankThread::begin_in(executor.runtime.clone(), job.clone(), rank, transport);
            let (result,) =
                rank_thread.block_on(async { (actix::spawn(serve(&rank_thread.rank_state, main.clone())),) });
            events.insert((network.borrow_mut().delay(), Event::Slice(rank)));
            Some(SimulatedRank { rank_thread, result, is_scheduled: true, busy: 0 })
        };
        Self {
            ranks: (0..job.size).map(Rank).map(begin).collect(),
            halted: Vec::new(),
            lost: Vec::new(),
            start,
            results: (0..job.size).map(|_| None).collect(),
            running: job.size,
            events,
            may_be_woken: false,
            last_stall_check: Duration::ZERO,
            idle: IdleTime::default(),
            job,
            executor,
            network,
        }
    }

    /// As under MPI, an attempt counts only if no rank is lost before the last one has finished.
    pub fn run_to_end(mut self) -> AttemptEnd {
        let status = self.job.status.clone();
        while self.running > 0 && status.failure().is_none() {
            self.advance().unwrap_or_else(|error| status.fail(error));
        }
        if self.lost.len() == self.job.size {
            status.fail(error!(Lost, "the simulator has lost all ranks"));
        } else if !self.lost.is_empty() {
            status.interrupt(error!(Lost, "the simulator has lost a rank"));
        }
        let duration = self.now();
        self.ranks.into_iter().flatten().chain(self.halted).for_each(|simulated| simulated.rank_thread.end());
        self.lost.sort();
        AttemptEnd { results: Option::from_iter(self.results).unwrap_or_default(), lost: self.lost, duration }
    }

    fn now(&self) -> Duration {
        self.network.borrow().now
    }

    fn rank_states(&self) -> impl Iterator<Item = &RankState> {
        self.ranks.iter().flatten().map(|simulated| &*simulated.rank_thread.rank_state)
    }

    fn advance(&mut self) -> Result<()> {
        let arrival = self.network.borrow().next_arrival();
        let event = self.events.first().copied();
        let next = arrival.into_iter().chain(event.map(|(time, _)| time)).min();
        let millisecond = next.map(|time| Duration::from_millis(time.as_millis() as u64));
        let Some(next) = next.filter(|_| millisecond <= Some(self.now())) else { return self.pass_time(millisecond) };
        self.idle = IdleTime::default();
        self.network.borrow_mut().now = next;
        match event.filter(|_| arrival != Some(next)).and_then(|_| self.events.pop_first()) {
            None => {
                let receiver = self.network.borrow_mut().deliver();
                receiver.into_iter().for_each(|rank| self.schedule(rank));
            }
            Some((_, Event::Slice(rank))) => {
                let rounds = self.network.borrow_mut().rng.among(1..=ROUNDS);
                self.run_rank(rank, rounds);
            }
            Some((_, Event::Release(rank, queue))) => {
                self.release(rank, queue);
                self.schedule(rank);
            }
            Some((_, Event::Loss(rank))) => {
                self.lose(rank);
            }
            Some((_, Event::Interruption(rank))) => self.halt(rank),
            Some((_, Event::LossDetected(rank))) => {
                let time = next - DETECTION_DELAY;
                let waits = self.describe_waits();
                return Err(error!(Lost, "the simulator lost it {time:?} after the start{waits}").on_rank(rank.0));
            }
        }
        Ok(())
    }

    fn lose(&mut self, rank: Rank) {
        let now = self.now();
        if !self.job.attempt.can_survive {
            if let Some(simulated) = self.ranks[rank.0].take() {
                self.halted.push(simulated);
                self.events.insert((now + DETECTION_DELAY, Event::LossDetected(rank)));
            }
            return;
        }
        if self.lost.contains(&rank) {
            return;
        }
        self.lost.push(rank);
        self.halt(rank);
        let network = &mut *self.network.borrow_mut();
        network.cut_off(rank);
        let noticed = now + network.rng.log_uniform(&NOTICE_DELAY);
        let interruption = |rank| (noticed + network.delay(), Event::Interruption(Rank(rank)));
        self.events.extend((0..self.job.size).map(interruption));
    }

    fn halt(&mut self, rank: Rank) {
        if let Some(simulated) = self.ranks[rank.0].take() {
            self.halted.push(simulated);
            self.running -= 1;
        }
    }

    /// Schedules a slice for a rank soon. Work takes no simulated time, so a rank that is always busy gets its slices
    /// ever further apart. Otherwise a loop that yields until a timer fires would take a very long time.
    fn schedule(&mut self, rank: Rank) {
        let Some(simulated) = self.ranks[rank.0].as_mut().filter(|simulated| !simulated.is_scheduled) else {
            return;
        };
        simulated.is_scheduled = true;
        let network = &mut *self.network.borrow_mut();
        let soonest = 100 << (simulated.busy / 16).min(12);
        let wait = Duration::from_nanos(network.rng.among(soonest..=2 * soonest));
        self.events.insert((network.now + wait, Event::Slice(rank)));
    }

    fn run_rank(&mut self, rank: Rank, rounds: u64) {
        self.executor.advance_to(self.now());
        let Some(simulated) = &mut self.ranks[rank.0] else { return };
        simulated.is_scheduled = false;
        let slice = self.executor.run_slice(&simulated.rank_thread, rounds);
        simulated.busy = if slice.has_more { simulated.busy.saturating_add(1) } else { 0 };
        self.may_be_woken |= slice.may_have_woken;
        for queue in simulated.rank_thread.rank_state.bridge().drain.gate.take_postponed() {
            let network = &mut *self.network.borrow_mut();
            self.events.insert((network.now + network.postponement(), Event::Release(rank, queue)));
        }
        if let Some(SimulatedRank { rank_thread, result, .. }) =
            self.ranks[rank.0].take_if(|simulated| simulated.result.is_finished())
        {
            self.results[rank.0] = rank_thread.block_on(result).ok().flatten();
            self.running -= 1;
            rank_thread.end();
            self.may_be_woken = true;
        } else if slice.has_more {
            self.schedule(rank);
        }
    }

    fn release(&mut self, rank: Rank, queue: OrderedQueue) {
        self.executor.advance_to(self.now());
        let Some(SimulatedRank { rank_thread, .. }) = &self.ranks[rank.0] else { return };
        rank_thread.block_on(async {
            self.network.borrow_mut().uses_min_delay = true;
            let bridge = &mut *rank_thread.rank_state.bridge();
            if !bridge.drain.is_active() {
                bridge.drain.gate.release(&mut bridge.outbound, queue);
            }
            bridge.flush();
            self.network.borrow_mut().uses_min_delay = false;
        });
    }

    fn run_all(&mut self) {
        let is_waiting = |rank: &usize| self.ranks[*rank].as_ref().is_some_and(|simulated| !simulated.is_scheduled);
        let mut ranks: Vec<_> = (0..self.job.size).filter(is_waiting).collect();
        let order = fingerprint((self.job.settings.sim.seed.unwrap_or(0), self.now()));
        ranks.sort_by_cached_key(|&rank| fingerprint((order, rank)));
        for rank in ranks {
            if self.job.status.failure().is_none() {
                self.run_rank(Rank(rank), ROUNDS);
            }
        }
    }

    /// Advances the clock when no event is due before `end`, a whole millisecond.
    fn pass_time(&mut self, end: Option<Duration>) -> Result<()> {
        if std::mem::take(&mut self.may_be_woken) {
            self.run_all();
            return Ok(());
        }
        let missed = self.executor.park_hook.take_nudge();
        let before = self.executor.now();
        let woken = self.executor.interval(end);
        let nudged = self.executor.park_hook.take_nudge();
        self.may_be_woken = woken || missed || nudged;
        if nudged && self.executor.now() == before {
            // tokio holds its clock while a blocking task lives, and that task may be waiting for a message.
            self.executor.tick();
            self.idle.add();
        } else {
            self.idle = IdleTime::default();
        }
        let now = self.executor.now().max(self.now());
        self.network.borrow_mut().now = now;
        if let Some(limit) = self.job.settings.sim.time_limit.filter(|&limit| self.start + now > limit) {
            let limit = format_duration(limit);
            let waits = self.describe_waits();
            return Err(error!(
                Stall,
                "the job has not ended in {limit} of simulated time (RANKTOR_TIME_LIMIT){waits}"
            ));
        }
        if end.is_none() && self.idle.total > IDLE_LIMIT {
            return Err(error!(Stall, "the simulated job is stuck, with nothing left to run{}", self.describe_waits()));
        }
        self.check_for_stalls();
        Ok(())
    }

    fn check_for_stalls(&mut self) {
        let Some(period) = self.job.settings.watchdog.period() else { return };
        let overdue = (self.now() - self.last_stall_check).as_millis();
        let elapsed = Duration::from_millis((overdue - overdue % period.as_millis()) as u64);
        if !elapsed.is_zero() {
            self.last_stall_check += elapsed;
            self.rank_states().for_each(|rank_state| check_for_stalls(rank_state, elapsed));
        }
    }

    /// Returns a colon and a list of all ranks' waits, or an empty string if there are none.
    fn describe_waits(&self) -> String {
        let waits = Vec::from_iter(self.rank_states().map(|state| (state.handle.rank, state.bridge().all_waits())));
        let lines = describe_job(waits.iter().flat_map(|(rank, waits)| waits.iter().map(|wait| (*rank, wait))));
        if lines.is_empty() { lines } else { format!(":{lines}") }
    }
}
