//! Arrays of actors.
//!
//! Each rank has one `ArrayActor` for an array. Its `local_elements` sort the messages for the rank's elements into
//! their `inbox`es, and run each `element` in an actix context that has no task of its own. A multicast reaches them
//! through a `fan_out`. `moving` has the protocol that migrates elements to other ranks, and `balance` chooses them.
//! `layout` computes home ranks, `saving` serves checkpoints, and `closing` ends the array.
//!
//! This layer uses `multicast` and the layers in `src`.

mod actor;
mod balance;
mod builder;
mod closing;
mod element;
mod fan_out;
mod handle;
mod inbox;
mod layout;
mod local_elements;
mod moving;
mod saving;

pub use builder::ArrayBuilder;
pub use handle::Array;
