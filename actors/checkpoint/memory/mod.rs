//! Checkpoints in the memory of the ranks, which outlast a loss.
//!
//! What one rank writes of a checkpoint is its *share*. The rank keeps that in its `store`, and one of its `partners`
//! keeps a copy. A rank drops the last checkpoint only once it knows that all ranks have the new one, so whatever the
//! moment of a loss, one of the two has two copies of every share.
//!
//! A restore first takes an `inventory` of the survivors' stores, and chooses the newest checkpoint that has all its
//! shares. Each share that has only one copy left is copied again. Then each rank fetches the extents that it will
//! read.

mod calls;
mod inventory;
mod partners;
mod store;

pub(super) use calls::{InMemory, Memory, Restored};
