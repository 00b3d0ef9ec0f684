//! Bytes on their way to and from a GPU.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::pool::is_pinned;
use super::{Block, Gpu, Lane};
use crate::actors::device::Lease;
use crate::error::Result;
use crate::runtime::Node;
use crate::transport::{Mover, Region};

/// Memory that is not pinned goes in pieces of this size, so many of them at once. The driver would block on it.
const PIECE: usize = 2 << 20;
const PIECES: usize = 4;

impl Gpu {
    /// Returns when the last of it is enqueued.
    pub async fn upload(
        &self,
        node: &Node,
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
                super::passed(Vec::from_iter(under_way.pop_front())).await?;
            }
            let (_room, staged) = (self.room(Lane::Upload).await?, self.pinned(piece.len()).await?);
            staged.on_host().write(0, piece);
            under_way.push_back(
                self.run(lease, Lane::Upload, &[], |stream| stream.copy(&staged, 0..piece.len(), to, offset))?,
            );
            if piece.len() == PIECE {
                node.breathe().await;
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

impl Mover for Gpu {
    unsafe fn start(&self, from: usize, to: usize, length: usize) -> Box<dyn Fn() -> bool + Send> {
        // SAFETY: the caller's promise.
        let started = self.enqueue(Lane::Halo, |stream| unsafe { stream.copy_raw(from, to, length) });
        match started.and_then(|(fence, outcome)| outcome.map(|()| fence)) {
            Ok(fence) => Box::new(move || fence.has_passed()),
            Err(error) => {
                self.home.fail(error);
                Box::new(|| false)
            }
        }
    }
}
