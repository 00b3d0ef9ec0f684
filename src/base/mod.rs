//! TODO

mod atomic_file;
mod error;
mod rank;
mod sync;

pub use atomic_file::AtomicFile;
pub(crate) use atomic_file::{open_shared, sync_folder};
pub use error::{BoxError, Error, ErrorKind, Result};
pub(crate) use error::{error, say};
pub(crate) use rank::{Members, Rank};
pub(crate) use sync::lock;
