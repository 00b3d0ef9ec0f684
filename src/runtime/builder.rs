//! A job's settings, as a program specifies them.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::rank::{DeviceKind, Simd, TransportKind};

/// The settings of a job, from [`Runtime::builder`](crate::Runtime::builder). A setting that is not made here is read
/// from the environment variable that its method names.
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    pub(super) ranks: Option<usize>,
    pub(super) transport: Option<TransportKind>,
    pub(super) queue_limit: Option<u64>,
    pub(super) memory_limit: Option<u64>,
    pub(super) simd: Option<Simd>,
    pub(super) device: Option<DeviceKind>,
    pub(super) gpu_direct: Option<bool>,
    pub(super) shared_memory: Option<bool>,
    pub(super) cache_size: Option<u64>,
    pub(super) communicator: Option<i32>,
    pub(super) stops_on_signals: bool,
    pub(super) trace: Option<PathBuf>,
    pub(super) stats: Option<bool>,
    pub(super) stall_warning: Option<Option<Duration>>,
    pub(super) stall_timeout: Option<Option<Duration>>,
    pub(super) seed: Option<u64>,
    pub(super) send_time: Option<Duration>,
    pub(super) delay: Option<RangeInclusive<Duration>>,
    pub(super) loss: Option<(usize, RangeInclusive<Duration>)>,
    pub(super) time_limit: Option<Option<Duration>>,
    /// A sweep has other defaults.
    pub(super) is_sweep: bool,
}

impl RuntimeBuilder {
    pub(super) fn new() -> Self {
        Self {
            ranks: None,
            transport: None,
            queue_limit: None,
            memory_limit: None,
            simd: None,
            device: None,
            gpu_direct: None,
            shared_memory: None,
            cache_size: None,
            communicator: None,
            stops_on_signals: false,
            trace: None,
            stats: None,
            stall_warning: None,
            stall_timeout: None,
            seed: None,
            delay: None,
            send_time: None,
            loss: None,
            time_limit: None,
            is_sweep: false,
        }
    }

    /// `RANKTOR_RANKS`: how many ranks to start. As threads, up to 4096, and by default one for each core that affinity
    /// and the container's quota allow. In the simulator, up to 100,000, and by default 4. Under MPI the launcher
    /// decides.
    pub fn ranks(self, ranks: impl Into<Option<usize>>) -> Self {
        Self { ranks: ranks.into(), ..self }
    }

    /// `RANKTOR_TRANSPORT`: by default MPI under a launcher, and threads otherwise.
    pub fn transport(self, transport: TransportKind) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// `RANKTOR_QUEUE_LIMIT`: how many bytes `do_send` may queue for one actor, not counting the largest message,
    /// before the job fails. By default 1 GiB.
    pub fn queue_limit(self, bytes: u64) -> Self {
        Self { queue_limit: Some(bytes), ..self }
    }

    /// `RANKTOR_MEMORY_LIMIT`: how many bytes of fields and buffers one rank may hold. By default the memory of the
    /// host or the container divided among its ranks, or all of a GPU's.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// `RANKTOR_SIMD`: the instructions that kernels use. By default the widest that the processor has.
    pub fn simd(self, simd: Simd) -> Self {
        Self { simd: Some(simd), ..self }
    }

    /// `RANKTOR_DEVICE`: where fields and buffers live. By default on a GPU if one can be used, except in the
    /// simulator.
    pub fn device(self, device: DeviceKind) -> Self {
        Self { device: Some(device), ..self }
    }

    /// `RANKTOR_GPU_DIRECT`: whether halos go directly from GPU to GPU if the transport reports that it supports this.
    /// Otherwise they are staged through the host. By default only ranks that are threads send directly, since an MPI
    /// library may wrongly report that it is CUDA-aware.
    pub fn gpu_direct(self, is_allowed: bool) -> Self {
        Self { gpu_direct: Some(is_allowed), ..self }
    }

    /// `RANKTOR_SHARED_MEMORY`: whether the MPI ranks of one host pass messages and small halos through shared memory
    /// instead of MPI. By default they do, if `/dev/shm` has room.
    pub fn shared_memory(self, is_allowed: bool) -> Self {
        Self { shared_memory: Some(is_allowed), ..self }
    }

    /// `RANKTOR_CACHE_SIZE`: how many bytes of cache [`iterate`](crate::Grid::iterate) may fill for temporal blocking.
    /// With 0 it takes one time step at a time. By default the size follows the processor's L2 cache.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { cache_size: Some(bytes), ..self }
    }

    /// Takes the ranks from a communicator of a program that has started MPI itself, given as its Fortran integer
    /// (`MPI_Comm_c2f`). ranktor works on a duplicate, and never finalises MPI.
    ///
    /// [`start`](Self::start) works at any thread level. [`run`](Self::run) needs `MPI_THREAD_SERIALIZED`.
    ///
    /// # Safety
    ///
    /// The integer is the handle of a communicator that is not freed before the job has started.
    #[allow(unsafe_code)]
    pub unsafe fn adopt(self, communicator: i32) -> Self {
        Self { communicator: Some(communicator), transport: Some(TransportKind::Mpi), ..self }
    }

    /// Sets whether SIGTERM, SIGINT and SIGUSR1 ask the job to [stop](crate::World::stop) instead of ending the
    /// process. A second SIGINT still ends the process. By default this is off.
    pub fn stop_on_signals(self, stops_on_signals: bool) -> Self {
        Self { stops_on_signals, ..self }
    }

    /// `RANKTOR_TRACE`: a file to which rank 0 writes a timeline of all ranks as the job ends, for Perfetto.
    pub fn trace(self, file: impl Into<PathBuf>) -> Self {
        Self { trace: Some(file.into()), ..self }
    }

    /// `RANKTOR_STATS`: whether a summary table goes to standard error as the job ends.
    pub fn stats(self, stats: bool) -> Self {
        Self { stats: Some(stats), ..self }
    }

    /// `RANKTOR_STALL_WARNING`: how long a rank waits before it prints what it is waiting for. The rank then keeps
    /// waiting. By default 30 s.
    pub fn stall_warning(self, after: impl Into<Option<Duration>>) -> Self {
        Self { stall_warning: Some(after.into()), ..self }
    }

    /// `RANKTOR_STALL_TIMEOUT`: how long a rank may wait before the job fails with a stall report. By default there is
    /// no limit.
    pub fn stall_timeout(self, after: impl Into<Option<Duration>>) -> Self {
        Self { stall_timeout: Some(after.into()), ..self }
    }

    /// `RANKTOR_SEED`: decides every order and delay in the [simulator](TransportKind::Sim). By default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// `RANKTOR_DELAY`: the latency of a message in the simulator, to which 1 ns is added for every 10 bytes. Each
    /// doubling within the range is about equally likely. By default from 1 us to 1 ms.
    pub fn delay(self, range: RangeInclusive<Duration>) -> Self {
        Self { delay: Some(range), ..self }
    }

    /// `RANKTOR_SEND_TIME`: makes a simulated rank send one message at a time. Each message occupies the rank for this
    /// long, plus the transfer time of its bytes. By default a rank sends any number at once.
    pub fn send_time(self, time: Duration) -> Self {
        Self { send_time: Some(time), ..self }
    }

    /// `RANKTOR_LOSE`: the simulator loses this rank at a time within the range, as if its host had crashed. The other
    /// ranks continue for 10 s, as they would until a launcher notices. Then the job fails with an error of the kind
    /// [`Lost`](crate::ErrorKind::Lost).
    pub fn lose(self, rank: usize, range: RangeInclusive<Duration>) -> Self {
        Self { loss: Some((rank, range)), ..self }
    }

    /// `RANKTOR_TIME_LIMIT`: a simulated job fails when its clock passes this limit, which catches a job that is
    /// deadlocked while a timer keeps running. By default a day in a [`sweep`](Self::sweep), and otherwise none.
    pub fn time_limit(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { time_limit: Some(limit.into()), ..self }
    }
}
