//! A handle on any rank's device.

use std::rc::Rc;

use actix::Message;
use derive_more::Debug;
use serde::{Deserialize, Serialize};

use super::client::{RemoteDevice, ServerMessage};
use crate::actors::device::backend::DeviceInfo;
use crate::actors::device::local::LocalDevice;
use crate::base::{Place, Result};
use crate::rank::{RankState, World};

/// The device of a rank: its GPU if it has one of its own, and otherwise its host's memory and processor.
///
/// Every call returns at once. An operation waits for the last one that wrote what it reads, for all earlier users of
/// what it writes, and for the events that it is told to wait for. Other operations may overlap. A failure reaches
/// every event that depends on it, and fails the job if none of those is awaited.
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
///     let a = device.alloc::<f32>(3);
///     let b = device.alloc::<f32>(3);
///     a.write(0, vec![1.0, 2.0, 3.0]);
///     device.launch(Square { from: a, to: b.clone() }).enqueue();
///     assert_eq!(*b.read(..).await?, [1.0, 4.0, 9.0]);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[debug("the device of rank {}", self.rank())]
pub struct Device {
    pub(crate) rank_state: Rc<RankState>,
    place: Place,
}

/// How to reach a device from this rank.
pub(crate) enum DeviceLocation {
    Here(LocalDevice),
    There(RemoteDevice),
}

impl Device {
    /// Returns this rank's device.
    pub fn local(world: &World) -> Self {
        Self::of(world.rank_state())
    }

    /// Returns the device of any rank of this world. That rank's program need not take part. If there is no such rank,
    /// every operation fails.
    pub fn on(world: &World, rank: usize) -> Self {
        Self { rank_state: world.rank_state().clone(), place: world.communicator().membership.members.place(rank) }
    }

    pub(crate) fn of(rank_state: &Rc<RankState>) -> Self {
        Self { rank_state: rank_state.clone(), place: rank_state.handle.rank.into() }
    }

    /// The rank that has this device, as numbered in the whole job.
    pub fn rank(&self) -> usize {
        self.place.rank().0
    }

    pub(crate) fn location(&self) -> Result<DeviceLocation> {
        if self.place.rank() == self.rank_state.handle.rank {
            return LocalDevice::of(&self.rank_state).map(DeviceLocation::Here);
        }
        Ok(DeviceLocation::There(RemoteDevice(self.place.checked(self.rank_state.handle.size)?)))
    }

    /// Describes the device.
    pub async fn info(&self) -> Result<DeviceInfo> {
        match self.location()? {
            DeviceLocation::Here(local_device) => Ok(DeviceInfo::clone(&local_device.info)),
            DeviceLocation::There(server) => server.request(Describe).await?,
        }
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<DeviceInfo>")]
pub(crate) struct Describe;

impl ServerMessage for Describe {
    const METHOD: u16 = 2;
}
