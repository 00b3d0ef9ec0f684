//! Decides what happens next in a simulated job: a packet arrives, a rank runs, a rank is lost, or time passes.
//!
//! A rank gets a turn soon after a packet for it. When one may have been stirred in some other way, *all* that have no
//! turn coming get one. That changes nothing for a rank with nothing to run, and draws nothing from the dice, so the
//! run does not depend on how often it happens.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use humantime::format_duration;
use tokio::task::JoinHandle;

use super::executor::{Executor, ParkHook};
use crate::base::{Place, Rank, Result, error, fingerprint};
use crate::bridge::OrderedQueue;
use crate::observe::describe_job;
use crate::rank::Job;
use crate::runtime::rank_thread::{Main, RankResult, RankThread, look_for_stalls, on_own_thread, serve};
use crate::transport::Network;

/// How long the other ranks go on after one is lost.
const NOTICED_AFTER: Duration = Duration::from_secs(10);

/// In real time: how often the simulator is nudged, and how long it waits for other threads before it gives up.
const NUDGE: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_secs(1);

/// The most rounds in a turn. A rank that spins cannot keep the others from running.
const ROUNDS: u64 = 4;

/// The results, unless the job has failed.
pub(crate) fn simulate(job: &Arc<Job>, main: Main) -> Vec<RankResult> {
    let park_hook = Arc::new(ParkHook::default());
    let (alive, ended) = mpsc::channel::<()>();
    let own = park_hook.clone();
    let thread = on_own_thread(job, None, move |job| {
        let _alive = alive;
        Scheduler::new(job, Executor::new(own)?, main).map(Scheduler::run_to_end)
    });
    while ended.recv_timeout(NUDGE) == Err(RecvTimeoutError::Timeout) {
        if job.status.is_abandoned() {
            return Vec::new();
        }
        park_hook.nudge();
    }
    thread.and_then(|thread| thread.join().ok()?).unwrap_or_default()
}

struct SimulatedRank {
    rank_thread: RankThread,
    result: JoinHandle<Option<RankResult>>,
    has_turn_coming: bool,
    /// Turns in a row that were too short for it.
    busy: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Turn(Rank),
    /// Messages that were postponed at their sender go on.
    Release(Rank, OrderedQueue),
    Loss(Rank),
    Notice(Rank),
}

struct Scheduler {
    job: Arc<Job>,
    executor: Executor,
    network: Rc<RefCell<Network>>,
    /// `None` once it has ended, or is lost.
    ranks: Vec<Option<SimulatedRank>>,
    lost: Option<SimulatedRank>,
    results: Vec<Option<RankResult>>,
    running: usize,
    agenda: BTreeSet<(Duration, Event)>,
    may_be_woken: bool,
    /// The simulated time of the last look for stalls.
    looked: Duration,
    still: IdleTime,
}

/// The real time for which nothing has happened.
#[derive(Default)]
struct IdleTime {
    total: Duration,
    last: Option<Instant>,
}

impl IdleTime {
    /// A long gap is a rank's own computing.
    fn add(&mut self) {
        self.total += self.last.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed().min(10 * NUDGE));
    }
}

impl Scheduler {
    fn new(job: Arc<Job>, executor: Executor, main: Main) -> Result<Self> {
        let sim = &job.settings.sim;
        let network = Network::new(job.size, sim.seed.unwrap_or(0), sim.delay.clone());
        network.borrow_mut().send_time = sim.send_time;
        let mut agenda = BTreeSet::new();
        if let Some((rank, times)) = &sim.loss {
            let rank = Place::from(Rank(*rank))
                .checked(job.size)
                .map_err(|cause| error!(Launch, "cannot lose a rank: {cause}"))?;
            agenda.insert((network.borrow_mut().rng.within(times), Event::Loss(rank)));
        }
        let start = |rank| {
            let rank_thread = RankThread::begin_in(
                executor.runtime.clone(),
                job.clone(),
                rank,
                Box::new(Network::connect(&network, rank)),
            );
            let (result,) =
                rank_thread.block_on(async { (actix::spawn(serve(&rank_thread.rank_state, main.clone())),) });
            agenda.insert((network.borrow_mut().delay(), Event::Turn(rank)));
            Some(SimulatedRank { rank_thread, result, has_turn_coming: true, busy: 0 })
        };
        Ok(Self {
            ranks: (0..job.size).map(Rank).map(start).collect(),
            lost: None,
            results: (0..job.size).map(|_| None).collect(),
            running: job.size,
            agenda,
            may_be_woken: false,
            looked: Duration::ZERO,
            still: IdleTime::default(),
            job,
            executor,
            network,
        })
    }

    fn run_to_end(mut self) -> Option<Vec<RankResult>> {
        while self.running > 0 && self.job.status.failure().is_none() {
            self.advance().unwrap_or_else(|error| self.job.status.fail(error));
        }
        self.ranks.into_iter().chain([self.lost]).flatten().for_each(|simulated| simulated.rank_thread.end());
        self.results.into_iter().collect()
    }

    fn now(&self) -> Duration {
        self.network.borrow().now
    }

    fn advance(&mut self) -> Result<()> {
        let arrival = self.network.borrow().next_arrival();
        let event = self.agenda.first().copied();
        let next = arrival.into_iter().chain(event.map(|(time, _)| time)).min();
        let millisecond = next.map(|time| Duration::from_millis(time.as_millis() as u64));
        let Some(next) = next.filter(|_| millisecond <= Some(self.now())) else { return self.pass_time(millisecond) };
        self.still = IdleTime::default();
        self.network.borrow_mut().now = next;
        match event.filter(|_| arrival != Some(next)).and_then(|_| self.agenda.pop_first()) {
            None => {
                let receiver = self.network.borrow_mut().deliver();
                receiver.into_iter().for_each(|rank| self.call(rank));
            }
            Some((_, Event::Turn(rank))) => {
                let rounds = self.network.borrow_mut().rng.among(1..=ROUNDS);
                self.run_rank(rank, rounds);
            }
            Some((_, Event::Release(rank, queue))) => {
                self.release(rank, queue);
                self.call(rank);
            }
            Some((_, Event::Loss(rank))) => {
                self.lost = self.ranks[rank.0].take();
                self.agenda.extend(self.lost.as_ref().map(|_| (next + NOTICED_AFTER, Event::Notice(rank))));
            }
            Some((_, Event::Notice(rank))) => {
                let time = next - NOTICED_AFTER;
                let waits = self.describe_waits();
                return Err(error!(Lost, "the simulator lost it {time:?} after the start{waits}").on_rank(rank.0));
            }
        }
        Ok(())
    }

    /// Gives a rank a turn soon. Work takes no simulated time, so one that is always busy is given ever fewer, or a
    /// loop that yields until a timer ends would take very long.
    fn call(&mut self, rank: Rank) {
        let Some(simulated) = self.ranks[rank.0].as_mut().filter(|simulated| !simulated.has_turn_coming) else {
            return;
        };
        simulated.has_turn_coming = true;
        let network = &mut *self.network.borrow_mut();
        let soonest = 100 << (simulated.busy / 16).min(12);
        let wait = Duration::from_nanos(network.rng.among(soonest..=2 * soonest));
        self.agenda.insert((network.now + wait, Event::Turn(rank)));
    }

    fn run_rank(&mut self, rank: Rank, rounds: u64) {
        self.executor.advance_to(self.now());
        let Some(simulated) = &mut self.ranks[rank.0] else { return };
        simulated.has_turn_coming = false;
        let turn = self.executor.turn(&simulated.rank_thread, rounds);
        simulated.busy = if turn.has_more { simulated.busy.saturating_add(1) } else { 0 };
        self.may_be_woken |= turn.may_have_woken;
        for queue in simulated.rank_thread.rank_state.bridge().drain.gate.take_postponed() {
            let network = &mut *self.network.borrow_mut();
            self.agenda.insert((network.now + network.postponement(), Event::Release(rank, queue)));
        }
        if let Some(SimulatedRank { rank_thread, result, .. }) =
            self.ranks[rank.0].take_if(|simulated| simulated.result.is_finished())
        {
            self.results[rank.0] = rank_thread.block_on(result).ok().flatten();
            self.running -= 1;
            rank_thread.end();
            self.may_be_woken = true;
        } else if turn.has_more {
            self.call(rank);
        }
    }

    fn release(&mut self, rank: Rank, queue: OrderedQueue) {
        self.executor.advance_to(self.now());
        let Some(SimulatedRank { rank_thread, .. }) = &self.ranks[rank.0] else { return };
        rank_thread.block_on(async {
            self.network.borrow_mut().is_prompt = true;
            let bridge = &mut *rank_thread.rank_state.bridge();
            if !bridge.drain.is_active() {
                bridge.drain.gate.release(&mut bridge.outbound, queue);
            }
            bridge.flush();
            self.network.borrow_mut().is_prompt = false;
        });
    }

    fn run_all(&mut self) {
        let is_waiting = |rank: &usize| self.ranks[*rank].as_ref().is_some_and(|simulated| !simulated.has_turn_coming);
        let mut ranks: Vec<_> = (0..self.job.size).filter(is_waiting).collect();
        let order = fingerprint((self.job.settings.sim.seed.unwrap_or(0), self.now()));
        ranks.sort_by_cached_key(|&rank| fingerprint((order, rank)));
        for rank in ranks {
            if self.job.status.failure().is_none() {
                self.run_rank(Rank(rank), ROUNDS);
            }
        }
    }

    /// Nothing is on the agenda before `end`, a whole millisecond.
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
            self.still.add();
        } else {
            self.still = IdleTime::default();
        }
        let now = self.executor.now().max(self.now());
        self.network.borrow_mut().now = now;
        if let Some(limit) = self.job.settings.sim.time_limit.filter(|&limit| now > limit) {
            let limit = format_duration(limit);
            let waits = self.describe_waits();
            return Err(error!(
                Stall,
                "the job has not ended in {limit} of simulated time (RANKTOR_TIME_LIMIT){waits}"
            ));
        }
        if end.is_none() && self.still.total > PATIENCE {
            return Err(error!(Stall, "the simulated job is stuck, with nothing left to run{}", self.describe_waits()));
        }
        self.look_for_stalls();
        Ok(())
    }

    fn look_for_stalls(&mut self) {
        let Some(period) = self.job.settings.watchdog.period() else { return };
        let overdue = (self.now() - self.looked).as_millis();
        let elapsed = Duration::from_millis((overdue - overdue % period.as_millis()) as u64);
        if !elapsed.is_zero() {
            self.looked += elapsed;
            self.ranks
                .iter()
                .flatten()
                .for_each(|simulated| look_for_stalls(&simulated.rank_thread.rank_state, elapsed));
        }
    }

    /// A colon and a list.
    fn describe_waits(&self) -> String {
        let nodes = self.ranks.iter().flatten().map(|simulated| &simulated.rank_thread.rank_state);
        let waits: Vec<_> = nodes.map(|rank_state| (rank_state.handle.rank, rank_state.bridge().all_waits())).collect();
        let lines = describe_job(waits.iter().flat_map(|(rank, waits)| waits.iter().map(|wait| (*rank, wait))));
        if lines.is_empty() { lines } else { format!(":{lines}") }
    }
}
