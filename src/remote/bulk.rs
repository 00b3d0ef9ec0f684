//! Large plain data inside messages.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, RangeBounds};

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::ALIGNMENT;
use crate::bridge::{AttachedBytes, bytes_of_vec};

/// An owned, immutable slice of plain data ([`bytemuck::Pod`]), which is cheap to clone and to send. Other types go in
/// a `Vec`.
///
/// Inside a message, a reply or a collective's value, a `Bulk` of over 2 KiB is neither serialised nor copied: it
/// travels beside the message, however large it is. Ranks that are threads of one process share its memory.
///
/// ```
/// use ranktor::Bulk;
///
/// ranktor::run(async |world| {
///     let table = (world.rank() == 0).then(|| Bulk::from(vec![0.5_f64; 1 << 20]));
///     let table = world.broadcast(0, table).await?;
///     assert_eq!(table.iter().sum::<f64>(), 524_288.0);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
pub struct Bulk<T> {
    /// The bytes hold a whole number of elements, and are aligned for `T` unless empty.
    bytes: Bytes,
    element: PhantomData<T>,
}

impl<T: Pod> Bulk<T> {
    fn new(bytes: Bytes) -> Self {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT,
                "Bulk takes types of 1 byte or more, aligned to 64 at most"
            )
        };
        Self { bytes, element: PhantomData }
    }

    /// `bytes` must hold a whole number of elements, and is copied if it is not aligned.
    pub(crate) fn from_bytes(bytes: Bytes) -> Self
    where
        T: Send,
    {
        match bytemuck::try_cast_slice::<u8, T>(&bytes) {
            Ok(_) => Self::new(bytes),
            Err(_) => bytemuck::pod_collect_to_vec::<u8, T>(&bytes).into(),
        }
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// Returns a range of the elements, which shares their memory.
    ///
    /// # Panics
    ///
    /// Panics if the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds: (Bound<usize>, Bound<usize>) = (range.start_bound().cloned(), range.end_bound().cloned());
        Self::new(self.bytes.slice_ref(bytemuck::cast_slice(&self[bounds])))
    }
}

impl<T: Pod + Send> From<Vec<T>> for Bulk<T> {
    fn from(elements: Vec<T>) -> Self {
        Self::new(bytes_of_vec(elements))
    }
}

impl<T: Pod + Send> From<&[T]> for Bulk<T> {
    fn from(elements: &[T]) -> Self {
        elements.to_vec().into()
    }
}

impl<T: Pod + Send> FromIterator<T> for Bulk<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<T: Pod> Default for Bulk<T> {
    fn default() -> Self {
        Self::new(Bytes::new())
    }
}

impl<T: Pod> Deref for Bulk<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(&self.bytes) }
    }
}

impl<T: Pod> AsRef<[T]> for Bulk<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<'a, T: Pod> IntoIterator for &'a Bulk<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Pod + PartialEq> PartialEq for Bulk<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Pod> fmt::Debug for Bulk<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bulk<{}> of {}", std::any::type_name::<T>(), self.len())
    }
}

crate::remote::is_own_response!(Bulk);

impl<T> Serialize for Bulk<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        AttachedBytes(self.bytes.clone(), self.element).serialize(serializer)
    }
}

impl<'de, T: Pod + Send> Deserialize<'de> for Bulk<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        AttachedBytes::<T>::deserialize(deserializer).map(|attached| Self::new(attached.0))
    }
}
