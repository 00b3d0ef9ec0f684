//! Whether a rank takes a GPU, and what it says if it leaves one unused.

use std::sync::Arc;

use super::cuda::{Gpu, Unusable, count_gpus};
use crate::actors::device::api::warn_once_on_host;
use crate::base::{Result, error};
use crate::rank::{DeviceKind, GpuCount, RankHandle, RankState, TransportKind};

inventory::submit! { GpuCount(|| count_gpus().unwrap_or(0)) }

/// The inner error says why the rank uses its host.
pub(crate) fn choose(rank_state: &RankState) -> Result<Result<Arc<Gpu>, String>> {
    let (handle, job) = (&rank_state.handle, &rank_state.handle.job);
    Ok(match job.settings.device {
        Some(DeviceKind::Host) => Err("it was chosen".to_owned()),
        None if job.transport == TransportKind::Sim => Err("the simulator takes no GPU unless told to".to_owned()),
        None => gpu_of_its_own(handle).map_err(|Unusable { cause, is_present }| {
            if is_present {
                let host = &job.host.name;
                let warning = format!("a GPU of host {host} is not used: {cause}; RANKTOR_DEVICE=host silences this");
                warn_once_on_host(handle, warning);
            }
            cause
        }),
        Some(DeviceKind::Cuda) => Ok(Gpu::open(handle).map_err(|Unusable { cause, .. }| {
            error!(Device, "the device `cuda` was chosen (RANKTOR_DEVICE), but {cause}").on_rank(handle.rank.0)
        })?),
    })
}

/// Ranks that share a GPU take turns on it, and are then often slower than on their own cores.
fn gpu_of_its_own(handle: &Arc<RankHandle>) -> Result<Arc<Gpu>, Unusable> {
    let (gpus, ranks) = (count_gpus()?, handle.position_on_host().sharers);
    if gpus < ranks {
        return Err(Unusable::present(format!(
            "the host has more ranks ({ranks}) than GPUs ({gpus}); run one rank for each GPU, or set RANKTOR_DEVICE=cuda"
        )));
    }
    Gpu::open(handle)
}
