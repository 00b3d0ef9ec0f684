//! How the launch learns the number of GPUs, although it knows nothing of devices.

/// Gives the number of GPUs that this process can use. The device registers it, since the core knows nothing of GPUs.
pub(crate) struct GpuCount(pub fn() -> usize);

inventory::collect!(GpuCount);
