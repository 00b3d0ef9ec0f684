//! Checkpoints in the memory of the ranks, which outlast a loss.
//!
//! What one rank writes of a checkpoint is its *share*. The rank keeps that in its `store`, and one of its `partners`
//! keeps a copy. A rank drops the last checkpoint only once it knows that all ranks have the new one, so whatever the
//! moment of a loss, one of the two has two copies of every share.
//!
//! In a restore, rank 0 first takes an `inventory` of the survivors' stores. It chooses the newest checkpoint that has
//! all its shares, and one holder to serve each share. Each share that has only one copy left is copied again. Then
//! each rank fetches the extents that it will read, which a `directory` locates.

mod calls;
mod directory;
mod inventory;
mod partners;
mod store;

pub(super) use calls::{InMemory, Memory, Restored};
