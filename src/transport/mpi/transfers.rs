//! The attachments and regions that are in flight through MPI, each in one or more pieces.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use mpi::ffi;
use slab::Slab;

use super::attachment_pool::AttachmentBuffer;
use super::requests::Requests;
use crate::base::{Rank, Result};
use crate::transport::TransferId;
use crate::transport::region::Region;

/// The memory of a transfer, which it keeps alive.
pub(super) enum Memory {
    Sent(Bytes),
    /// The buffer is not read while a transfer shares it.
    Arriving(Arc<AttachmentBuffer>),
    Region(Region, TransferId),
}

impl Memory {
    pub fn bytes(&self) -> (*mut u8, usize) {
        match self {
            Self::Sent(bytes) => (bytes.as_ptr().cast_mut(), bytes.len()),
            Self::Arriving(buffer) => (buffer.start(), buffer.length),
            Self::Region(region, _) => (region.start(), region.len()),
        }
    }
}

struct Transfer {
    memory: Memory,
    unfinished_pieces: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    To(Rank),
    From(Rank),
}

pub(super) struct Transfers {
    transfers: Slab<Transfer>,
    /// The request of each piece, with the key of its transfer.
    pieces: Requests<usize>,
    pub bytes: usize,
    /// Pieces sent minus pieces received.
    pub balance: i64,
}

impl Transfers {
    pub fn new(survives: bool) -> Self {
        Self { transfers: Slab::new(), pieces: Requests::new(survives), bytes: 0, balance: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.transfers.is_empty()
    }

    /// # Safety
    ///
    /// The communicator is live, the pieces lie inside the memory, and [`Memory::Sent`] is not received into.
    pub unsafe fn start(
        &mut self,
        communicator: ffi::MPI_Comm,
        direction: Direction,
        tag: c_int,
        memory: Memory,
        pieces: impl Iterator<Item = Range<usize>>,
    ) -> Result<()> {
        let (Direction::To(peer) | Direction::From(peer)) = direction;
        let (start, length) = memory.bytes();
        let key = self.transfers.insert(Transfer { memory, unfinished_pieces: 0 });
        self.bytes += length;
        for piece in pieces {
            let count = piece.len() as c_int;
            // SAFETY: the piece lies inside the memory, which is kept until all pieces have ended.
            unsafe {
                let start = start.add(piece.start).cast::<c_void>();
                let byte = ffi::RSMPI_UINT8_T;
                let request = match direction {
                    Direction::To(_) => {
                        try_output_of!(MPI_Isend(start, count, byte, peer.0 as c_int, tag, communicator))
                    }
                    Direction::From(_) => {
                        try_output_of!(MPI_Irecv(start, count, byte, peer.0 as c_int, tag, communicator))
                    }
                };
                self.pieces.push(request?, peer, key);
            }
            self.transfers[key].unfinished_pieces += 1;
            self.balance += if matches!(direction, Direction::To(_)) { 1 } else { -1 };
        }
        Ok(())
    }

    /// Adds the regions that are complete to `finished`.
    #[inline]
    pub fn progress(&mut self, finished: &mut Vec<TransferId>) -> Result<()> {
        self.pieces.reap(|(_, key)| {
            self.transfers[key].unfinished_pieces -= 1;
            if self.transfers[key].unfinished_pieces == 0 {
                let Transfer { memory, .. } = self.transfers.remove(key);
                self.bytes -= memory.bytes().1;
                if let Memory::Region(_, id) = memory {
                    finished.push(id);
                }
            }
        })
    }

    /// After an error, frees the memory of the transfers that have ended in any way, or whose peer is lost.
    pub fn reap_failed(&mut self, lost: &[Rank]) {
        self.pieces.reap_failed(lost, |key| self.transfers[key].unfinished_pieces -= 1);
        self.transfers.retain(|_, transfer| transfer.unfinished_pieces > 0);
    }
}

impl Drop for Transfers {
    /// MPI may use the memory of an unfinished transfer at any time, so that memory is leaked.
    fn drop(&mut self) {
        self.transfers.drain().for_each(std::mem::forget);
    }
}
