//! Buffers: elements in a row on some rank's device.

use std::any::{Any, TypeId, type_name};
use std::cell::{RefCell, RefMut};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound as End, Range, RangeBounds};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::action;
use super::action::BufferOperation;
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::server::{ClientBuffers, DeviceCommand, DeviceServer, Read, RemoteId};
use crate::actors::device::backend::{HostCells, View, ViewMut};
use crate::actors::device::schedule::Access;
use crate::actors::device::store::{BufferId, Element, Store, Use};
use crate::actors::geometry::Strided;
use crate::actors::kernel::{Operand, ReductionTarget, SealedOperand};
use crate::base::{ALIGNMENT, Error, Result, Site, SourceLine, error, fingerprint};
use crate::remote::{Bulk, RemoteAddr};

/// What a buffer is, on whichever rank it is spoken of.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BufferInfo {
    pub label: String,
    pub capacity: usize,
    pub element_size: usize,
    element: u64,
}

enum Backing {
    Here(Arc<Store>),
    There(RemoteAddr<DeviceServer>, RemoteId),
    /// Its device cannot be used, so every operation fails before it looks here.
    Nowhere,
}

pub(crate) struct BufferState {
    id: BufferId,
    device: Device,
    description: BufferInfo,
    backing: Backing,
    /// The turns of views that may still live.
    views: RefCell<Vec<(Weak<dyn Send + Sync>, Site)>>,
    /// The bytes from here on hold no values yet, and why.
    unset: RefCell<Option<(usize, Error)>>,
}

impl BufferState {
    pub fn new(device: &Device, description: BufferInfo) -> Rc<Self> {
        let backing = match device.location() {
            Ok(DeviceLocation::Here(local_device)) => {
                let bytes = description.capacity.saturating_mul(description.element_size);
                Backing::Here(local_device.store(description.label.clone(), bytes))
            }
            Ok(DeviceLocation::There(agent)) => {
                let key = RemoteId::new(&device.rank_state);
                DeviceCommand::Alloc(key, description.clone()).send(agent);
                Backing::There(agent, key)
            }
            Err(_) => Backing::Nowhere,
        };
        let id = if let Backing::Here(store) = &backing { store.id } else { BufferId::new() };
        Rc::new(Self {
            id,
            device: device.clone(),
            description,
            backing,
            views: RefCell::default(),
            unset: RefCell::default(),
        })
    }
}

impl Drop for BufferState {
    fn drop(&mut self) {
        if let Backing::There(agent, key) = self.backing {
            DeviceCommand::Forget(key).send(agent);
        }
    }
}

/// The first elements of some memory: a buffer with its type forgotten.
#[derive(Clone)]
pub(crate) struct RawBuffer {
    core: Rc<BufferState>,
    pub length: usize,
}

impl RawBuffer {
    pub fn new<T: Element>(device: &Device, length: usize, origin: &dyn fmt::Display) -> Self {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT,
                "an element takes 1 byte or more, aligned to 64 at most"
            )
        };
        let (label, element) = (format!("the buffer of {length} `{}` {origin}", type_name::<T>()), type_of::<T>());
        let description = BufferInfo { label, capacity: length, element_size: size_of::<T>(), element };
        Self { core: BufferState::new(device, description), length }
    }

    pub fn id(&self) -> BufferId {
        self.core.id
    }

    pub fn device(&self) -> &Device {
        &self.core.device
    }

    pub fn description(&self) -> &BufferInfo {
        &self.core.description
    }

    pub fn holds<T: Element>(&self) -> bool {
        self.description().element == type_of::<T>()
    }

    /// Another length of the same memory, within its capacity.
    pub fn with_length(&self, length: usize) -> Self {
        Self { core: self.core.clone(), length }
    }

    pub fn bytes(&self) -> usize {
        self.length.saturating_mul(self.description().element_size)
    }

    /// For one on this rank.
    pub fn usage(&self, bytes: Range<usize>, reads: bool, writes: bool) -> Use {
        let Backing::Here(store) = &self.core.backing else { unreachable!("the buffer's device was checked") };
        let (unset, mut refusal) = (&mut *self.core.unset.borrow_mut(), None);
        if unset.as_ref().is_some_and(|&(first, _)| bytes.end > first) {
            refusal = if writes { unset.take().and(None) } else { unset.clone().map(|(_, cause)| cause) };
        }
        Use { store: store.clone(), access: Access::to_bytes(bytes, reads, writes), doubled: false, refusal }
    }

    /// Until an operation writes to the elements from this one on, one that only reads them fails with the error.
    pub fn refuse_reading(&self, from: Option<(usize, Error)>) {
        self.core.unset.replace(from.map(|(first, cause)| (first * self.description().element_size, cause)));
    }

    fn views(&self) -> RefMut<'_, Vec<(Weak<dyn Send + Sync>, Site)>> {
        let mut views = self.core.views.borrow_mut();
        views.retain(|(turn, _)| turn.strong_count() > 0);
        views
    }

    /// Where a view that lives was taken.
    pub fn viewed_at(&self) -> Option<Site> {
        self.views().first().map(|&(_, site)| site)
    }

    pub fn check_device(&self, device: &Device) -> Result<()> {
        if self.device().rank() == device.rank() {
            return Ok(());
        }
        Err(error!(Invalid, "{} is on {:?}, and the operation on {device:?}", self.description().label, self.device()))
    }

    /// The bytes of these elements.
    pub fn locate(&self, elements: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let Range { start, end } = span(elements, self.length);
        if start > end || end > self.length {
            return Err(error!(
                Invalid,
                "{start}..{end} is not within the {} elements of {}",
                self.length,
                self.description().label
            ));
        }
        let size = self.description().element_size;
        Ok(start.saturating_mul(size)..end.saturating_mul(size))
    }

    /// An operation that writes to it. One that cannot be made spoils it.
    #[track_caller]
    pub(crate) fn act(&self, action: Result<BufferOperation>) -> Event {
        let action = action.unwrap_or_else(|cause| BufferOperation::Poison { to: vec![self.clone()], cause });
        action.enqueue(self.device(), &Event::all([]), SourceLine::caller())
    }

    #[track_caller]
    pub fn clear(&self, elements: impl RangeBounds<usize>) -> Event {
        self.act(self.locate(elements).map(|bytes| BufferOperation::Clear { to: self.clone(), bytes }))
    }

    #[track_caller]
    pub fn copy_from(&self, offset: usize, from: &Self, elements: impl RangeBounds<usize>) -> Event {
        self.act(from.check_device(self.device()).and_then(|()| from.locate(elements)).and_then(|bytes| {
            let target = self.locate(offset..offset.saturating_add(bytes.len() / self.description().element_size))?;
            if from.id() == self.id() && target.start.max(bytes.start) < target.end.min(bytes.end) {
                return Err(error!(Invalid, "a copy within {} overlaps itself", self.description().label));
            }
            Ok(BufferOperation::Copy { to: self.clone(), offset: target.start, from: from.clone(), bytes })
        }))
    }

    /// Takes its place in the order now.
    #[track_caller]
    pub fn read(&self, bytes: Result<Range<usize>>) -> Pin<Box<dyn Future<Output = Result<Bytes>>>> {
        match self.device().location().and_then(|location| Ok((location, bytes?))) {
            Ok((DeviceLocation::Here(local_device), bytes)) => Box::pin(action::read(
                &self.device().rank_state,
                &local_device,
                self.clone(),
                bytes,
                SourceLine::caller(),
            )),
            Ok((DeviceLocation::There(agent), bytes)) => {
                let reply = agent.send(Read { from: self.clone(), bytes });
                Box::pin(async { reply.await?.map(Bulk::into_bytes) })
            }
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }
}

/// The event of an operation that cannot be made. What it would have written is spoilt.
pub(crate) fn poison<'a>(
    device: &Device,
    written: impl IntoIterator<Item = &'a RawBuffer>,
    cause: Error,
    line: &SourceLine,
) -> Event {
    let mut written = Vec::from_iter(written.into_iter().cloned());
    if written.is_empty() {
        return Event::failed(&device.rank_state, cause, line);
    }
    written.sort_by_key(|extent| extent.device().rank());
    let events = written.chunk_by(|one, other| one.device().rank() == other.device().rank()).map(|to| {
        BufferOperation::Poison { to: to.into(), cause: cause.clone() }.enqueue(
            to[0].device(),
            &Event::all([]),
            line.clone(),
        )
    });
    Event::all(&Vec::from_iter(events))
}

fn type_of<T: 'static>() -> u64 {
    fingerprint(TypeId::of::<T>())
}

/// `whole` ends a range that has no end.
pub(crate) fn span(range: impl RangeBounds<usize>, whole: usize) -> Range<usize> {
    let start = match range.start_bound() {
        End::Included(&start) => start,
        End::Excluded(before) => before.saturating_add(1),
        End::Unbounded => 0,
    };
    match range.end_bound() {
        End::Included(last) => start..last.saturating_add(1),
        End::Excluded(&end) => start..end,
        End::Unbounded => start..whole,
    }
}

impl Serialize for RawBuffer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.core.backing {
            Backing::There(_, key) => (key, self.length).serialize(serializer),
            _ => {
                Err(serde::ser::Error::custom(format!("{} is not on another rank's device", self.description().label)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for RawBuffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (key, length) = Deserialize::deserialize(deserializer)?;
        let core = ClientBuffers::buffer(key).filter(|core| length <= core.description.capacity);
        core.map(|core| Self { core, length })
            .ok_or_else(|| serde::de::Error::custom("a `Buffer` can travel only to its own device"))
    }
}

/// Elements in a row on a [`Device`], from [`Device::alloc`]. Clones are cheap, and share them. The memory is freed
/// when the last clone and the last operation are gone.
///
/// Operations on ranges that do not overlap do not wait for each other. If one fails, so does every later one that
/// reads what it should have written, until that is written anew.
///
/// It has serde's traits only so that a [kernel](crate::remote_kernel!) can take it to its device.
pub struct Buffer<T> {
    id: BufferId,
    pub(crate) extent: Rc<RawBuffer>,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn new(extent: RawBuffer) -> Self {
        Self { id: extent.id(), extent: Rc::new(extent), element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.extent.length
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it lives.
    pub fn device(&self) -> &Device {
        self.extent.device()
    }

    /// Sets the elements from `offset` on.
    #[track_caller]
    pub fn write(&self, offset: usize, data: impl Into<Bulk<T>>) -> Event {
        let (data, to) = (data.into(), RawBuffer::clone(&self.extent));
        let target = to.locate(offset..offset.saturating_add(data.len()));
        self.extent.act(target.map(|target| BufferOperation::Write {
            to,
            offset: target.start,
            bytes: Bulk::from_bytes(data.into_bytes()),
        }))
    }

    /// Sets the elements from `offset` on to some of a buffer on the same device.
    #[track_caller]
    pub fn copy_from(&self, offset: usize, from: &Self, elements: impl RangeBounds<usize>) -> Event {
        self.extent.copy_from(offset, &from.extent, elements)
    }

    /// Sets all elements to zero.
    #[track_caller]
    pub fn clear(&self) -> Event {
        self.extent.clear(..)
    }

    /// Has all later operations on this buffer wait for an event, of any device.
    #[track_caller]
    pub fn wait_for(&self, event: &Event) -> Event {
        BufferOperation::Touch(RawBuffer::clone(&self.extent)).enqueue(self.device(), event, SourceLine::caller())
    }

    /// These elements, as they are after the operations before this call.
    #[track_caller]
    pub fn read(&self, elements: impl RangeBounds<usize>) -> Download<T> {
        Download { bytes: self.extent.read(self.extent.locate(elements)), element: PhantomData }
    }

    /// Its elements, for a loop of your own on the host. It is on this rank's device; from a GPU they are a copy.
    #[track_caller]
    pub fn view(&self) -> impl Future<Output = Result<View<T, 1>>> + use<T> {
        let shown = self.show(false, Some(Location::caller()));
        async { shown.await.map(View::new) }
    }

    /// The same, to change. A GPU's copy goes back when the view is dropped.
    #[track_caller]
    pub fn view_mut(&self) -> impl Future<Output = Result<ViewMut<T, 1>>> + use<T> {
        let shown = self.show(true, Some(Location::caller()));
        async { shown.await.map(ViewMut::new) }
    }

    /// Unless it is a `view`, later operations wait for it.
    pub(crate) fn show(&self, writes: bool, view: Option<Site>) -> impl Future<Output = Result<HostCells>> + use<T> {
        let (extent, shape) = (self.extent.clone(), [1, 1, self.len()]);
        async move {
            let (local_device, cells) = (extent.local_device()?, (Strided::packed(0, shape), shape));
            let shown =
                local_device.show(extent.usage(0..extent.bytes(), true, writes), view, cells, size_of::<T>()).await?;
            extent.views().extend(view.map(|site| (Arc::downgrade(&shown.turn), site)));
            Ok(shown)
        }
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, extent: self.extent.clone(), element: PhantomData }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.extent.description().label)
    }
}

impl<T> Serialize for Buffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.extent.serialize(serializer)
    }
}

impl<'de, T: Element> Deserialize<'de> for Buffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let extent = Some(RawBuffer::deserialize(deserializer)?).filter(RawBuffer::holds::<T>);
        extent.map(Self::new).ok_or_else(|| serde::de::Error::custom("the `Buffer` has another type"))
    }
}

impl<T> Operand<T, 1> for Buffer<T> {}
impl<T> ReductionTarget<T, 1> for Buffer<T> {}

impl<T> SealedOperand for Buffer<T> {
    #[inline(always)]
    fn buffer(&self) -> BufferId {
        self.id
    }

    fn owner(&self) -> Rc<dyn Any> {
        self.extent.clone()
    }
}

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
