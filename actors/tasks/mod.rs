//! Task pools with work stealing, and values that all ranks share.
//!
//! A `pool` runs the tasks of its rank's `spawner`. `stealing` decides whom to ask for tasks and detects the end, with
//! no I/O, and `channel` carries its messages. `shared` spreads values that only improve.
//!
//! This layer uses the layers in `src`.

mod channel;
mod pool;
mod shared;
mod spawner;
mod stealing;

pub use pool::{TaskPool, Worker};
pub use shared::Shared;
pub use spawner::Spawner;
