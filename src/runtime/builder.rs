//! A job's settings, as a program specifies them.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::rank::{DeviceKind, Loss, Simd, TransportKind};

/// The settings of a job, from [`Runtime::builder`](crate::Runtime::builder). A setting that is not made here is read
/// from the environment variable that its method names.
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    pub(super) chosen: Choices,
}

/// The settings that the program has made.
#[derive(Clone, Debug, Default)]
pub(super) struct Choices {
    pub ranks: Option<usize>,
    pub transport: Option<TransportKind>,
    pub queue_limit: Option<u64>,
    pub memory_limit: Option<u64>,
    pub simd: Option<Simd>,
    pub device: Option<DeviceKind>,
    pub gpu_direct: Option<bool>,
    pub shared_memory: Option<bool>,
    pub cache_size: Option<u64>,
    pub communicator: Option<i32>,
    pub stops_on_signals: bool,
    pub survives: bool,
    pub trace: Option<PathBuf>,
    pub stats: Option<bool>,
    pub stall_warning: Option<Option<Duration>>,
    pub stall_timeout: Option<Option<Duration>>,
    pub stop_timeout: Option<Option<Duration>>,
    pub seed: Option<u64>,
    pub send_time: Option<Duration>,
    pub delay: Option<RangeInclusive<Duration>>,
    pub losses: Option<Vec<Loss>>,
    pub time_limit: Option<Option<Duration>>,
    /// A sweep has other defaults.
    pub is_sweep: bool,
}

impl RuntimeBuilder {
    /// `RANKTOR_RANKS`: how many ranks to start. As threads, up to 4096, and by default one for each core that affinity
    /// and the container's quota allow, or for each GPU if the device is `cuda`. In the simulator, up to 100,000, and
    /// by default 4. Under MPI the launcher decides.
    pub fn ranks(self, ranks: impl Into<Option<usize>>) -> Self {
        Self { chosen: Choices { ranks: ranks.into(), ..self.chosen } }
    }

    /// `RANKTOR_TRANSPORT`: by default MPI under a launcher, and threads otherwise.
    pub fn transport(self, transport: TransportKind) -> Self {
        Self { chosen: Choices { transport: Some(transport), ..self.chosen } }
    }

    /// `RANKTOR_QUEUE_LIMIT`: how many bytes `do_send` may queue for one actor, not counting the largest message,
    /// before the job fails. By default 1 GiB. The same limit holds for the messages of abandoned requests, of
    /// unfinished handlers, and of other threads.
    pub fn queue_limit(self, bytes: u64) -> Self {
        Self { chosen: Choices { queue_limit: Some(bytes), ..self.chosen } }
    }

    /// `RANKTOR_MEMORY_LIMIT`: how many bytes of fields, buffers and particles one rank may hold. By default the memory
    /// of the host or the container divided among its ranks, or all of a GPU's.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { chosen: Choices { memory_limit: Some(bytes), ..self.chosen } }
    }

    /// `RANKTOR_SIMD`: the instructions that kernels use. By default the widest that the processor has.
    pub fn simd(self, simd: Simd) -> Self {
        Self { chosen: Choices { simd: Some(simd), ..self.chosen } }
    }

    /// `RANKTOR_DEVICE`: where fields and buffers live. By default on a GPU if each rank of the host can have its own,
    /// except in the simulator.
    pub fn device(self, device: DeviceKind) -> Self {
        Self { chosen: Choices { device: Some(device), ..self.chosen } }
    }

    /// `RANKTOR_GPU_DIRECT`: whether halos go directly from GPU to GPU if the transport reports that it supports this.
    /// Otherwise they are staged through the host. By default only ranks that are threads send directly, since an MPI
    /// library may wrongly report that it is CUDA-aware.
    pub fn gpu_direct(self, is_allowed: bool) -> Self {
        Self { chosen: Choices { gpu_direct: Some(is_allowed), ..self.chosen } }
    }

    /// `RANKTOR_SHARED_MEMORY`: whether the MPI ranks of one host pass messages and small halos through shared memory
    /// instead of MPI. By default they do, if `/dev/shm` has room.
    pub fn shared_memory(self, is_allowed: bool) -> Self {
        Self { chosen: Choices { shared_memory: Some(is_allowed), ..self.chosen } }
    }

    /// `RANKTOR_CACHE_SIZE`: how many bytes of cache [`iterate`](crate::Grid::iterate) may fill for temporal blocking.
    /// With 0 it takes one time step at a time. By default the size follows the processor's L2 cache, or a share of
    /// its L3 cache where L2 is under 1 MiB.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { chosen: Choices { cache_size: Some(bytes), ..self.chosen } }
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
        Self { chosen: Choices { communicator: Some(communicator), ..self.chosen } }.transport(TransportKind::Mpi)
    }

    /// Sets whether SIGTERM, SIGINT, SIGUSR1 and SIGUSR2 ask the job to [stop](crate::World::stop) instead of ending
    /// the process. A second SIGINT still ends the process. By default this is off.
    pub fn stop_on_signals(self, stops_on_signals: bool) -> Self {
        Self { chosen: Choices { stops_on_signals, ..self.chosen } }
    }

    /// Sets whether the job goes on after it has lost a rank. The survivors then drop their closures and actors, and
    /// the closure runs again on a smaller [`World`](crate::World), where it restores a [checkpoint in
    /// memory](crate::Checkpoints::in_memory). By default this is off.
    ///
    /// This works in the simulator, and under an MPI whose fault tolerance (ULFM) is on. Under another MPI the job says
    /// so at its start, a loss ends it, and `ranktor run` starts it again. Threads are never lost alone.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let [soon, late] = [1, 500].map(Duration::from_millis);
    /// ranktor::Runtime::builder().ranks(4).survive(true).lose(0, soon..=soon).sweep(20, async move |world| {
    ///     actix::clock::sleep(late).await;
    ///     assert_eq!((world.size(), world.initial_size()), (3, 4));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn survive(self, survives: bool) -> Self {
        Self { chosen: Choices { survives, ..self.chosen } }
    }

    /// `RANKTOR_TRACE`: a file to which rank 0 writes a timeline of all ranks as the job ends, for Perfetto.
    pub fn trace(self, file: impl Into<PathBuf>) -> Self {
        Self { chosen: Choices { trace: Some(file.into()), ..self.chosen } }
    }

    /// `RANKTOR_STATS`: whether a summary table goes to standard error as the job ends.
    pub fn stats(self, stats: bool) -> Self {
        Self { chosen: Choices { stats: Some(stats), ..self.chosen } }
    }

    /// `RANKTOR_STALL_WARNING`: how long a rank waits before it prints what it is waiting for. The rank then keeps
    /// waiting. By default 30 s.
    pub fn stall_warning(self, after: impl Into<Option<Duration>>) -> Self {
        Self { chosen: Choices { stall_warning: Some(after.into()), ..self.chosen } }
    }

    /// `RANKTOR_STALL_TIMEOUT`: how long a rank may wait before the job fails with a stall report. By default there is
    /// no limit.
    pub fn stall_timeout(self, after: impl Into<Option<Duration>>) -> Self {
        Self { chosen: Choices { stall_timeout: Some(after.into()), ..self.chosen } }
    }

    /// `RANKTOR_STOP_TIMEOUT`: how long the job may go on once it has been asked to [stop](crate::World::stop). Then it
    /// fails, with a report of what holds it. By default 15 minutes.
    pub fn stop_timeout(self, after: impl Into<Option<Duration>>) -> Self {
        Self { chosen: Choices { stop_timeout: Some(after.into()), ..self.chosen } }
    }

    /// `RANKTOR_SEED`: decides every order and delay in the [simulator](TransportKind::Sim). By default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { chosen: Choices { seed: Some(seed), ..self.chosen } }
    }

    /// `RANKTOR_DELAY`: the latency of a message in the simulator, to which 1 ns is added for every 10 bytes. Each
    /// doubling within the range is about equally likely. By default from 1 us to 1 ms.
    pub fn delay(self, range: RangeInclusive<Duration>) -> Self {
        Self { chosen: Choices { delay: Some(range), ..self.chosen } }
    }

    /// `RANKTOR_SEND_TIME`: makes a simulated rank send one message at a time. Each message occupies the rank for this
    /// long, plus the transfer time of its bytes. By default a rank sends any number at once.
    pub fn send_time(self, time: Duration) -> Self {
        Self { chosen: Choices { send_time: Some(time), ..self.chosen } }
    }

    /// `RANKTOR_LOSE`: the simulator loses this rank at a time within the range, as if its host had crashed. With
    /// `None` the seed chooses the rank. Each call adds a loss, and ranks and times count from the start of the job.
    ///
    /// In a job that does not [survive](Self::survive), the other ranks continue for 10 s, as they would until a
    /// launcher notices. Then the job fails with an error of the kind [`Lost`](crate::ErrorKind::Lost).
    pub fn lose(mut self, rank: impl Into<Option<usize>>, range: RangeInclusive<Duration>) -> Self {
        self.chosen.losses.get_or_insert_default().push(Loss { rank: rank.into(), times: range });
        self
    }

    /// `RANKTOR_TIME_LIMIT`: a simulated job fails when its clock passes this limit, which catches a job that is
    /// deadlocked while a timer keeps running. By default a day in a [`sweep`](Self::sweep), and otherwise none.
    pub fn time_limit(self, limit: impl Into<Option<Duration>>) -> Self {
        Self { chosen: Choices { time_limit: Some(limit.into()), ..self.chosen } }
    }
}
