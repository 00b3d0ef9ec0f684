//! Where entities are kept between jobs.

mod interface;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

pub(super) use interface::AnyStore;
pub use interface::{Store, Stored};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
