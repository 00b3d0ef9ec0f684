//! What users can learn about a device.

use serde::{Deserialize, Serialize};

use crate::rank::DeviceKind;

/// The description of a device, from [`Device::info`](crate::Device::info).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's back end.
    pub kind: DeviceKind,
    /// For a GPU, its number, its model and the versions of CUDA. For the host, the reason why no GPU is used.
    pub description: String,
    /// How many bytes the rank may hold on the device.
    pub memory: u64,
    /// Whether halos go straight from this GPU to the transport.
    pub is_direct: bool,
}
