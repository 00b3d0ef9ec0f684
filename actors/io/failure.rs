//! The error for a file that cannot be read or written.

use std::fmt::Display;
use std::path::Path;

use crate::base::{Error, error};

pub(crate) fn cannot(verb: &str, path: &Path, cause: impl Display) -> Error {
    error!(File, "cannot {verb} {}: {cause}", path.display())
}
