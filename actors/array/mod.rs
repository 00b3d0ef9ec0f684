//! Arrays of actors.
//!
//! Each rank has one `ArrayActor` for an array. That actor sorts the messages for the rank's elements into their
//! `inbox`es, and runs each `element` in an actix context that has no task of its own. `moving` has the protocol that
//! migrates elements to other ranks, and `balance` chooses them. `layout` computes home ranks, `saving` serves
//! checkpoints, and `closing` ends the array.
//!
//! This layer uses `multicast` and the layers in `src`.

mod actor;
mod balance;
mod builder;
mod closing;
mod element;
mod handle;
mod inbox;
mod layout;
mod moving;
mod saving;

pub use builder::ArrayBuilder;
pub use handle::Array;
