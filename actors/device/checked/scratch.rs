//! Memory for ranktor's own use: staging buffers, tables and copies on the host.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;

use crate::actors::device::backend::{Backend, Memory};
use crate::base::Result;
use crate::rank::RankState;
use crate::transport::{DeviceCopier, Region};

pub(crate) struct Scratch {
    memory: Memory,
    /// A copy on the host, for device memory that the transport cannot reach.
    mirror: Option<Memory>,
    copier: Option<Arc<dyn DeviceCopier>>,
    /// Each region that a transport has holds a clone.
    loans: Arc<()>,
}

impl Scratch {
    fn new(memory: Memory) -> Arc<Self> {
        Arc::new(Self { memory, mirror: None, copier: None, loans: Arc::default() })
    }

    /// Allocates memory of the host that no back end uses.
    pub fn on_host(bytes: usize) -> std::io::Result<Arc<Self>> {
        Memory::on_host(bytes).map(Self::new)
    }

    /// See [`Backend::host_scratch`].
    pub async fn shared_with_host(backend: &dyn Backend, bytes: usize) -> Result<Arc<Self>> {
        backend.host_scratch(bytes).await.map(Self::new)
    }

    pub async fn constants(backend: &dyn Backend, bytes: &[u8]) -> Result<Arc<Self>> {
        backend.constants(bytes).await.map(Self::new)
    }

    /// Allocates a staging buffer on the device. Unless transfers are direct, messages go through a mirror on the host.
    pub async fn staging(backend: &Arc<dyn Backend>, bytes: usize, is_direct: bool) -> Result<Arc<Self>> {
        let memory = backend.scratch(bytes).await?;
        let (mirror, copier) = match (memory.is_on_host(), is_direct) {
            (true, _) => (None, None),
            (false, true) => (None, backend.clone().copier()),
            (false, false) => (Some(backend.host_scratch(bytes).await?), None),
        };
        Ok(Arc::new(Self { memory, mirror, copier, loans: Arc::default() }))
    }

    pub fn len(&self) -> usize {
        self.memory.len()
    }

    pub fn address(&self) -> usize {
        self.memory.address()
    }

    /// Returns the memory and its mirror, for work in a stream.
    pub(super) fn for_stream(&self) -> (&Memory, Option<&Memory>) {
        assert!(Arc::strong_count(&self.loans) == 1, "scratch memory is used during a transfer");
        (&self.memory, self.mirror.as_ref())
    }

    /// Panics if the memory is in use. Streams and regions hold a clone of its owner for as long as they use it.
    fn idle(memory: &Memory) -> &Memory {
        assert!(Arc::strong_count(memory.owner()) == 1, "scratch memory is still in use");
        std::sync::atomic::fence(Ordering::Acquire);
        memory
    }

    pub fn as_mut_slice(self: &mut Arc<Self>) -> &mut [u8] {
        let memory = Self::idle(&Arc::get_mut(self).expect("scratch memory is still in use").memory);
        // SAFETY: nothing else has this value or its memory.
        unsafe { memory.slice_mut(0..memory.len()) }
    }

    pub fn freeze(mut self: Arc<Self>) -> Bytes {
        self.as_mut_slice();
        Bytes::from_owner(FrozenScratch(self))
    }

    /// Lends ranges to transfers. The ranges have to ascend without overlap, and all work on the memory has to be over.
    pub fn lend(&self, rank_state: &RankState) -> impl FnMut(Range<usize>) -> Region {
        assert!(rank_state.handle.is_current());
        let memory = Self::idle(self.mirror.as_ref().unwrap_or(&self.memory));
        let loans = self.loans.clone();
        let mut end = 0;
        move |bytes| {
            assert!(std::mem::replace(&mut end, bytes.end) <= bytes.start, "messages overlap");
            let start = memory.at(bytes.clone());
            // SAFETY: no other region has these bytes, and no stream is given the memory while `loans` is shared.
            let region = unsafe { Region::new(start..start + bytes.len(), memory.owner().clone(), loans.clone()) };
            self.copier.iter().fold(region, |region, copier| region.on_gpu(copier.clone()))
        }
    }
}

struct FrozenScratch(Arc<Scratch>);

impl AsRef<[u8]> for FrozenScratch {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `freeze` has checked that nothing else has the memory, and this type never writes it.
        unsafe { self.0.memory.slice(0..self.0.len()) }
    }
}
