//! Fields in files. Each rank reads and writes its own block, through a small buffer.

mod npy;
mod raw;
mod rows;
mod together;
mod user_edges;
mod vtk;

use std::fmt::Display;
use std::path::Path;

use crate::base::{Error, error};
pub use npy::{npy_shape, read_npy, write_npy};
pub use vtk::Vtk;

fn cannot(verb: &str, path: &Path, cause: impl Display) -> Error {
    error!(File, "cannot {verb} {}: {cause}", path.display())
}
