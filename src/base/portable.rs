//! The values that can cross between ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Public signatures spell these bounds out instead, since users cannot name this trait.
pub(crate) trait Portable: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Portable for T {}
