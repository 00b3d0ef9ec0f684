//! The router actor, with sections and their routes; and arrays of actors, which can move.
//!
//! A `section` is a set of `members`. What one rank sends to it is a `stream`, which the `router` of each member rank
//! passes on along a `route`, in `chunks` if it is large, unless it is `plain`.
//! `route` and `members` are plain functions with no I/O.

mod chunks;
mod direct;
mod elements;
mod members;
mod recipients;
mod replies;
mod route;
mod router;
mod section;
mod sources;
mod stream;
mod window_pool;

pub(crate) use elements::{ElementAddresses, ForMany};
pub(crate) use recipients::Recipients;
pub(crate) use replies::{Acknowledgement, multicast_to};
pub use route::Route;
pub use section::{Collection, Section};
pub(crate) use section::{SealedCollection, SealedRecipients};
pub(crate) use sources::Sources;
