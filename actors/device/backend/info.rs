//! What users can learn about a device.

use serde::{Deserialize, Serialize};

use crate::rank::DeviceKind;

/// What a device is, from [`Device::info`](crate::Device::info).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its back end.
    pub kind: DeviceKind,
    /// For a GPU its number, its model and the versions of CUDA. For the host, why no GPU is used.
    pub description: String,
    /// How many bytes its rank may hold there.
    pub memory: u64,
    /// Whether halos go straight from this GPU to the transport.
    pub is_direct: bool,
}
