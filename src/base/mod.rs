//! Ranks, errors, panics, aligned memory and atomic files. This layer uses no other.

mod atomic_file;
mod diagnostics;
mod error;
mod fingerprint;
mod job_status;
mod notice;
mod pages;
mod panic;
mod place;
mod portable;
mod processor;
mod rank;
mod rng;
mod site;
mod sync;
mod topology;
mod unawaited;

pub use atomic_file::AtomicFile;
pub(crate) use atomic_file::{open_shared, sync_folder};
pub(crate) use diagnostics::{print_diagnostic, warn};
pub use error::{BoxError, Error, ErrorKind, Result};
pub(crate) use error::{ensure, error};
pub(crate) use fingerprint::fingerprint;
pub(crate) use job_status::JobStatus;
pub(crate) use notice::Notice;
pub(crate) use pages::{ALIGNMENT, Pages};
pub(crate) use panic::{
    HandlerNames, RunningCode, as_handler, contain, contain_silently, contained_panic, record_panic,
};
pub(crate) use place::{Members, Place};
pub(crate) use portable::Portable;
pub(crate) use processor::is_amd;
pub(crate) use rank::Rank;
pub(crate) use rng::SeededRng;
pub(crate) use site::{Site, SourceLine, line_of};
pub(crate) use sync::lock;
pub(crate) use topology::Topology;
pub(crate) use unawaited::UnawaitedFailures;
