//! Buffers: linear arrays on some rank's device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use derive_more::Debug;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::action::BufferOperation;
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::raw_buffer::RawBuffer;
use crate::actors::device::checked::{HostCells, Scratch, View, ViewMut};
use crate::actors::device::local::LocalDevice;
use crate::actors::kernel::{
    BufferId, Element, Operand, ReductionTarget, SealedOperand, SealedTable, Table, sealed_operand,
};
use crate::base::{Result, Site, SourceLine, error, line_of};
use crate::remote::Bulk;

/// A linear array on a [`Device`], from [`Device::alloc`]. Clones are cheap, and share the elements. The memory is
/// freed when the last clone and the last operation are gone.
///
/// Operations on ranges that do not overlap do not wait for each other. If one fails, so does every later one that
/// reads what it should have written, until that is written anew.
///
/// A buffer implements serde's traits only so that a [kernel](crate::remote_kernel!) can be sent to its device.
#[derive_where::derive_where(Clone)]
#[derive(Debug)]
#[debug("{raw}")]
pub struct Buffer<T> {
    id: BufferId,
    pub(crate) raw: Rc<RawBuffer>,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn new(raw: RawBuffer) -> Self {
        Self { id: raw.id(), raw: Rc::new(raw), element: PhantomData }
    }

    pub(crate) fn into_raw(self) -> RawBuffer {
        Rc::unwrap_or_clone(self.raw)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.length
    }

    /// Whether the buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the buffer.
    pub fn device(&self) -> &Device {
        self.raw.device()
    }

    /// Writes `data` to the elements from `offset` on.
    #[track_caller]
    pub fn write(&self, offset: usize, data: impl Into<Bulk<T>>) -> Event {
        let data = data.into();
        let target = self.raw.locate(offset..offset.saturating_add(data.len()));
        let to = RawBuffer::clone(&self.raw);
        let bytes = Bulk::from_bytes(data.into_bytes());
        self.raw.act(target.map(|target| BufferOperation::Write { to, offset: target.start, bytes }))
    }

    /// Copies some `elements` of a buffer on the same device to the elements from `offset` on.
    #[track_caller]
    pub fn copy_from(&self, offset: usize, from: &Self, elements: impl RangeBounds<usize>) -> Event {
        self.raw.copy_from(offset, &from.raw, elements)
    }

    /// Sets all elements to zero.
    #[track_caller]
    pub fn clear(&self) -> Event {
        self.raw.clear(..)
    }

    /// Makes all later operations on this buffer wait for an event, of any device.
    #[track_caller]
    pub fn wait_for(&self, event: &Event) -> Event {
        BufferOperation::Touch(RawBuffer::clone(&self.raw)).enqueue(self.device(), event, SourceLine::caller())
    }

    /// Reads these elements, as they are after the operations before this call.
    #[track_caller]
    pub fn read(&self, elements: impl RangeBounds<usize>) -> Download<T> {
        Download { bytes: self.raw.read(self.raw.locate(elements)), element: PhantomData }
    }

    /// Returns a view of the elements, for a loop of your own on the host. The buffer has to be on this rank's device.
    /// On a GPU the view shows a copy.
    #[track_caller]
    pub fn view(&self) -> impl Future<Output = Result<View<T, 1>>> + use<T> {
        let shown = self.host_cells(false, Some(Location::caller()));
        async { shown.await.map(View::new) }
    }

    /// Like [`Self::view`], but writable. On a GPU the copy is written back when the view is dropped.
    #[track_caller]
    pub fn view_mut(&self) -> impl Future<Output = Result<ViewMut<T, 1>>> + use<T> {
        let shown = self.host_cells(true, Some(Location::caller()));
        async { shown.await.map(ViewMut::new) }
    }

    /// See [`RawBuffer::host_cells`].
    pub(crate) fn host_cells(
        &self,
        writes: bool,
        view: Option<Site>,
    ) -> impl Future<Output = Result<HostCells>> + use<T> {
        let raw = self.raw.clone();
        async move { raw.host_cells(size_of::<T>(), writes, view).await }
    }
}

impl<T> Serialize for Buffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(serializer)
    }
}

impl<'de, T: Element> Deserialize<'de> for Buffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Some(RawBuffer::deserialize(deserializer)?).filter(RawBuffer::holds::<T>);
        raw.map(Self::new).ok_or_else(|| serde::de::Error::custom("the `Buffer` has another type"))
    }
}

impl<T> Operand<T, 1> for Buffer<T> {}
impl<T> ReductionTarget<T, 1> for Buffer<T> {}

sealed_operand!(impl[T] for Buffer<T>: id, raw);

/// The elements of a [`Buffer::read`], which is under way whether or not this is awaited.
#[must_use = "await it to get the elements"]
pub struct Download<T> {
    bytes: Pin<Box<dyn Future<Output = Result<Bytes>>>>,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Future for Download<T> {
    type Output = Result<Bulk<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.bytes.as_mut().poll(cx).map_ok(Bulk::from_bytes)
    }
}

impl Device {
    /// Creates a buffer of zeros. Its first operation allocates the memory, and fails if there is not enough.
    #[track_caller]
    pub fn alloc<T: Element>(&self, length: usize) -> Buffer<T> {
        Buffer::new(RawBuffer::new::<T>(self, length, &format_args!("from {}", line_of(Location::caller()))))
    }

    /// Creates data in pinned memory, which this rank's GPU can upload at full speed. `fill` starts from zeros.
    ///
    /// Any other data is first copied to pinned memory in pieces. What [`Buffer::read`] returns is pinned too.
    pub async fn pinned<T: Element>(&self, length: usize, fill: impl FnOnce(&mut [T])) -> Result<Bulk<T>> {
        let no_memory = |cause: &dyn fmt::Display| error!(Memory, "no memory for {length} elements: {cause}");
        let bytes = length.checked_mul(size_of::<T>()).ok_or_else(|| no_memory(&"their size overflows"))?;
        let device = LocalDevice::of(&self.rank_state)?;
        let mut memory = match self.location() {
            Ok(DeviceLocation::Here(_)) => Scratch::shared_with_host(&**device.backend(), bytes).await?,
            _ => Scratch::on_host(bytes).map_err(|cause| no_memory(&cause))?,
        };
        memory.as_mut_slice().fill(0);
        fill(bytemuck::cast_slice_mut(memory.as_mut_slice()));
        Ok(Bulk::from_bytes(memory.freeze()))
    }
}

impl<T> Table<T> for Buffer<T> {}

impl<T> SealedTable for Buffer<T> {
    fn length(&self) -> usize {
        self.raw.length
    }
}
