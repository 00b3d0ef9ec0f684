//! Multicasts and reductions over sections of groups and arrays. This layer uses those in `src`, and reaches arrays
//! only through `elements`.
//!
//! A `section` is a set of `members`. The multicasts from one rank to one section form a `stream`, and that rank is its
//! *source*. The `router` of each member rank forwards them along a `route`, in `chunks` if they are large. A stream to
//! a group bypasses the other routers for as long as it is `direct`. `route` and `members` have no I/O.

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

pub(crate) use elements::{ElementAddresses, ElementMulticast};
pub(crate) use recipients::Recipients;
pub(crate) use replies::{Acknowledgement, multicast_to};
pub use route::Route;
pub use section::{Collection, Section};
pub(crate) use section::{SealedCollection, SealedRecipients};
pub(crate) use sources::Sources;
