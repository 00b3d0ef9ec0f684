//! Checkpoints of what the other actors hold. `docs/checkpoints.md` has the format.
//!
//! A `state` lists `parts`, and each of those knows how it is saved and restored: as an `array` file that all ranks
//! write, or as `records`. The `manifest` lists the files, which are `written` and `checked` with a CRC. Only rank 0
//! touches the `folder` itself. Actors are at a `actor_freeze` meanwhile.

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
