//! A buffer with its element type erased, on this rank or on another.

use std::any::{TypeId, type_name};
use std::cell::{RefCell, RefMut};
use std::fmt;
use std::ops::{Bound as End, Range, RangeBounds};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use derive_more::Display;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::client::{BufferInfo, Control, RemoteHandle, RemoteId};
use super::device::{Device, DeviceLocation};
use crate::actors::device::local::LocalDevice;
use crate::actors::device::schedule::Access;
use crate::actors::device::store::{Store, Use};
use crate::actors::kernel::{BufferId, Element};
use crate::base::{ALIGNMENT, Error, Result, Site, ensure, error, fingerprint};
use crate::rank::RankState;

enum Backing {
    Here(Arc<Store>),
    There(RemoteHandle),
    /// The device cannot be used, so every operation fails before it needs the backing.
    Nowhere,
}

pub(crate) struct BufferState {
    id: BufferId,
    device: Device,
    description: BufferInfo,
    backing: Backing,
    /// The guards of views that may still be alive, each with the line that took the view.
    views: RefCell<Vec<(Weak<dyn Send + Sync>, Site)>>,
    /// The offset from which the bytes hold no values yet, and the error for reading them.
    unset: RefCell<Option<(usize, Error)>>,
}

impl BufferState {
    pub fn new(device: &Device, description: BufferInfo) -> Rc<Self> {
        let backing = match device.location() {
            Ok(DeviceLocation::Here(local_device)) => {
                let bytes = description.capacity.saturating_mul(description.element_size);
                Backing::Here(local_device.store(description.label.clone(), bytes, None))
            }
            Ok(DeviceLocation::There(server)) => {
                Backing::There(server.create(&device.rank_state, |id| Control::Allocate(id, description.clone())))
            }
            Err(_) => Backing::Nowhere,
        };
        let id = if let Backing::Here(store) = &backing { store.id } else { BufferId::new() };
        let device = device.clone();
        Rc::new(Self { id, device, description, backing, views: RefCell::default(), unset: RefCell::default() })
    }
}

/// A buffer with its element type erased. It covers the first `length` elements of its memory.
#[derive(Clone, Display)]
#[display("{}", state.description.label)]
pub(crate) struct RawBuffer {
    state: Rc<BufferState>,
    pub length: usize,
}

impl RawBuffer {
    pub fn new<T: Element>(device: &Device, length: usize, origin: &dyn fmt::Display) -> Self {
        const {
            let fits = size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT;
            assert!(fits, "an element takes 1 byte or more, aligned to 64 at most");
        };
        let label = format!("the buffer of {length} `{}` {origin}", type_name::<T>());
        let element = type_of::<T>();
        let description = BufferInfo { label, capacity: length, element_size: size_of::<T>(), element };
        Self { state: BufferState::new(device, description), length }
    }

    pub fn id(&self) -> BufferId {
        self.state.id
    }

    pub fn device(&self) -> &Device {
        &self.state.device
    }

    pub fn description(&self) -> &BufferInfo {
        &self.state.description
    }

    pub fn holds<T: Element>(&self) -> bool {
        self.description().element == type_of::<T>()
    }

    /// Returns a handle on the same memory with another length, which has to be within the capacity.
    pub fn with_length(&self, length: usize) -> Self {
        Self { state: self.state.clone(), length }
    }

    pub fn bytes(&self) -> usize {
        self.length.saturating_mul(self.description().element_size)
    }

    /// Describes a use of these bytes. The buffer has to be on this rank.
    pub fn usage(&self, bytes: Range<usize>, reads: bool, writes: bool) -> Use {
        let Backing::Here(store) = &self.state.backing else { unreachable!("the buffer's device was checked") };
        let unset = &mut *self.state.unset.borrow_mut();
        let mut refusal = None;
        if unset.as_ref().is_some_and(|&(first, _)| bytes.end > first) {
            refusal = if writes { unset.take().and(None) } else { unset.clone().map(|(_, cause)| cause) };
        }
        Use { store: store.clone(), access: Access::to_bytes(bytes, reads, writes), doubled: false, refusal }
    }

    /// Makes reads of the elements from this index on fail with the error, until an operation writes to any of them.
    pub fn refuse_reading(&self, from: Option<(usize, Error)>) {
        self.state.unset.replace(from.map(|(first, cause)| (first * self.description().element_size, cause)));
    }

    pub fn views(&self) -> RefMut<'_, Vec<(Weak<dyn Send + Sync>, Site)>> {
        let mut views = self.state.views.borrow_mut();
        views.retain(|(guard, _)| guard.strong_count() > 0);
        views
    }

    /// Fails unless the buffer is on this rank's device.
    pub fn local_device(&self) -> Result<LocalDevice> {
        match self.device().location()? {
            DeviceLocation::Here(local_device) => Ok(local_device),
            DeviceLocation::There(_) => {
                let own = Device::of(&self.device().rank_state);
                Err(error!(Invalid, "{self} is on {:?}, and only one on {own:?} can be used here", self.device()))
            }
        }
    }

    /// Returns the line that took a view that is still alive, if there is one.
    pub fn viewed_at(&self) -> Option<Site> {
        self.views().first().map(|&(_, site)| site)
    }

    pub fn check_device(&self, device: &Device) -> Result<()> {
        let own = self.device();
        ensure!(own.rank() == device.rank(), Invalid, "{self} is on {own:?}, and the operation on {device:?}");
        Ok(())
    }

    /// Checks a range of elements, and returns its bytes.
    pub fn locate(&self, elements: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let Range { start, end } = span(elements, self.length);
        let is_within = start <= end && end <= self.length;
        ensure!(is_within, Invalid, "{start}..{end} is not within the {} elements of {self}", self.length);
        let size = self.description().element_size;
        Ok(start.saturating_mul(size)..end.saturating_mul(size))
    }
}

fn type_of<T: 'static>() -> u64 {
    fingerprint(TypeId::of::<T>())
}

/// Resolves the bounds of a range. An open range ends at `whole`.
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
        match &self.state.backing {
            Backing::There(remote) => (remote.id, self.length).serialize(serializer),
            _ => Err(serde::ser::Error::custom(format!("{self} is not on another rank's device"))),
        }
    }
}

impl<'de> Deserialize<'de> for RawBuffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (id, length) = Deserialize::deserialize(deserializer)?;
        let buffers = RankState::current().map(|rank_state| rank_state.service(ClientBuffers::default));
        match buffers.and_then(|buffers| buffers.borrow().get(&id).cloned()) {
            Some(state) if length <= state.description.capacity => Ok(Self { state, length }),
            _ => Err(serde::de::Error::custom("a `Buffer` can travel only to its own device")),
        }
    }
}

/// The clients' buffers. They are kept outside the server actor, since deserialising has to find them.
pub(crate) type ClientBuffers = Rc<RefCell<FxHashMap<RemoteId, Rc<BufferState>>>>;
