//! What the back end needs of a driver. Addresses and handles are plain numbers.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

use crate::error::Result;

/// Why there is no GPU to use.
#[derive(Clone)]
pub(crate) struct Unusable {
    pub cause: String,
    /// The user probably expects one.
    pub has_driver: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Handle(pub usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Gpu,
    /// The host's memory, which a GPU can copy to and from by itself.
    Pinned,
}

/// The blocks of a launch, and the threads of each.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

impl Shape {
    /// The number of threads in all.
    pub fn count(self) -> usize {
        self.blocks.into_iter().chain(self.threads).map(|count| count as usize).product()
    }
}

/// The values of a kernel's parameters.
#[derive(Default)]
pub(crate) struct Arguments {
    words: Vec<u64>,
    starts: Vec<usize>,
}

impl Arguments {
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
    }

    /// An address, a count or a plain number.
    pub fn push(&mut self, word: u64) {
        self.starts.push(self.words.len());
        self.words.push(word);
    }

    pub(super) fn pointers(&self) -> Vec<*const u64> {
        self.starts.iter().map(|&start| self.words[start..].as_ptr()).collect()
    }
}

/// One GPU, as all ranks of this process share it. Any thread may call it.
pub(super) trait Driver: Send + Sync {
    fn description(&self) -> &str;
    fn memory(&self) -> u64;

    /// Makes it the GPU of this thread, for other libraries.
    fn bind(&self) -> Result<()>;

    fn allocate(&self, location: Location, bytes: usize) -> Result<usize>;

    /// It may wait for the GPU.
    ///
    /// # Safety
    ///
    /// The memory is from `allocate`, and is not used again.
    unsafe fn free(&self, location: Location, address: usize);

    fn open_stream(&self, is_urgent: bool) -> Result<Handle>;

    /// Waits for its work.
    ///
    /// # Safety
    ///
    /// For this and all below, handles are live ones of the right kind.
    unsafe fn close_stream(&self, stream: Handle);

    /// An event that passes when the work now in the stream has ended.
    unsafe fn record(&self, stream: Handle) -> Result<Handle>;
    unsafe fn has_passed(&self, event: Handle) -> Result<bool>;
    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<()>;
    unsafe fn recycle(&self, event: Handle);

    /// Compiles and loads a kernel, once in the process. It blocks meanwhile.
    fn load(&self, source: &str, name: &str) -> Result<Handle>;

    /// # Safety
    ///
    /// For this and the next two, the memory is also on a GPU or pinned, and stays valid until the work has ended.
    unsafe fn copy(&self, stream: Handle, from: usize, to: usize, bytes: usize) -> Result<()>;
    unsafe fn clear(&self, stream: Handle, address: usize, bytes: usize) -> Result<()>;
    unsafe fn launch(&self, stream: Handle, kernel: Handle, shape: Shape, arguments: &[*const u64]) -> Result<()>;
}

/// The GPU of the rank with this number on its host.
pub(super) fn open(place: usize) -> Result<&'static dyn Driver, Unusable> {
    #[cfg(feature = "cuda")]
    return super::driver::open(place);
    #[cfg(not(feature = "cuda"))]
    {
        let _any = place;
        Err(Unusable { cause: "this program was built without ranktor's `cuda` feature".into(), has_driver: false })
    }
}
