//! A buffer with its element type erased, on this rank or on another.

use std::any::{TypeId, type_name};
use std::cell::{RefCell, RefMut};
use std::fmt;
use std::ops::{Bound as End, Range, RangeBounds};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use actix::Message;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::client::{Control, RemoteDevice, RemoteId, ServerMessage};
use super::device::{Device, DeviceLocation};
use crate::actors::device::local::LocalDevice;
use crate::actors::device::schedule::Access;
use crate::actors::device::store::{Store, Use};
use crate::actors::kernel::{BufferId, Element};
use crate::base::{ALIGNMENT, Error, Result, Site, error, fingerprint};
use crate::rank::RankState;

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
    There(RemoteDevice, RemoteId),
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
                Backing::Here(local_device.store(description.label.clone(), bytes, None))
            }
            Ok(DeviceLocation::There(server)) => {
                let key = RemoteId::new(&device.rank_state);
                server.send(Allocate(key, description.clone()));
                Backing::There(server, key)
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
        if let Backing::There(server, key) = self.backing {
            server.send(Control::Forget(key));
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
        let label = format!("the buffer of {length} `{}` {origin}", type_name::<T>());
        let element = type_of::<T>();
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
        let unset = &mut *self.core.unset.borrow_mut();
        let mut refusal = None;
        if unset.as_ref().is_some_and(|&(first, _)| bytes.end > first) {
            refusal = if writes { unset.take().and(None) } else { unset.clone().map(|(_, cause)| cause) };
        }
        Use { store: store.clone(), access: Access::to_bytes(bytes, reads, writes), doubled: false, refusal }
    }

    /// Until an operation writes to the elements from this one on, one that only reads them fails with the error.
    pub fn refuse_reading(&self, from: Option<(usize, Error)>) {
        self.core.unset.replace(from.map(|(first, cause)| (first * self.description().element_size, cause)));
    }

    pub fn views(&self) -> RefMut<'_, Vec<(Weak<dyn Send + Sync>, Site)>> {
        let mut views = self.core.views.borrow_mut();
        views.retain(|(turn, _)| turn.strong_count() > 0);
        views
    }

    /// An error unless it is on this rank's device.
    pub fn local_device(&self) -> Result<LocalDevice> {
        match self.device().location()? {
            DeviceLocation::Here(local_device) => Ok(local_device),
            DeviceLocation::There(_) => {
                let label = &self.description().label;
                let own = Device::of(&self.device().rank_state);
                Err(error!(Invalid, "{label} is on {:?}, and only one on {own:?} can be used here", self.device()))
            }
        }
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

/// The clients' buffers. They are not in the agent, since deserialising has to find them.
#[derive(Clone, Default)]
pub(crate) struct ClientBuffers(pub Rc<RefCell<FxHashMap<RemoteId, Rc<BufferState>>>>);

impl ClientBuffers {
    pub fn buffer(key: RemoteId) -> Option<Rc<BufferState>> {
        RankState::current()?.service(Self::default).0.borrow().get(&key).cloned()
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct Allocate(pub RemoteId, pub BufferInfo);

impl ServerMessage for Allocate {
    const METHOD: u16 = 3;
}
