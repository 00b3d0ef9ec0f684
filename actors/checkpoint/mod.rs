//! Checkpoint and restart of fields, particles, actors and values. `docs/checkpoints.md` describes the format.
//!
//! A `state` lists `parts`, and each part knows how it is saved and restored: as an `array` file that all ranks write,
//! or as `records`. The `manifest` lists the files with their CRCs, which `writer` computes and `checked` verifies.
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
mod writer;

use std::fmt::Display;
use std::path::Path;

use crate::base::{Error, error};
pub use handle::Checkpoints;
pub use state::State;

fn damaged(path: &Path, cause: impl Display) -> Error {
    error!(File, "{} is damaged: {cause}", path.display()).of_damage()
}
