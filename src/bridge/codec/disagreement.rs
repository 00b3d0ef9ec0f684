//! The error that makes the codec fall back from bincode to CBOR.

use std::fmt;

/// Ends a run of a type's `Serialize` or `Deserialize` that bincode cannot follow. This error carries no details,
/// because CBOR is tried next and reports what is really wrong.
#[derive(Debug)]
pub(super) struct Disagreement;

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what is written is not what will be read")
    }
}

impl std::error::Error for Disagreement {}

impl serde::ser::Error for Disagreement {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

impl serde::de::Error for Disagreement {
    fn custom<T>(_: T) -> Self {
        Self
    }
}
