//! The [`Transport`] over one communicator.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::task::Waker;

use bytes::Bytes;
use mpi::ffi;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::attachment_pool::{AttachmentBuffer, AttachmentPool};
use super::pieces::PeerLocality;
use super::posted_receives::PostedReceives;
use super::requests::Requests;
use super::shared_memory::{FRAME, SharedMemoryLinks};
use super::{ATTACHMENT_TAG, FRAME_TAG};
use crate::base::Rank;
use crate::transport::region::Region;
use crate::transport::{Tag, TransferId, Transport, WakeMode};

/// MPI may have progress of its own to make, so it is called once in this many polls even if no frame can come through
/// it.
const POLLS_PER_MPI_CALL: u32 = 256;

const BACKED_UP_FRAMES: usize = 16;
const SPARE_FRAMES: usize = 64;

/// What a transfer keeps alive.
enum Owner {
    Sent { _bytes: Bytes },
    Arriving { _buffer: Rc<AttachmentBuffer> },
    Region { _region: Region, id: TransferId },
}

struct Transfer {
    owner: Owner,
    length: usize,
    unfinished_pieces: usize,
}

#[derive(Clone, Copy)]
enum Direction {
    To(Rank),
    From(Rank),
}

pub(super) struct Endpoint {
    communicator: ffi::MPI_Comm,
    locality: PeerLocality,
    shared_memory: Option<SharedMemoryLinks>,
    /// Whether any frame comes through MPI.
    has_mpi_peers: bool,
    polls: u32,
    /// `None` once closed.
    receives: Option<PostedReceives>,
    frames: Requests<(Rank, Vec<u8>)>,
    unfinished_frames: FxHashMap<Rank, usize>,
    spare_frames: Vec<Vec<u8>>,
    transfers: Slab<Transfer>,
    /// The request of each piece, with the key of its transfer.
    pieces: Requests<usize>,
    transfer_bytes: usize,
    attachment_pool: AttachmentPool,
    expected: FxHashMap<Rank, VecDeque<Rc<AttachmentBuffer>>>,
    /// Frames sent minus frames received, and the same difference for the pieces of transfers.
    balance: [i64; 2],
}

impl Endpoint {
    pub fn new(communicator: ffi::MPI_Comm, locality: PeerLocality, shared_memory: Option<SharedMemoryLinks>) -> Self {
        Self {
            communicator,
            has_mpi_peers: shared_memory.is_none() || !locality.has_all_ranks,
            shared_memory,
            polls: 0,
            locality,
            receives: Some(PostedReceives::new(communicator)),
            frames: Requests::new(),
            unfinished_frames: FxHashMap::default(),
            spare_frames: Vec::new(),
            transfers: Slab::new(),
            pieces: Requests::new(),
            transfer_bytes: 0,
            attachment_pool: AttachmentPool::default(),
            expected: FxHashMap::default(),
            balance: [0; 2],
        }
    }

    /// Returns the links in shared memory and the peer's index there, if they reach this peer.
    #[inline]
    fn shared_memory_to(&mut self, peer: Rank) -> Option<(&mut SharedMemoryLinks, usize)> {
        let shared_memory = self.shared_memory.as_mut()?;
        shared_memory.place(peer).map(|place| (shared_memory, place))
    }

    /// # Safety
    ///
    /// `owner` keeps the bytes valid, and fit for this use, while it lives.
    unsafe fn transfer(&mut self, direction: Direction, tag: c_int, start: *const u8, length: usize, owner: Owner) {
        let (Direction::To(peer) | Direction::From(peer)) = direction;
        if self.receives.is_none() {
            return;
        }
        let pieces = self.locality.cut(peer, length);
        let key = self.transfers.insert(Transfer { owner, length, unfinished_pieces: pieces.len() });
        let peer = peer.0 as c_int;
        for piece in pieces {
            let count = piece.len() as c_int;
            // SAFETY: the piece lies inside the bytes, whose owner is kept until all pieces have ended.
            unsafe {
                let start = start.add(piece.start).cast_mut().cast::<c_void>();
                let byte = ffi::RSMPI_UINT8_T;
                let request = match direction {
                    Direction::To(_) => output_of!(MPI_Isend(start, count, byte, peer, tag, self.communicator)),
                    Direction::From(_) => output_of!(MPI_Irecv(start, count, byte, peer, tag, self.communicator)),
                };
                self.pieces.push(request, key);
            }
            self.balance[1] += if matches!(direction, Direction::To(_)) { 1 } else { -1 };
        }
        self.transfer_bytes += length;
    }

    fn transfer_region(&mut self, direction: Direction, tag: Tag, region: Region, id: TransferId) {
        let start = region.start();
        let length = region.len();
        // SAFETY: this is the contract of `Region::new`.
        unsafe { self.transfer(direction, tag.0.into(), start, length, Owner::Region { _region: region, id }) };
    }

    /// Sums `balance` over all ranks. Late frames are discarded meanwhile, so that their senders can finish.
    fn total_balance(&mut self) -> [i64; 2] {
        let own = self.balance;
        let mut total = [0_i64; 2];
        let mut done = 0;
        let mut frame = Vec::new();
        // SAFETY: both arrays outlive the request, which is tested until it has ended.
        unsafe {
            let from = own.as_ptr().cast();
            let to = total.as_mut_ptr().cast();
            let integer = ffi::RSMPI_INT64_T;
            let mut request = output_of!(MPI_Iallreduce(from, to, 2, integer, ffi::RSMPI_SUM, self.communicator));
            while done == 0 {
                self.receive_frame(&mut frame);
                self.progress(&mut Vec::new());
                call!(MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE));
                std::thread::yield_now();
            }
        }
        total
    }
}

impl Drop for Endpoint {
    /// MPI may use the memory of an unfinished transfer at any time, so that memory is leaked.
    fn drop(&mut self) {
        self.transfers.drain().for_each(std::mem::forget);
    }
}

impl Transport for Endpoint {
    fn send_frame(&mut self, to: Rank, frame: &[u8]) {
        // A `World` can outlive its job.
        if self.receives.is_none() {
            return;
        }
        self.balance[0] += 1;
        if let Some((shared_memory, place)) = self.shared_memory_to(to) {
            return shared_memory.send_bytes(place, FRAME, frame);
        }
        let mut copy = self.spare_frames.pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(frame);
        let start = copy.as_ptr().cast();
        let length = copy.len() as c_int;
        let peer = to.0 as c_int;
        let mut done = 0;
        // SAFETY: the copy is not touched again until its request has ended.
        unsafe {
            let mut request =
                output_of!(MPI_Isend(start, length, ffi::RSMPI_UINT8_T, peer, FRAME_TAG, self.communicator));
            call!(MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE));
            if done == 0 {
                *self.unfinished_frames.entry(to).or_default() += 1;
                self.frames.push(request, (to, copy));
            } else {
                self.spare_frames.push(copy);
            }
        }
    }

    fn is_backed_up(&self, to: Rank) -> bool {
        if let Some(shared_memory) = &self.shared_memory
            && let Some(place) = shared_memory.place(to)
        {
            return shared_memory.is_backed_up(place);
        }
        !self.frames.is_empty() && self.unfinished_frames.get(&to).is_some_and(|&count| count >= BACKED_UP_FRAMES)
    }

    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        self.polls = self.polls.wrapping_add(1);
        let receives = self.receives.as_mut()?;
        let shared_memory = &mut self.shared_memory;
        // MPI and shared memory alternate in being polled first, so that neither can starve the other.
        let from = match self.polls.is_multiple_of(if self.has_mpi_peers { 2 } else { POLLS_PER_MPI_CALL }) {
            true => receives.receive(frame).or_else(|| shared_memory.as_mut()?.receive_frame(frame)),
            false => (shared_memory.as_mut().and_then(|shared_memory| shared_memory.receive_frame(frame)))
                .or_else(|| self.has_mpi_peers.then(|| receives.receive(frame))?),
        }?;
        self.balance[0] -= 1;
        Some(from)
    }

    fn send_attachment(&mut self, to: Rank, bytes: Bytes) {
        let start = bytes.as_ptr();
        let length = bytes.len();
        // SAFETY: `Bytes` is immutable, and owns its memory.
        unsafe { self.transfer(Direction::To(to), ATTACHMENT_TAG, start, length, Owner::Sent { _bytes: bytes }) };
    }

    fn expect_attachment(&mut self, from: Rank, length: usize, skew: usize) {
        let buffer = Rc::new(self.attachment_pool.take(length, skew));
        let owner = Owner::Arriving { _buffer: buffer.clone() };
        // SAFETY: the buffer has this length, and is not read while a transfer shares it.
        unsafe { self.transfer(Direction::From(from), ATTACHMENT_TAG, buffer.start(), length, owner) };
        self.expected.entry(from).or_default().push_back(buffer);
    }

    fn take_attachment(&mut self, from: Rank) -> Option<Bytes> {
        let whole = self.expected.get_mut(&from)?.pop_front_if(|buffer| Rc::strong_count(buffer) == 1)?;
        // SAFETY: the buffer's transfer has ended, or the buffer would still be shared.
        Rc::into_inner(whole).map(|buffer| unsafe { buffer.freeze() })
    }

    fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId) {
        match self.shared_memory_to(to).filter(|(shared_memory, _)| shared_memory.takes(&region)) {
            Some((shared_memory, place)) => shared_memory.send_region(place, tag, region, id),
            None => self.transfer_region(Direction::To(to), tag, region, id),
        }
    }

    fn receive_region(&mut self, from: Rank, tag: Tag, region: Region, id: TransferId) {
        match self.shared_memory_to(from).filter(|(shared_memory, _)| shared_memory.takes(&region)) {
            Some((shared_memory, place)) => shared_memory.receive_region(place, tag, region, id),
            None => self.transfer_region(Direction::From(from), tag, region, id),
        }
    }

    fn takes_gpu_memory(&self, is_asked_for: bool) -> bool {
        is_asked_for && is_cuda_aware()
    }

    fn progress(&mut self, finished: &mut Vec<TransferId>) {
        self.shared_memory.iter_mut().for_each(|shared_memory| shared_memory.progress(finished));
        self.frames.reap(|(to, frame)| {
            self.unfinished_frames.entry(to).and_modify(|count| *count -= 1);
            if self.spare_frames.len() < SPARE_FRAMES {
                self.spare_frames.push(frame);
            }
        });
        self.pieces.reap(|key| {
            self.transfers[key].unfinished_pieces -= 1;
            if self.transfers[key].unfinished_pieces == 0 {
                let Transfer { owner, length, .. } = self.transfers.remove(key);
                self.transfer_bytes -= length;
                if let Owner::Region { id, .. } = owner {
                    finished.push(id);
                }
            }
        });
    }

    fn transferring(&self) -> Option<usize> {
        (!self.transfers.is_empty() || self.shared_memory.as_ref().is_some_and(SharedMemoryLinks::is_busy))
            .then_some(self.transfer_bytes)
    }

    fn notify(&mut self, _: &Waker) -> WakeMode {
        self.shared_memory.iter_mut().for_each(SharedMemoryLinks::prepare_to_sleep);
        self.polls = POLLS_PER_MPI_CALL - 1;
        WakeMode::Polled
    }

    fn flush_blocking(&mut self, to: Rank) {
        if let Some((shared_memory, place)) = self.shared_memory_to(to) {
            shared_memory.flush_blocking(place);
        }
    }

    /// Timers do not delay the end of the job, so a timer may have sent something since. Such frames are drained. If an
    /// attachment will never be received, the communicator is leaked, so that a later job cannot be given the same one
    /// and receive that attachment.
    fn close(&mut self) {
        let mut balance = self.total_balance();
        while balance[0] != 0 {
            balance = self.total_balance();
        }
        while !self.frames.is_empty() {
            self.progress(&mut Vec::new());
        }
        if let Some(receives) = self.receives.take() {
            receives.close();
        }
        if balance[1] == 0 {
            // SAFETY: the communicator is this job's own, and is not used again.
            unsafe { call!(MPI_Comm_free(&mut self.communicator)) };
        }
    }
}

/// Whether this MPI library says that it accepts addresses in a GPU's memory.
///
/// This asks `MPIX_Query_cuda_support`, which Open MPI and MPICH have and other libraries lack. A yes is no proof: Open
/// MPI says yes if it was built with CUDA, even if its UCX was not, and then crashes on the first GPU address.
pub(super) fn is_cuda_aware() -> bool {
    // SAFETY: where the function exists, it takes no arguments and returns an int.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        !query.is_null() && std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query)() == 1
    }
}
