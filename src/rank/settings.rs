//! A job's settings, once they are resolved.

use std::hash::Hash;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::cache::Cache;
use super::simd::Simd;
use crate::base::{Notice, Result, SeededRng, fingerprint};
use crate::observe::{ReportWriter, Watchdog};

/// The transport that carries messages between ranks.
///
/// `Display` writes the value of `RANKTOR_TRANSPORT` that selects this transport.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq)]
#[display("{}", format!("{self:?}").to_lowercase())]
#[non_exhaustive]
pub enum TransportKind {
    /// Ranks are threads of this process.
    Threads,
    /// Ranks are the processes of an MPI job. This needs the `mpi` feature.
    Mpi,
    /// Ranks are interleaved on one thread, in an order and on a clock that the [seed](crate::RuntimeBuilder::seed)
    /// determines.
    Sim,
}

/// Where fields and buffers live.
///
/// `Display` writes the value of `RANKTOR_DEVICE` that selects this device.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[display("{}", format!("{self:?}").to_lowercase())]
#[non_exhaustive]
pub enum DeviceKind {
    /// In the host's memory, with kernels in the processor's vector instructions.
    Host,
    /// On an NVIDIA GPU.
    Cuda,
}

/// Returns the number of GPUs that this process can use. The device layer registers this function, since the core
/// cannot depend on that layer.
pub(crate) struct GpuCount(pub fn() -> usize);

inventory::collect!(GpuCount);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub ranks: Option<usize>,
    pub transport: Option<TransportKind>,
    pub queue_limit: u64,
    pub memory_limit: Option<u64>,
    pub simd: Simd,
    pub device: Option<DeviceKind>,
    pub gpu_direct: Option<bool>,
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub shared_memory: bool,
    pub cache: Cache,
    /// The Fortran handle of the MPI communicator to adopt.
    pub communicator: Option<i32>,
    pub trace: Option<PathBuf>,
    pub stats: bool,
    pub watchdog: Watchdog,
    pub survives: bool,
    /// Whether `ranktor run` has started this program before.
    pub is_restarted: bool,
    /// Whether a rank of another job has started this process.
    pub is_child: bool,
    pub is_sweep: bool,
    pub sim: SimSettings,
}

/// The settings that only the simulator uses.
#[derive(Clone, Debug)]
pub(crate) struct SimSettings {
    pub seed: Option<u64>,
    pub delay: RangeInclusive<Duration>,
    pub send_time: Option<Duration>,
    pub losses: Vec<Loss>,
    pub time_limit: Option<Duration>,
}

/// A loss that the simulator injects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loss {
    /// The rank's number at the start of the job, or `None` if the seed chooses one.
    pub rank: Option<usize>,
    pub times: RangeInclusive<Duration>,
}

impl Settings {
    /// `ranktor run` hears nothing of the jobs that its ranks start.
    pub fn notify(&self, notice: Notice) {
        if !self.is_child {
            notice.send();
        }
    }

    /// See [`RankHandle::rng`](super::RankHandle::rng).
    pub fn rng(&self, transport: TransportKind, purpose: impl Hash) -> Option<SeededRng> {
        let varies = transport == TransportKind::Sim && self.sim.delay.start() != self.sim.delay.end();
        varies.then(|| SeededRng::new(fingerprint((self.sim.seed.unwrap_or(0), purpose))))
    }

    pub fn writer(&self) -> Result<ReportWriter> {
        ReportWriter::new(self.trace.as_deref(), self.stats)
    }
}
