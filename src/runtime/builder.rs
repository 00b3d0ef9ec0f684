//! The two ways to start a job.

use super::launch::{Stuck, launch};
use super::{Simd, TransportKind, World};
use crate::error::{BoxError, Result};

/// Runs `main` once on every rank, and returns when every rank's has returned and the job is quiet.
///
/// Under `mpirun` or `srun` the ranks are MPI's. Otherwise they are threads, one for each core.
/// [`Runtime::builder`] has the settings, and gives back the ranks' results.
///
/// A panic or an error on any rank ends the whole job. Under a launcher it is printed and the job is aborted. On
/// threads it is returned; if a rank is still stuck a second later, it is printed and the process exits with status 1.
///
/// ```
/// ranktor::run(async |world| {
///     let total = world.all_reduce(1, |a, b| a + b).await?;
///     assert_eq!(total, world.size());
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
pub fn run(main: impl AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static) -> Result<()> {
    launch(&Runtime::builder(), Stuck::Exit, main).map(drop)
}

/// Starts jobs with settings of their own.
///
/// ```
/// use ranktor::{Runtime, TransportKind};
///
/// let builder = Runtime::builder().transport(TransportKind::Threads).ranks(3);
/// let squares = builder.run(async |world| Ok(world.rank() * world.rank()))?;
/// assert_eq!(squares, [0, 1, 4]);
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Runtime;

impl Runtime {
    /// Settings at their defaults.
    pub fn builder() -> Builder {
        Builder { ranks: None, transport: None, queue_limit: None, memory_limit: None, simd: None }
    }
}

/// The settings of a job. What is not set here is read from the variable named.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) ranks: Option<usize>,
    pub(super) transport: Option<TransportKind>,
    pub(super) queue_limit: Option<u64>,
    pub(super) memory_limit: Option<u64>,
    pub(super) simd: Option<Simd>,
}

impl Builder {
    /// `RANKTOR_RANKS`: how many ranks to start as threads, up to 4096. By default, one for each core that affinity
    /// and the container's quota allow. Under MPI the launcher decides.
    pub fn ranks(self, ranks: impl Into<Option<usize>>) -> Self {
        Self { ranks: ranks.into(), ..self }
    }

    /// `RANKTOR_TRANSPORT`: by default MPI under a launcher, and threads otherwise.
    pub fn transport(self, transport: TransportKind) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// `RANKTOR_QUEUE_LIMIT`: how many bytes `do_send` may queue for one actor, beside the largest message, before
    /// the job fails. By default 1 GiB.
    pub fn queue_limit(self, bytes: u64) -> Self {
        Self { queue_limit: Some(bytes), ..self }
    }

    /// `RANKTOR_MEMORY_LIMIT`: how many bytes of fields one rank may hold. By default the host's memory, or the
    /// container's, divided among its ranks.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// `RANKTOR_SIMD`: the instructions that kernels use. By default the widest that the processor has.
    pub fn simd(self, simd: Simd) -> Self {
        Self { simd: Some(simd), ..self }
    }

    /// Like [`run`], but gives the results of the ranks in this process, in order. It can be called many times.
    ///
    /// After a failure on threads it waits for every rank to stop, and never exits the process.
    pub fn run<T: Send + 'static>(
        &self,
        main: impl AsyncFn(World) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        launch(self, Stuck::Wait, main)
    }
}
