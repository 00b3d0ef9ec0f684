//! The error that makes the codec fall back from bincode to CBOR.

/// Ends a run of a type's `Serialize` or `Deserialize` that bincode cannot follow. This error carries no details,
/// because CBOR is tried next and reports what is really wrong.
#[derive(Debug, thiserror::Error)]
#[error("what is written is not what will be read")]
pub(super) struct Disagreement;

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
