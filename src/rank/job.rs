//! What the ranks of one job in this process share: its settings, its first failure, and what they have recorded.

use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::SystemTime;

use super::attempt::Attempt;
use super::monitor::Monitor;
use super::settings::{Settings, TransportKind};
use super::signals::Signals;
use crate::base::{JobStatus, Result, Topology, lock};
use crate::observe::{RankReport, Recording, ReportWriter};
use crate::transport::{Host, HostPosition};

/// Each attempt has its own.
pub(crate) struct Job {
    pub attempt: Attempt,
    pub settings: Settings,
    pub transport: TransportKind,
    pub size: usize,
    pub host: Host,
    pub topology: Arc<Topology>,
    /// Under MPI, the position of the process's one rank on its host.
    pub place: Option<HostPosition>,
    /// When rank 0's process began the job.
    pub start: SystemTime,
    /// The caller's thread, if the job is embedded and so runs only inside `block_on`.
    pub borrowed_thread: Option<ThreadId>,
    /// The first rank to start takes this.
    pub signals: Mutex<Option<Signals>>,
    pub recordings: Mutex<Vec<Recording>>,
    /// Under MPI, only rank 0 has a writer.
    pub writer: Mutex<Option<ReportWriter>>,
    pub monitor: Monitor,
    pub status: Arc<JobStatus>,
}

impl Job {
    /// The bytes of its host's memory that a rank may hold.
    pub fn host_memory_limit(&self) -> u64 {
        self.settings.memory_limit.unwrap_or(self.host.memory / self.host.ranks as u64)
    }

    /// Takes the reports of the ranks that have ended, in rank order.
    pub fn take_reports(&self) -> impl Iterator<Item = RankReport> + use<> {
        let mut recordings = std::mem::take(&mut *lock(&self.recordings));
        recordings.sort_by_key(|recording| recording.rank);
        recordings.into_iter().map(RankReport::from)
    }

    /// Writes the reports of the ranks in this process, even if the job failed, and returns the job's outcome.
    pub fn conclude(&self) -> Result<()> {
        let mut writer = lock(&self.writer).take().map_or_else(|| self.settings.writer(), Ok)?;
        self.take_reports().for_each(|report| writer.add(report));
        let written = writer.finish();
        self.status.failure().map_or(written, Err)
    }
}
