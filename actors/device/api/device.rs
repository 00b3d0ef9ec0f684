//! A handle on any rank's device.

use std::fmt;
use std::panic::Location;
use std::rc::Rc;

use super::buffer::{Buffer, RawBuffer};
use super::event::Event;
use super::foreign::Foreign;
use super::launch::Launch;
use super::server::{Describe, DeviceCommand, DeviceServer, RemoteId};
use crate::actors::device::backend::HostMemory;
use crate::actors::device::local::{DeviceInfo, LocalDevice};
use crate::actors::device::store::Element;
use crate::actors::kernel::Kernel;
use crate::base::{Place, Result, SourceLine, error, line_of};
use crate::bridge::{ActorId, Address};
use crate::rank::{RankState, World};
use crate::remote::{Bulk, RemoteAddr};

/// The device of a rank: its GPU if it has one that can be used, and otherwise its host's memory and processor.
///
/// Every call returns at once. An operation waits for the last one that wrote what it reads, for all earlier users of
/// what it writes, and for the events that it is told to. Others overlap. A failure reaches every event that depends
/// on it, and fails the job if none of those is awaited.
///
/// ```
/// use ranktor::prelude::*;
///
/// struct Square {
///     from: Buffer<f32>,
///     to: Buffer<f32>,
/// }
///
/// impl Kernel<1> for Square {
///     #[inline(always)]
///     fn apply(&self, c: &mut impl Cell<1>) {
///         c.set(&self.to, c.get(&self.from, [0]) * c.get(&self.from, [0]));
///     }
/// }
///
/// ranktor::run(async |world| {
///     let device = Device::local(&world);
///     let (a, b) = (device.alloc::<f32>(3), device.alloc::<f32>(3));
///     a.write(0, vec![1.0, 2.0, 3.0]);
///     device.launch(Square { from: a, to: b.clone() }).enqueue();
///     assert_eq!(*b.read(..).await?, [1.0, 4.0, 9.0]);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    pub(crate) rank_state: Rc<RankState>,
    place: Place,
}

/// The way to a device.
pub(crate) enum DeviceLocation {
    Here(LocalDevice),
    There(RemoteAddr<DeviceServer>),
}

impl Device {
    /// This rank's.
    pub fn local(world: &World) -> Self {
        Self::of(world.rank_state())
    }

    /// That of any rank of this world, which need do nothing for it. If there is no such rank, every operation fails.
    pub fn on(world: &World, rank: usize) -> Self {
        Self { rank_state: world.rank_state().clone(), place: world.communicator().membership.members.place(rank) }
    }

    pub(crate) fn of(rank_state: &Rc<RankState>) -> Self {
        Self { rank_state: rank_state.clone(), place: rank_state.handle.rank.into() }
    }

    /// The rank of the job that has it.
    pub fn rank(&self) -> usize {
        self.place.rank().0
    }

    pub(crate) fn location(&self) -> Result<DeviceLocation> {
        if self.place.rank() == self.rank_state.handle.rank {
            return LocalDevice::of(&self.rank_state).map(DeviceLocation::Here);
        }
        let rank = self.place.checked(self.rank_state.handle.size)?;
        Ok(DeviceLocation::There(RemoteAddr::new(Address::new(rank, ActorId::DEVICE))))
    }

    /// Sends an order whose outcome is an event there.
    pub(crate) fn order(
        &self,
        agent: RemoteAddr<DeviceServer>,
        order: impl FnOnce(RemoteId) -> DeviceCommand,
    ) -> Event {
        let key = RemoteId::new(&self.rank_state);
        order(key).send(agent);
        Event::on_agent(agent, key)
    }

    /// What it is.
    pub async fn info(&self) -> Result<DeviceInfo> {
        match self.location()? {
            DeviceLocation::Here(local_device) => Ok(DeviceInfo::clone(&local_device.info)),
            DeviceLocation::There(agent) => agent.send(Describe).await?,
        }
    }

    /// A buffer of zeros. Its first operation takes the memory, and fails if there is none.
    #[track_caller]
    pub fn alloc<T: Element>(&self, length: usize) -> Buffer<T> {
        Buffer::new(RawBuffer::new::<T>(self, length, &format_args!("from {}", line_of(Location::caller()))))
    }

    /// A kernel to run over buffers of this device. For another rank's, list it in
    /// [`remote_kernel!`](crate::remote_kernel!).
    #[track_caller]
    pub fn launch<K: Kernel<1> + 'static>(&self, kernel: K) -> Launch<K> {
        Launch::new(self.clone(), kernel, SourceLine::caller())
    }

    /// An operation in CUDA C, or of another library, on this rank's own device.
    #[track_caller]
    pub fn foreign(&self) -> Foreign {
        Foreign::new(self.clone(), SourceLine::caller())
    }

    /// Data that this rank's GPU can take at full speed, since it lies in pinned memory. `fill` is given zeros.
    ///
    /// Any other data is first copied there in pieces. What [`Buffer::read`] gives is pinned too.
    pub async fn pinned<T: Element>(&self, length: usize, fill: impl FnOnce(&mut [T])) -> Result<Bulk<T>> {
        let no_memory = |cause: &dyn fmt::Display| error!(Memory, "no memory for {length} elements: {cause}");
        let bytes = length.checked_mul(size_of::<T>()).ok_or_else(|| no_memory(&"their size overflows"))?;
        let mut memory =
            match LocalDevice::of(&self.rank_state)?.gpu.filter(|_| self.place.rank() == self.rank_state.handle.rank) {
                Some(gpu) => gpu.pinned(bytes).await?.on_host(),
                None => HostMemory::new(bytes).map_err(|cause| no_memory(&cause))?,
            };
        memory.clear(0..bytes);
        fill(bytemuck::cast_slice_mut(memory.as_mut_slice()));
        Ok(Bulk::from_bytes(memory.freeze()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the device of rank {}", self.rank())
    }
}
