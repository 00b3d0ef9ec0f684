//! Multicasts and reductions over sections of groups and arrays. This layer uses those in `src`, and reaches arrays
//! only through `ElementAddresses` and `ElementMulticast`.
//!
//! A `section` is a set of `members`. The multicasts from one rank to one section form a `stream`, and that rank is its
//! *source*. The `router` of each member rank forwards them along a `route`, in chunks if they are large, and makes
//! the `delivery` to its members. That is one of two `paths`: a stream to a group bypasses the routers while it is
//! direct. `route` and `members` have no I/O.

mod delivery;
mod members;
mod paths;
mod route;
mod router;
mod section;
mod stream;

pub(crate) use delivery::{Acknowledgement, Awaited, ElementMulticast, expect_reply};
pub(crate) use members::{ElementAddresses, Homes, IndexIter, Indices, Recipients};
pub use route::Route;
pub(crate) use section::SealedCollection;
pub use section::{Collection, Section};
pub(crate) use stream::Sources;
