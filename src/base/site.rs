//! Lines of the user's program, as errors and reports name them.

use std::borrow::Cow;
use std::panic::Location;

use serde::{Deserialize, Serialize};

/// A call site in the user's program.
pub(crate) type Site = &'static Location<'static>;

/// Formats a site for reports: the file and the line, with no column.
pub(crate) fn line_of(site: Site) -> String {
    SourceLine::of(site).to_string()
}

/// The call site of an operation, in a form that can be sent to another rank.
#[derive(Clone, derive_more::Display, Serialize, Deserialize)]
#[display("{_0}:{_1}")]
pub(crate) struct SourceLine(Cow<'static, str>, u32);

impl SourceLine {
    #[track_caller]
    pub fn caller() -> Self {
        Self::of(Location::caller())
    }

    pub fn of(site: Site) -> Self {
        Self(site.file().into(), site.line())
    }
}
