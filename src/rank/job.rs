//! What the ranks of one job in this process share: its settings, its first failure, and what they have recorded.

use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::SystemTime;

use super::monitor::Monitor;
use super::settings::{Settings, TransportKind};
use super::signals::Signals;
use crate::base::{JobStatus, Result, lock};
use crate::observe::{RankReport, Recording, ReportWriter};
use crate::transport::{Host, HostPosition};

pub(crate) struct Job {
    pub settings: Settings,
    pub transport: TransportKind,
    pub size: usize,
    pub host: Host,
    /// Whether a rank that spins would take a core from one that has work.
    pub is_crowded: bool,
    /// Under MPI, the position of the process's one rank on its host.
    pub(crate) place: Option<HostPosition>,
    /// When rank 0's process began the job.
    pub(crate) start: SystemTime,
    /// The caller's thread, if the job is embedded and so runs only inside `block_on`.
    pub borrowed_thread: Option<ThreadId>,
    /// The first rank to start takes this.
    pub(crate) signals: Mutex<Option<Signals>>,
    pub(crate) recordings: Mutex<Vec<Recording>>,
    pub monitor: Monitor,
    pub status: Arc<JobStatus>,
}

impl Job {
    pub(crate) fn new(
        settings: Settings,
        transport: TransportKind,
        size: usize,
        host: Host,
        signals: Option<Signals>,
    ) -> Result<Self> {
        Ok(Self {
            monitor: Monitor::start(&settings)?,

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
            status: Arc::default(),
        })
    }

    /// Takes the reports of the ranks that have ended, in rank order.
    pub(crate) fn take_reports(&self) -> impl Iterator<Item = RankReport> + use<> {
        let mut recordings = std::mem::take(&mut *lock(&self.recordings));
        recordings.sort_by_key(|recording| recording.rank);
        recordings.into_iter().map(RankReport::from)
    }

    /// Writes the reports of a job whose ranks are all in this process, even if it failed, and returns its outcome.
    pub(crate) fn conclude(&self, mut writer: ReportWriter) -> Result<()> {
        self.take_reports().for_each(|report| writer.add(report));
        let written = writer.finish();
        self.status.failure().map_or(written, Err)
    }
}
