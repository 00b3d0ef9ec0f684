//! What the ranks of one job in this process share: its settings, its first failure, and what they have recorded.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;

use crate::base::{Error, Result, lock};
use crate::observe::{RankReport, Recording, ReportWriter};
use crate::runtime::{Monitor, Settings, Signals, TransportKind, watch_panics};
use crate::transport::{Host, HostPosition};

pub(crate) struct Job {
    pub settings: Settings,
    pub transport: TransportKind,
    pub size: usize,
    pub host: Host,
    /// A rank that spins takes a core from one that has work.
    pub is_crowded: bool,
    /// That of the process's one rank, under MPI.
    pub(crate) place: Option<HostPosition>,
    /// When rank 0's process began it.
    pub(crate) start: SystemTime,
    /// The caller's thread, where the job runs only inside `block_on`.
    pub borrowed_thread: Option<ThreadId>,
    /// The first rank to start takes this.
    pub(crate) signals: Mutex<Option<Signals>>,
    pub(crate) recordings: Mutex<Vec<Recording>>,
    pub(crate) monitor: Monitor,
    failure: watch::Sender<Option<Error>>,
    /// Some rank's thread will never end.
    is_abandoned: AtomicBool,
    running: Mutex<usize>,
    changed: Condvar,
}

/// Counts a rank's thread as running.
pub(crate) struct Running(Arc<Job>);

impl Drop for Running {
    fn drop(&mut self) {
        *lock(&self.0.running) -= 1;
        self.0.changed.notify_all();
    }
}

impl Job {
    pub(crate) fn new(
        settings: Settings,
        transport: TransportKind,
        size: usize,
        host: Host,
        signals: Option<Signals>,
    ) -> Result<Self> {
        watch_panics();
        Ok(Self {
            monitor: Monitor::start(&settings)?,
            is_abandoned: AtomicBool::new(false),
            settings,
            transport,
            size,
            is_crowded: host.ranks > host.cores || transport == TransportKind::Sim,
            host,
            place: None,
            start: SystemTime::now(),
            borrowed_thread: None,
            signals: Mutex::new(signals),
            recordings: Mutex::default(),
            failure: watch::Sender::new(None),
            running: Mutex::new(0),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn enter(self: &Arc<Self>) -> Running {
        *lock(&self.running) += 1;
        Running(self.clone())
    }

    /// Later failures are consequences of the first, and are dropped.
    pub(crate) fn fail(&self, error: Error) {
        if self.failure.send_if_modified(|first| first.is_none() && first.replace(error).is_none()) {
            let _no_waiter_between_check_and_sleep = lock(&self.running);
            self.changed.notify_all();
        }
    }

    /// Fails the job for a rank whose thread is blocked for good. Nobody waits for that thread any longer.
    pub(crate) fn abandon(&self, error: Error) {
        // The blocked thread is the caller's own, so nothing could return the error.
        if self.borrowed_thread.is_some() {
            error.report();
            std::process::exit(1);
        }
        self.fail(error);
        self.is_abandoned.store(true, Ordering::SeqCst);
        let _no_waiter_between_check_and_sleep = lock(&self.running);
        self.changed.notify_all();
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::SeqCst)
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.failure.borrow().clone()
    }

    pub(crate) async fn failed(&self) {
        let _sender_lives = self.failure.subscribe().wait_for(Option::is_some).await.is_ok();
    }

    /// Waits for the ranks' threads. Gives the failure if one of them still runs `grace` after it, or is
    /// [abandoned](Self::abandon).
    pub(crate) fn wait(&self, grace: Option<Duration>) -> Result<()> {
        let going_on =
            |running: &mut usize| *running > 0 && !self.is_abandoned() && (grace.is_none() || self.failure().is_none());
        let running = self.changed.wait_while(lock(&self.running), going_on).unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_timeout_while(running, grace.unwrap_or_default(), |running| *running > 0);
        let running = *waited.unwrap_or_else(PoisonError::into_inner).0;
        self.failure().filter(|_| running > 0).map_or(Ok(()), Err)
    }

    /// Of the ranks that have ended, in order.
    pub(crate) fn take_findings(&self) -> impl Iterator<Item = RankReport> + use<> {
        let mut recordings = std::mem::take(&mut *lock(&self.recordings));
        recordings.sort_by_key(|recording| recording.rank);
        recordings.into_iter().map(RankReport::from)
    }

    /// For a job whose ranks are all in this process. A failed one is written out too.
    pub(crate) fn conclude(&self, mut writer: ReportWriter) -> Result<()> {
        self.take_findings().for_each(|findings| writer.add(findings));
        let written = writer.finish();
        self.failure().map_or(written, Err)
    }
}
