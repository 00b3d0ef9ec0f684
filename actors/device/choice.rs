//! Whether a rank takes a GPU, and what it says if it leaves one unused.

use std::sync::Arc;

use super::api::warn_once_on_host;
use super::cuda::{self, Gpu, Unusable};
use crate::error::{Result, error};
use crate::runtime::{GpuCount, Home, Node};
use crate::{DeviceKind, TransportKind};

inventory::submit! { GpuCount(|| cuda::count().unwrap_or(0)) }

/// The inner error says why the rank uses its host.
pub(super) fn choose(node: &Node) -> Result<Result<Arc<Gpu>, String>> {
    let (home, job) = (&node.home, &node.home.job);
    Ok(match job.settings.device {
        Some(DeviceKind::Host) => Err("it was chosen".to_owned()),
        None if job.transport == TransportKind::Sim => Err("the simulator takes no GPU unless told to".to_owned()),
        None => gpu_of_its_own(home).map_err(|Unusable { cause, is_present }| {
            if is_present {
                let host = &job.host.name;
                let warning = format!("a GPU of host {host} is not used: {cause}; RANKTOR_DEVICE=host silences this");
                warn_once_on_host(home, warning);
            }
            cause
        }),
        Some(DeviceKind::Cuda) => Ok(Gpu::open(home).map_err(|Unusable { cause, .. }| {
            error!(Device, "the device `cuda` was chosen (RANKTOR_DEVICE), but {cause}").on_rank(home.rank.0)
        })?),
    })
}

/// Ranks that share a GPU take turns on it, and are then often slower than on their own cores.
fn gpu_of_its_own(home: &Arc<Home>) -> Result<Arc<Gpu>, Unusable> {
    let (gpus, ranks) = (cuda::count()?, home.place_on_host().sharers);
    if gpus < ranks {
        return Err(Unusable::present(format!(
            "the host has more ranks ({ranks}) than GPUs ({gpus}); run one rank for each GPU, or set RANKTOR_DEVICE=cuda"
        )));
    }
    Gpu::open(home)
}
