//! The router actor, with sections and their routes; and arrays of actors, which can move.
//!
//! A `section` is a set of `members`. What one rank sends to it is a `stream`, which the `router` of each member rank
//! passes on along a `route`, in `chunks` if it is large, unless it is `plain`.
//! `route` and `members` are plain functions with no I/O.

mod chunks;
mod direct;
mod members;
mod replies;
mod route;
mod router;
mod section;
mod sources;
mod stream;

pub(crate) use members::Indices;
pub(crate) use replies::{Acknowledgement, MemberReplies};
pub use route::Route;
pub use section::{Collection, Section};
pub(crate) use sources::Sources;
