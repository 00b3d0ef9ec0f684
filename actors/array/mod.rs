//! Arrays of actors.
//!
//! Each rank has one actor for an array, its `array_actor`. That takes the messages for the rank's elements into their
//! `inbox`, and runs each `element` in an actix context that has no task of its own. `moving` has the protocol that
//! takes elements to other ranks, and `balance` chooses them. `closing` ends the array.

mod actor;
mod balance;
mod closing;
mod element;
mod handle;
mod inbox;
mod layout;
mod moving;
mod saving;

pub use handle::{Array, ArrayBuilder};
