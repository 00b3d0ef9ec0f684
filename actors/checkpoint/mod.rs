//! Checkpoint and restart of fields, particles, actors and values. `docs/checkpoints.md` describes the format.
//!
//! A `state` lists `parts`, and each part knows how it is saved and restored: as an `array` file that all ranks write,
//! or as `records`. The `manifest` lists the `files`, which are on `disk` or in `memory`. A `call` saves or restores
//! all parts, and `actor_freeze` keeps actors from running meanwhile. In a restore, each rank has only an `excerpt` of
//! the manifest.

mod actor_freeze;
mod array;
mod call;
mod disk;
mod excerpt;
mod files;
mod handle;
mod manifest;
mod memory;
mod parts;
mod records;
mod state;

pub use handle::Checkpoints;
pub use state::State;
