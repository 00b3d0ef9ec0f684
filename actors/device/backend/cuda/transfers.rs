//! Bytes on their way to and from a GPU.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::gpu::Gpu;
use super::pool::{Block, is_pinned};
use super::stream::{Lane, passed};
use crate::actors::device::lease::Lease;
use crate::base::Result;
use crate::rank::RankState;
use crate::transport::{DeviceCopier, Pointer, Region};

/// Memory that is not pinned goes in pieces of this size, so many of them at once. The driver would block on it.
const PIECE: usize = 2 << 20;
const PIECES: usize = 4;

impl Gpu {
    /// Returns when the last of it is enqueued.
    pub async fn upload(
        &self,
        rank_state: &RankState,
        lease: &Lease,
        bytes: &Bytes,
        to: &Arc<Block>,
        offset: usize,
    ) -> Result<()> {
        if is_pinned(bytes) {
            let _room = self.room(Lane::Upload).await?;
            return self.run(lease, Lane::Upload, &[], |stream| stream.upload(bytes, to, offset)).map(drop);
        }
        let mut under_way = VecDeque::new();
        for (piece, offset) in bytes.chunks(PIECE).zip((offset..).step_by(PIECE)) {
            if under_way.len() == PIECES {
                passed(Vec::from_iter(under_way.pop_front())).await?;
            }
            let (_room, staged) = (self.room(Lane::Upload).await?, self.pinned(piece.len()).await?);
            staged.on_host().write(0, piece);
            under_way.push_back(
                self.run(lease, Lane::Upload, &[], |stream| stream.copy(&staged, 0..piece.len(), to, offset))?,
            );
            if piece.len() == PIECE {
                rank_state.yield_now().await;
            }
        }
        Ok(())
    }

    /// The pinned block holds the bytes once the lease's fences are passed.
    pub async fn download(&self, lease: &Lease, from: &Arc<Block>, bytes: Range<usize>) -> Result<Arc<Block>> {
        lease.settled().await?;
        let (_room, copy) = (self.room(Lane::Download).await?, self.pinned(bytes.len()).await?);
        self.run(lease, Lane::Download, &[], |stream| stream.copy(from, bytes, &copy, 0)).map(|_| copy)
    }

    /// These bytes of the GPU's, for a transport that takes such.
    pub fn region(self: &Arc<Self>, block: &Arc<Block>, bytes: Range<usize>, lease: Arc<Lease>) -> Region {
        let start = block.at(bytes.clone());
        // SAFETY: the lease keeps others from the bytes.
        unsafe { Region::new(start..start + bytes.len(), block.clone(), lease) }.on_gpu(self.clone())
    }
}

impl Gpu {
    /// The host's end is not pinned, so it passes through a block that is.
    ///
    /// # Safety
    ///
    /// That of [`DeviceCopier::start`].
    unsafe fn start_copy(&self, from: Pointer, to: Pointer, length: usize) -> Result<Box<dyn Fn() -> bool + Send>> {
        let staged = (from.is_on_host || to.is_on_host).then(|| self.pinned_now(length)).transpose()?;
        let [source, target] = [from, to]
            .map(|end| staged.as_ref().filter(|_| end.is_on_host).map_or(end.address, |block| block.address()));
        let on_host = move |from: usize, to: usize| {
            let (from, to) = (std::ptr::with_exposed_provenance::<u8>(from), std::ptr::with_exposed_provenance_mut(to));
            // SAFETY: one is the caller's stretch on the host, and the other the block, which the GPU is not using.
            unsafe { std::ptr::copy_nonoverlapping(from, to, length) }
        };
        if from.is_on_host {
            on_host(from.address, source);
        }
        let (fence, outcome) = self.enqueue(Lane::Halo, |stream| {
            staged.iter().for_each(|block| stream.keep(block));
            // SAFETY: the caller's promise, and the block is kept.
            unsafe { stream.copy_raw(source, target, length) }
        })?;
        outcome?;
        Ok(Box::new(move || {
            let has_passed = fence.has_passed();
            staged
                .iter()
                .filter(|_| has_passed && to.is_on_host)
                .for_each(|block| on_host(block.address(), to.address));
            has_passed
        }))
    }
}

impl DeviceCopier for Gpu {
    unsafe fn start(&self, from: Pointer, to: Pointer, length: usize) -> Box<dyn Fn() -> bool + Send> {
        // SAFETY: the caller's promise.
        unsafe { self.start_copy(from, to, length) }.unwrap_or_else(|error| {
            self.handle.fail(error);
            Box::new(|| false)
        })
    }
}
