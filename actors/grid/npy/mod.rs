//! Fields in numpy's `.npy` files. Each rank reads and writes its own block, through a small buffer.

mod dtype;
mod header;
mod load;
mod rows;
mod save;
mod whole;

use std::fmt::Display;
use std::path::Path;

pub use header::npy_shape;
pub use whole::{read_npy, write_npy};

use crate::error::{Error, error};

fn cannot(verb: &str, path: &Path, cause: impl Display) -> Error {
    error!(File, "cannot {verb} {}: {cause}", path.display())
}
