//! The [`Transport`] over one communicator.
//!
//! An error of MPI means that a rank is lost. The transport then reports that once, and sends and receives nothing
//! more.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mpi::ffi;
use rustc_hash::FxHashMap;

use super::attachment_pool::{AttachmentBuffer, AttachmentPool};
use super::communicator::MpiCommunicator;
use super::pieces::PeerLocality;
use super::posted_receives::PostedReceives;
use super::requests::Requests;
use super::shared_memory::{FRAME, SharedMemoryLinks};
use super::transfers::{Direction, Memory, Transfers};
use super::{ATTACHMENT_TAG, FRAME_TAG};
use crate::base::{Error, Rank, Result};
use crate::transport::region::Region;
use crate::transport::{Tag, TransferId, Transport, WakeMode};

/// MPI may have progress of its own to make, so it is called once in this many polls even if no frame can come through
/// it.
const POLLS_PER_MPI_CALL: u32 = 256;

const BACKED_UP_FRAMES: usize = 16;
const SPARE_FRAMES: usize = 64;

/// After a loss, the longest wait for MPI to give up the old requests. The memory of any that are left is leaked.
const RELEASE_TIME: Duration = Duration::from_millis(200);

/// What a transport had in flight when it found that a rank is lost.
pub(super) struct Interrupted {
    communicator: MpiCommunicator,
    frames: Requests<Vec<u8>>,
    transfers: Transfers,
}

impl Interrupted {
    pub fn revoke(&self) {
        self.communicator.revoke();
    }

    /// Frees the memory. Call this once all survivors have stopped their transports, since a peer may copy to or from
    /// it.
    pub fn release(mut self, lost: &[Rank]) {
        let start = Instant::now();
        while !(self.frames.is_empty() && self.transfers.is_empty()) && start.elapsed() < RELEASE_TIME {
            self.frames.reap_failed(lost, drop);
            self.transfers.reap_failed(lost);
            std::thread::yield_now();
        }
    }
}

type OnLoss = Box<dyn FnOnce(Error, Interrupted)>;

pub(super) struct Endpoint {
    communicator: ffi::MPI_Comm,
    /// `None` once the transport is closed or interrupted.
    owner: Option<(MpiCommunicator, OnLoss)>,
    locality: PeerLocality,
    shared_memory: Option<SharedMemoryLinks>,
    /// Whether any frame comes through MPI.
    has_mpi_peers: bool,
    polls: u32,
    /// `None` once the transport is closed or interrupted.
    receives: Option<PostedReceives>,
    frames: Requests<Vec<u8>>,
    unfinished_frames: FxHashMap<Rank, usize>,
    spare_frames: Vec<Vec<u8>>,
    transfers: Transfers,
    attachment_pool: AttachmentPool,
    expected: FxHashMap<Rank, VecDeque<Arc<AttachmentBuffer>>>,
    /// Frames sent minus frames received.
    frame_balance: i64,
}

impl Endpoint {
    pub fn new(
        communicator: MpiCommunicator,
        locality: PeerLocality,
        shared_memory: Option<SharedMemoryLinks>,
        on_loss: OnLoss,
    ) -> Self {
        let survives = communicator.ulfm.is_some();
        let mut endpoint = Self {
            communicator: communicator.raw,
            owner: Some((communicator, on_loss)),
            has_mpi_peers: shared_memory.is_none() || !locality.has_all_ranks,
            shared_memory,
            polls: 0,
            locality,
            receives: None,
            frames: Requests::new(survives),
            unfinished_frames: FxHashMap::default(),
            spare_frames: Vec::new(),
            transfers: Transfers::new(survives),
            attachment_pool: AttachmentPool::default(),
            expected: FxHashMap::default(),
            frame_balance: 0,
        };
        endpoint.receives = endpoint.unless_lost(PostedReceives::new(endpoint.communicator));
        endpoint
    }

    #[inline(always)]
    fn unless_lost<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|loss| self.interrupt(loss)).ok()
    }

    #[cold]
    fn interrupt(&mut self, loss: Error) {
        self.receives = None;
        self.shared_memory = None;
        self.expected.clear();
        if let Some((communicator, on_loss)) = self.owner.take() {
            let frames = std::mem::replace(&mut self.frames, Requests::new(false));
            on_loss(
                loss,
                Interrupted {
                    communicator,
                    frames,
                    transfers: std::mem::replace(&mut self.transfers, Transfers::new(false)),
                },
            );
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
    /// [`Memory::Sent`] is not received into.
    unsafe fn transfer(&mut self, direction: Direction, tag: c_int, memory: Memory) {
        let (Direction::To(peer) | Direction::From(peer)) = direction;
        if self.receives.is_some() {
            let pieces = self.locality.cut(peer, memory.bytes().1);
            // SAFETY: the communicator is live while there are receives, and the pieces cover the memory's length.
            let started = unsafe { self.transfers.start(self.communicator, direction, tag, memory, pieces) };
            self.unless_lost(started);
        }
    }

    fn transfer_region(&mut self, direction: Direction, tag: Tag, region: Region, id: TransferId) {
        // SAFETY: the memory is a region.
        unsafe { self.transfer(direction, tag.0.into(), Memory::Region(region, id)) };
    }

    fn send_through_mpi(&mut self, to: Rank, frame: &[u8]) -> Result<()> {
        let mut copy = self.spare_frames.pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(frame);
        let start = copy.as_ptr().cast();
        let length = copy.len() as c_int;
        let peer = to.0 as c_int;
        // SAFETY: the copy is not touched again until its request has ended.
        unsafe {
            let request =
                try_output_of!(MPI_Isend(start, length, ffi::RSMPI_UINT8_T, peer, FRAME_TAG, self.communicator))?;
            self.frames.push(request, to, copy);
        }
        match self.frames.reap_last()? {
            Some(copy) => self.spare_frames.push(copy),
            None => *self.unfinished_frames.entry(to).or_default() += 1,
        }
        Ok(())
    }

    #[inline(always)]
    fn receive_through_mpi(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        let received = self.receives.as_mut()?.receive(frame);
        self.unless_lost(received)?
    }

    /// Discards late frames, so that their senders can finish. Returns `None` if a rank is lost.
    fn discard_frames(&mut self) -> Option<()> {
        self.receive_frame(&mut Vec::new());
        self.progress(&mut Vec::new());
        std::thread::yield_now();
        self.receives.as_ref().map(drop)
    }

    /// Sums the balances of frames and of transfers over all ranks. Returns `None` if a rank is lost.
    fn total_balance(&mut self) -> Option<[i64; 2]> {
        // After a loss the request may never end, so its buffers are then leaked.
        let mut buffers = ManuallyDrop::new(Box::new([[self.frame_balance, self.transfers.balance], [0; 2]]));
        let [from, to] = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<c_void>());
        let mut done = 0;
        // SAFETY: both buffers outlive the request.
        unsafe {
            let request =
                try_output_of!(MPI_Iallreduce(from, to, 2, ffi::RSMPI_INT64_T, ffi::RSMPI_SUM, self.communicator));
            let mut request = self.unless_lost(request)?;
            while done == 0 {
                self.discard_frames()?;
                self.unless_lost(try_call!(MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE)))?;
            }
        }
        Some(ManuallyDrop::into_inner(buffers)[1])
    }

    /// Timers do not delay the end of the job, so a timer may have sent something since. Such frames are drained. If an
    /// attachment will never be received, the communicator is leaked, so that a later job cannot be given the same one
    /// and receive that attachment. Returns `None` if a rank is lost.
    fn drain_and_close(&mut self) -> Option<()> {
        self.receives.as_ref()?;
        let mut balance = self.total_balance()?;
        while balance[0] != 0 {
            balance = self.total_balance()?;
        }
        while !self.frames.is_empty() {
            self.discard_frames()?;
        }
        let closed = self.receives.take()?.close();
        self.unless_lost(closed)?;
        let (communicator, _) = self.owner.take()?;
        if balance[1] == 0 {
            communicator.free();
        }
        Some(())
    }
}

impl Transport for Endpoint {
    fn send_frame(&mut self, to: Rank, frame: &[u8]) {
        // A `World` can outlive its job.
        if self.receives.is_none() {
            return;
        }
        self.frame_balance += 1;
        if let Some((shared_memory, place)) = self.shared_memory_to(to) {
            return shared_memory.send_bytes(place, FRAME, frame);
        }
        let sent = self.send_through_mpi(to, frame);
        self.unless_lost(sent);
    }

    fn is_backed_up(&self, to: Rank) -> bool {
        self.shared_memory.as_ref().is_some_and(|shared_memory| shared_memory.is_backed_up_to(to))
            || !self.frames.is_empty() && self.unfinished_frames.get(&to).is_some_and(|&it| it >= BACKED_UP_FRAMES)
    }

    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank> {
        self.polls = self.polls.wrapping_add(1);
        self.receives.as_ref()?;
        let from_queue =
            |endpoint: &mut Self, frame: &mut Vec<u8>| endpoint.shared_memory.as_mut()?.receive_frame(frame);
        // MPI and shared memory alternate in being polled first, so that neither can starve the other.
        let from = match self.polls.is_multiple_of(if self.has_mpi_peers { 2 } else { POLLS_PER_MPI_CALL }) {
            true => self.receive_through_mpi(frame).or_else(|| from_queue(self, frame)),
            false => from_queue(self, frame).or_else(|| self.has_mpi_peers.then(|| self.receive_through_mpi(frame))?),
        }?;
        self.frame_balance -= 1;
        Some(from)
    }

    fn send_attachment(&mut self, to: Rank, bytes: Bytes) {
        // SAFETY: the bytes are sent.
        unsafe { self.transfer(Direction::To(to), ATTACHMENT_TAG, Memory::Sent(bytes)) };
    }

    fn expect_attachment(&mut self, from: Rank, length: usize, skew: usize) {
        let buffer = Arc::new(self.attachment_pool.take(length, skew));
        // SAFETY: the memory is a new buffer.
        unsafe { self.transfer(Direction::From(from), ATTACHMENT_TAG, Memory::Arriving(buffer.clone())) };
        if self.receives.is_some() {
            self.expected.entry(from).or_default().push_back(buffer);
        }
    }

    fn take_attachment(&mut self, from: Rank) -> Option<Bytes> {
        let whole = self.expected.get_mut(&from)?.pop_front_if(|buffer| Arc::strong_count(buffer) == 1)?;
        // SAFETY: the buffer's transfer has ended, or the buffer would still be shared.
        Arc::into_inner(whole).map(|buffer| unsafe { buffer.freeze() })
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
        let reaped = self.frames.reap(|(to, frame)| {
            self.unfinished_frames.entry(to).and_modify(|count| *count -= 1);
            if self.spare_frames.len() < SPARE_FRAMES {
                self.spare_frames.push(frame);
            }
        });
        let reaped = reaped.and_then(|()| self.transfers.progress(finished));
        self.unless_lost(reaped);
    }

    fn transferring(&self) -> Option<usize> {
        (!self.transfers.is_empty() || self.shared_memory.as_ref().is_some_and(SharedMemoryLinks::is_busy))
            .then_some(self.transfers.bytes)
    }

    fn wake_mode(&self) -> WakeMode {
        let waits_for_mpi = self.has_mpi_peers || !self.transfers.is_empty();
        let can_be_woken = self.shared_memory.as_ref().is_some_and(SharedMemoryLinks::can_be_woken);
        if can_be_woken && !waits_for_mpi { WakeMode::WakesForTraffic } else { WakeMode::Polled }
    }

    fn notify(&mut self, waker: &Waker) -> WakeMode {
        let will_wake = self.shared_memory.as_mut().is_some_and(|shared_memory| shared_memory.prepare_to_sleep(waker));
        self.polls = POLLS_PER_MPI_CALL - 1;
        if will_wake { self.wake_mode() } else { WakeMode::Polled }
    }

    /// The queue of a lost rank stays full, so the loop also asks MPI whether a rank is lost.
    fn flush_blocking(&mut self, to: Rank) {
        while let Some(shared_memory) = self.shared_memory.as_mut().filter(|links| links.is_backed_up_to(to)) {
            std::thread::yield_now();
            shared_memory.send_waiting();
            if self.receives.is_some() {
                // SAFETY: the communicator is live, and a probe receives nothing.
                let probed = unsafe {
                    let any = ffi::RSMPI_ANY_SOURCE;
                    try_call!(MPI_Iprobe(any, FRAME_TAG, self.communicator, &mut 0, ffi::RSMPI_STATUS_IGNORE))
                };
                self.unless_lost(probed);
            }
        }
    }

    fn close(&mut self) {
        self.drain_and_close();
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
