//! Chooses a rank's back end, and warns if that leaves a GPU unused.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cuda::{Gpu, Unusable, count_gpus};
use super::host::HostBackend;
use super::interface::Backend;
use crate::base::{Result, error};
use crate::rank::{DeviceKind, GpuCount, Job, RankHandle, RankState, TransportKind};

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

inventory::submit! { GpuCount(|| count_gpus().unwrap_or(0)) }

/// `warn` is called if the host has a GPU that the rank leaves unused.
pub(crate) fn choose_backend(
    rank_state: &RankState,
    warn: impl FnOnce(String),
) -> Result<(Arc<dyn Backend>, DeviceInfo)> {
    let handle = &rank_state.handle;
    let Job { settings, host, transport, .. } = &*handle.job;
    let on_host = |cause: String| {
        let memory = handle.job.host_memory_limit();
        let info = DeviceInfo { kind: DeviceKind::Host, description: cause, memory, is_direct: false };
        (Arc::new(HostBackend::new(handle.clone())) as _, info)
    };
    // The limit is the GPU's whole memory, since a rank cannot know who shares it: a launcher may show each rank a
    // different GPU under the same number.
    let on_gpu = |gpu: Arc<Gpu>| {
        let memory = settings.memory_limit.unwrap_or(gpu.driver.memory);
        let is_direct = settings.gpu_direct != Some(false)
            && rank_state.bridge().port().links.transport().takes_gpu_memory(settings.gpu_direct.is_some());
        let info =
            DeviceInfo { kind: DeviceKind::Cuda, description: gpu.driver.description.clone(), memory, is_direct };
        rank_state.progress.poller.get_or_init(|| gpu.clone());
        (gpu as _, info)
    };
    Ok(match settings.device {
        Some(DeviceKind::Host) => on_host("it was chosen".into()),
        Some(DeviceKind::Cuda) => on_gpu(Gpu::open(handle).map_err(|Unusable { cause, .. }| {
            error!(Device, "the device `cuda` was chosen (RANKTOR_DEVICE), but {cause}").on_rank(handle.rank.0)
        })?),
        None if *transport == TransportKind::Sim => on_host("the simulator takes no GPU unless told to".into()),
        None => gpu_of_its_own(handle).map(on_gpu).unwrap_or_else(|Unusable { cause, is_present }| {
            if is_present {
                warn(format!("a GPU of host {} is not used: {cause}; RANKTOR_DEVICE=host silences this", host.name));
            }
            on_host(cause)
        }),
    })
}

/// Ranks that share a GPU get time slices of it, and are then often slower than on their own cores.
fn gpu_of_its_own(handle: &Arc<RankHandle>) -> Result<Arc<Gpu>, Unusable> {
    let gpus = count_gpus()?;
    let ranks = handle.position_on_host().sharers;
    if gpus < ranks {
        return Err(Unusable::present(format!(
            "the host has more ranks ({ranks}) than GPUs ({gpus}); run one rank for each GPU, or set RANKTOR_DEVICE=cuda"
        )));
    }
    Gpu::open(handle)
}
