//! The router actor, with sections and their routes; and arrays of actors, which can move.
//!
//! A `section` is a set of `members`. What one rank sends to it is a `stream`, which the `router` of each member rank
//! passes on along a `route`, in `chunks` if it is large, unless it is `plain`.
//! `route` and `members` are plain functions with no I/O.

mod array;
mod chunks;
mod members;
mod plain;
mod route;
mod router;
mod section;
mod sources;
mod stream;

use std::pin::Pin;

pub use array::{Array, ArrayBuilder};
pub use route::Route;
pub use section::{Collection, Section};

use crate::bridge::Parcel;
use crate::error::Result;

/// What the members under some rank have answered: their combined replies, if any were asked for.
type Outcome = Pin<Box<dyn Future<Output = Result<Option<Parcel>>>>>;

/// What the sender of a multicast wants to hear back.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
enum Wish {
    Nothing,
    /// That it is in every member's queue.
    Arrival,
    /// That the members have caught up with it.
    Progress,
    Replies,
}
