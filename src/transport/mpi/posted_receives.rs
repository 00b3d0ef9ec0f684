//! The persistent receives for frames.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use mpi::ffi;

use super::FRAME_TAG;
use crate::base::{Pages, Rank, Result};
use crate::transport::FRAME_LIMIT;

const SLOTS: usize = 4;

/// Persistent receives from any source. MPI matches them in the order in which they were started, so taking them in
/// that order keeps each peer's frames in order.
pub(super) struct PostedReceives {
    /// Only `close` frees this memory, since after a failure MPI may still write to it.
    memory: ManuallyDrop<Pages>,
    requests: [ffi::MPI_Request; SLOTS],
    next: usize,
    /// The slot that was read last. Its receive is restarted only after its frame has been handled.
    idle: Option<usize>,
}

impl PostedReceives {
    pub fn new(communicator: ffi::MPI_Comm) -> Result<Self> {
        let memory = ManuallyDrop::new(Pages::new(SLOTS * FRAME_LIMIT).expect("no memory for frames"));
        // SAFETY: each request gets a slot of its own, which lives until the request is freed.
        let post = |slot: usize| unsafe {
            let start = memory.start().add(slot * FRAME_LIMIT).cast();
            let length = FRAME_LIMIT as c_int;
            let any = ffi::RSMPI_ANY_SOURCE;
            let mut request =
                try_output_of!(MPI_Recv_init(start, length, ffi::RSMPI_UINT8_T, any, FRAME_TAG, communicator))?;
            try_call!(MPI_Start(&mut request)).map(|()| request)
        };
        let requests = (0..SLOTS).map(post).collect::<Result<Vec<_>>>()?;
        Ok(Self { memory, requests: std::array::from_fn(|slot| requests[slot]), next: 0, idle: None })
    }

    #[inline]
    pub fn receive(&mut self, frame: &mut Vec<u8>) -> Result<Option<Rank>> {
        let slot = self.next;
        let mut done = 0;
        // SAFETY: the requests are live. A slot is read only while its request is complete, up to the length received.
        unsafe {
            if let Some(idle) = self.idle.take() {
                try_call!(MPI_Start(&mut self.requests[idle]))?;
            }
            let status = try_output_of!(MPI_Test(&mut self.requests[slot], &mut done))?;
            if done == 0 {
                return Ok(None);
            }
            let length = output_of!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T));
            let start = self.memory.start().add(slot * FRAME_LIMIT);
            frame.clear();
            frame.extend_from_slice(std::slice::from_raw_parts(start, length as usize));
            self.idle = Some(slot);
            self.next = (slot + 1) % SLOTS;
            Ok(Some(Rank(status.MPI_SOURCE as usize)))
        }
    }

    /// Cancels the receives. No frame may be in flight to this rank.
    pub fn close(mut self) -> Result<()> {
        // SAFETY: the requests are live, and the memory is freed after the last of them has ended.
        unsafe {
            for (slot, request) in self.requests.iter_mut().enumerate() {
                if self.idle != Some(slot) {
                    try_call!(MPI_Cancel(request))?;
                    try_call!(MPI_Wait(request, ffi::RSMPI_STATUS_IGNORE))?;
                }
                call!(MPI_Request_free(request));
            }
            ManuallyDrop::drop(&mut self.memory);
        }
        Ok(())
    }
}
