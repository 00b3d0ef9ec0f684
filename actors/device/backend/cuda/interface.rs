//! What the back end needs of a driver. Addresses and handles are plain numbers.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

use crate::actors::device::backend::arguments::Shape;
use crate::base::Result;

/// Why there is no GPU to use.
#[derive(Clone)]
pub(crate) struct Unusable {
    pub cause: String,
    /// The host has a GPU, so the user should be told why it is not used.
    pub is_present: bool,
}

impl Unusable {
    pub fn present(cause: String) -> Self {
        Self { cause, is_present: true }
    }

    /// The driver reports no GPU, or is missing. A GPU still counts as present if the operating system has one and the
    /// user has not hidden it.
    pub(crate) fn absent(cause: &str) -> Self {
        let is_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
        Self { cause: cause.into(), is_present: !is_hidden && std::path::Path::new("/dev/nvidiactl").exists() }
    }
}

/// A guard that keeps a GPU current on its thread. Dropping it restores the context that was current before.
#[must_use]
pub(super) struct Binding(pub Option<Box<dyn FnOnce() + Send>>);

impl Drop for Binding {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|restore| restore());
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DriverHandle(pub usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryKind {
    Gpu,
    /// The host's memory, which a GPU can copy to and from by itself.
    Pinned,
}

/// One GPU, as all ranks of this process share it. Any thread may call it.
pub(super) trait Driver: Send + Sync {
    fn description(&self) -> &str;
    fn memory(&self) -> u64;

    /// Makes this GPU current on this thread, also for other libraries.
    fn bind(&self) -> Result<Binding>;

    fn allocate(&self, location: MemoryKind, bytes: usize) -> Result<usize>;

    /// Frees memory, and may wait for the GPU to do so.
    ///
    /// # Safety
    ///
    /// The memory is from `allocate`, and is not used again.
    unsafe fn free(&self, location: MemoryKind, address: usize);

    fn open_stream(&self, is_urgent: bool) -> Result<DriverHandle>;

    /// Waits for the stream's work, and destroys the stream.
    ///
    /// # Safety
    ///
    /// For this method and all below, handles are live and of the right kind.
    unsafe fn close_stream(&self, stream: DriverHandle);

    /// Records an event that passes when the work now in the stream has ended.
    unsafe fn record(&self, stream: DriverHandle) -> Result<DriverHandle>;
    unsafe fn has_passed(&self, event: DriverHandle) -> Result<bool>;
    unsafe fn wait(&self, stream: DriverHandle, event: DriverHandle) -> Result<()>;
    unsafe fn recycle(&self, event: DriverHandle);

    /// Compiles and loads a kernel, once in the process. The call blocks the thread.
    fn load(&self, source: &str, name: &str) -> Result<DriverHandle>;

    /// # Safety
    ///
    /// For this method and the next two, the memory is also on a GPU or pinned, and stays valid until the work has
    /// ended.
    unsafe fn copy(&self, stream: DriverHandle, from: usize, to: usize, bytes: usize) -> Result<()>;
    unsafe fn clear(&self, stream: DriverHandle, address: usize, bytes: usize) -> Result<()>;
    unsafe fn launch(
        &self,
        stream: DriverHandle,
        kernel: DriverHandle,
        shape: Shape,
        arguments: &[*const u64],
    ) -> Result<()>;
}
