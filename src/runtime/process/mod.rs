//! This process as one rank of an MPI job: joining the others, and concluding with them.

#[cfg(feature = "mpi")]
pub(super) use with_mpi::Process;
#[cfg(not(feature = "mpi"))]
pub(super) use without_mpi::Process;

#[cfg(feature = "mpi")]
mod with_mpi;
#[cfg(not(feature = "mpi"))]
mod without_mpi;
