//! Checkpoint and restart of fields, particles, actors and values. `docs/checkpoints.md` describes the format.
//!
//! A `state` lists `parts`, and each part knows how it is saved and restored: as an `array` file that all ranks write,
//! or as `records`. The `manifest` lists the files with their CRCs, which `checked` computes and verifies.
//! Only rank 0 manages the `folder` itself. `actor_freeze` keeps actors from running meanwhile.

mod actor_freeze;
mod array;
mod checked;
mod folder;
mod folder_lock;
mod handle;
mod manifest;
mod parts;
mod records;
mod restoring;
mod state;

pub use handle::Checkpoints;
pub use state::State;
