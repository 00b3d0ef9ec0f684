//! Arrays of actors.
//!
//! Each rank has one actor for an array, its `shelf`. That takes the messages for the rank's elements into their
//! `mail`, and runs each `element` in an actix context that has no task of its own. `moving` has the protocol that
//! takes elements to other ranks, and `balance` chooses them. `closing` ends the array.

mod balance;
mod closing;
mod element;
mod handle;
mod layout;
mod mail;
mod moving;
mod saving;
mod shelf;

pub use handle::{Array, ArrayBuilder};
pub(crate) use layout::Layout;
pub(super) use shelf::{ForMany, hand_out};
