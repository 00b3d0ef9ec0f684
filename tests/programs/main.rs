//! The examples and the `ranktor` command, run as a user would. `cargo test` builds the examples first, unless it is
//! told to run only this file.

#[path = "../common/mod.rs"]
mod common;

#[cfg(all(feature = "sqlite", feature = "postgres"))]
mod accounts;
mod cavity;
mod checkpoints;
mod command;
mod cylinder;
#[cfg(feature = "mpi")]
mod embedded;
mod euler;
mod heat;
mod life;
mod mangled;
mod md;
mod mounts;
mod multigrid;
mod nas;
mod nbody;
mod on_device;
mod pipeline;
mod plasma;
mod poisson;
mod primes;
mod program;
#[cfg(feature = "mpi")]
mod run;
mod sph;
mod survive;
mod tiles;
mod uts;
mod wordcount;
