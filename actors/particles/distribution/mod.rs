//! The distribution of particles over ranks. This module uses the rest of `particles`, except its kernels for users.
//!
//! `migration`, `ghosts` and `balance` compute which rows go where, and `send_columns` sends them.

mod balance;
mod ghosts;
mod migration;
mod send_columns;

pub(super) use balance::find_cuts;
pub use migration::Departed;
