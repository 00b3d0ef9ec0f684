//! How serde carries a slice of plain data: inside the record if it is short, and otherwise as an attachment.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use bytes::Bytes;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::attachments::{attach, attachment, detach};
use crate::base::RunningCode;

/// Up to this many bytes, a copy into the frame is faster than a separate transfer.
const INLINE: usize = 2 << 10;

/// In CBOR, a reference to an attachment is these bytes and its number. A reference is a byte string like inline data,
/// so an untagged enum selects the same variant for a large `Bulk` as for a small one.
const REFERENCE: &[u8] = b"\xffranktor bulk\xff";

struct Owner<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Converts without copying, so the bytes keep the elements' alignment.
pub(crate) fn bytes_of_vec<T: Pod + Send>(elements: Vec<T>) -> Bytes {
    Bytes::from_owner(Owner(elements))
}

/// The bytes of a whole number of `T`s, aligned for `T` unless they are empty.
#[derive(Clone)]
pub(crate) struct AttachedBytes<T>(pub Bytes, pub PhantomData<T>);

/// In bincode, `None` stands for the next attachment. Serialisers other than ranktor's always get the bytes.
impl<T> Serialize for AttachedBytes<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0.len() > INLINE || self.0.starts_with(REFERENCE)).then(|| attach(&self.0)).flatten() {
            Some(number) if serializer.is_human_readable() => {
                serializer.serialize_some(&Raw(&[REFERENCE, &number.to_le_bytes()].concat()))
            }
            Some(_) => serializer.serialize_none(),
            None => serializer.serialize_some(&Raw(&self.0)),
        }
    }
}

pub(crate) struct Raw<'a>(pub &'a [u8]);

impl Serialize for Raw<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'de, T: Pod + Send> Deserialize<'de> for AttachedBytes<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(Elements(PhantomData))
    }
}

struct Elements<T>(PhantomData<T>);

impl<T: Pod> Elements<T> {
    fn attached<E: serde::de::Error>(bytes: Option<Bytes>) -> Result<AttachedBytes<T>, E> {
        let bytes = bytes.filter(|bytes| bytemuck::try_cast_slice::<u8, T>(bytes).is_ok());
        bytes.map(|bytes| AttachedBytes(bytes, PhantomData)).ok_or_else(|| E::custom("the data of a `Bulk` is missing"))
    }
}

impl<'de, T: Pod + Send> Visitor<'de> for Elements<T> {
    type Value = AttachedBytes<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the bytes of a slice of `{}`", std::any::type_name::<T>())
    }

    fn visit_none<E: serde::de::Error>(self) -> Result<AttachedBytes<T>, E> {
        // Tracing needs a placeholder, to reach what follows a `Bulk` in a tuple.
        if RunningCode::current() == RunningCode::Traced {
            Ok(AttachedBytes(Bytes::new(), PhantomData))
        } else {
            Self::attached(detach())
        }
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<AttachedBytes<T>, D::Error> {
        deserializer.deserialize_bytes(self)
    }

    fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<AttachedBytes<T>, E> {
        let number = bytes.strip_prefix(REFERENCE).and_then(|number| number.try_into().ok()).map(usize::from_le_bytes);
        if let Some(attached) = number.and_then(attachment) {
            return Self::attached(Some(attached));
        }
        if !bytes.len().is_multiple_of(size_of::<T>()) {
            return Err(E::invalid_length(bytes.len(), &self));
        }
        Ok(AttachedBytes(bytes_of_vec(bytemuck::pod_collect_to_vec::<u8, T>(bytes)), PhantomData))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut sequence: S) -> Result<AttachedBytes<T>, S::Error> {
        let bytes = std::iter::from_fn(|| sequence.next_element().transpose()).collect::<Result<Vec<u8>, _>>()?;
        self.visit_bytes(&bytes)
    }
}
