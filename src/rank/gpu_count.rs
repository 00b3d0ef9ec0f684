//! How the launch learns the number of GPUs, although it knows nothing of devices.

/// Returns the number of GPUs that this process can use. The device layer registers this function, since the core
/// cannot depend on that layer.
pub(crate) struct GpuCount(pub fn() -> usize);

inventory::collect!(GpuCount);
