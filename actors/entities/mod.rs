//! Entities: actors that are addressed by a key, started by their first message, and deactivated when idle.
//!
//! A key belongs to one rank, by its hash. There the `actor` sorts messages into the `table` of live entities. Each
//! `entity` encodes its state after every handler, and holds its `replies` until that snapshot is safe: at once with no
//! store, and otherwise when `storage` has written it. `stores` has the trait for that, and its implementations.
//!
//! This layer uses the layers in `src`.

mod actor;
mod builder;
mod entity;
mod handle;
mod inbox;
mod replies;
mod state_form;
mod storage;
mod stores;
mod table;

pub use builder::EntitiesBuilder;
pub use handle::{Entities, EntityAddr};
#[cfg(feature = "postgres")]
pub use stores::Postgres;
#[cfg(feature = "sqlite")]
pub use stores::Sqlite;
pub use stores::{MemoryStore, Store, Stored};
