//! The back end whose memory is the host's. Its work runs at once, on the rank's thread, and so has no fences.

mod backend;
mod copy;
mod neighbours;
mod row_passes;
mod row_sweep;
mod sweep;
mod terms;
mod trial;

pub(crate) use backend::HostBackend;
