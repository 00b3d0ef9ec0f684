//! One job's use of MPI: its attempts, what follows a loss, and its end.

use std::ffi::c_int;
use std::ptr::null;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::bytes_of_mut;
use mpi::ffi;

use super::communicator::MpiCommunicator;
use super::endpoint::{Endpoint, Interrupted};
use super::library::{self, MpiLock};
use super::survey::{HostLinks, survey};
use super::ulfm::Ulfm;
use super::{RANK_REPORT_TAG, REPORTED_TAG, build};
use crate::base::{Error, JobStatus, Rank, Result, Topology, error, lock};
use crate::transport::Transport;
use crate::transport::host::{Host, HostPosition};

/// The longest that a failed rank waits to hear that another has reported.
const REPORT_DELAY: Duration = Duration::from_millis(400);

/// The methods that involve other ranks return an error if one is lost.
pub(crate) struct Session {
    communicator: MpiCommunicator,
    pub rank: Rank,
    pub size: usize,
    /// The number of ranks that MPI has started, or that were adopted, including any that earlier jobs have lost.
    pub initial_size: usize,
    /// `survey_host` fills this in, and `connector` takes it for the transport.
    host_links: HostLinks,
    /// The ranks of this host, once they are known.
    host_ranks: Option<Vec<Rank>>,
    is_adopted: bool,
    /// The transport leaves its unfinished work here when it finds that a rank is lost.
    interrupted: Arc<Mutex<Option<Interrupted>>>,
    _mpi_lock: MpiLock,
}

impl Session {
    /// Opens a session. The call is collective over the communicator with the Fortran handle `adopted`, or else over
    /// `MPI_COMM_WORLD`.
    pub fn open(adopted: Option<i32>, on_another_thread: bool, survives: bool) -> Result<Self> {
        let mpi_lock = MpiLock::take();
        let original = library::start(&mpi_lock, adopted, on_another_thread)?;
        // SAFETY: the original is live.
        let (communicator, initial_size) = unsafe {
            (MpiCommunicator::of(original, Ulfm::get().filter(|_| survives)), output_of!(MPI_Comm_size(original)))
        };
        let communicator = communicator.unwrap_or_else(|loss| library::abort_for_loss(&loss));
        let (rank, size) = communicator.position();
        Ok(Self {
            communicator,
            rank,
            size,
            initial_size: initial_size as usize,
            host_links: HostLinks::default(),
            host_ranks: None,
            is_adopted: adopted.is_some(),
            interrupted: Arc::default(),
            _mpi_lock: mpi_lock,
        })
    }

    pub fn has_ulfm(&self) -> bool {
        Ulfm::get().is_some()
    }

    pub fn can_survive(&self) -> bool {
        self.communicator.ulfm.is_some()
    }

    /// Sets an environment variable for the programs that this process starts.
    pub fn export(&self, name: &str, value: &str) {
        if std::env::var_os(name).is_none_or(|old| old != value) {
            // SAFETY: Rust's own readers take a lock. C code on another thread does not, and could not have run beside
            // `MPI_Init` either, which sets variables too. No rank has started yet.
            unsafe { std::env::set_var(name, value) };
        }
    }

    pub fn is_alive(&self) -> bool {
        !library::is_finalized()
    }

    /// Checks collectively that all ranks run one build, and returns the inner error if this one does not. Messages
    /// carry no type information, so ranks of different builds would misread each other.
    pub fn check_builds(&self) -> Result<Result<()>> {
        let own = match build::build_fingerprint() {
            Ok(own) => own,
            Err(error) => return Ok(Err(error)),
        };
        let mut first = own;
        self.communicator.broadcast(bytes_of_mut(&mut first))?;
        Ok((own == first).then_some(()).ok_or_else(|| {
            error!(Launch, "this rank runs another build of the program than rank 0; start one binary on all ranks")
        }))
    }

    /// Finds out collectively which ranks share this host, and sets up their queues.
    pub fn survey_host(&mut self, shares_memory: bool) -> Result<(Host, HostPosition, Topology)> {
        let (host, position, links) = survey(&self.communicator, self.host_ranks.as_deref(), shares_memory)?;
        let topology = Topology::new(self.communicator.all_gather(position.first.0)?);
        // The ranks must be alike in whether they know their hosts.
        self.confirm()?;
        self.host_ranks = Some(links.locality.ranks.clone());
        self.host_links = links;
        Ok((host, position, topology))
    }

    /// Returns rank 0's bytes on every rank. The call is collective, and is meant for short data.
    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let mut length = bytes.len();
        self.communicator.broadcast(bytes_of_mut(&mut length))?;
        bytes.resize(length, 0);
        self.communicator.broadcast(&mut bytes).map(|()| bytes)
    }

    /// Sends synchronously, so that rank 0 never holds more than one rank's report.
    pub fn send_to_root(&self, bytes: &[u8]) -> Result<()> {
        let length = c_int::try_from(bytes.len()).expect("a rank's findings are limited");
        let communicator = self.communicator.raw;
        // SAFETY: the buffer has the length given.
        unsafe {
            try_call!(MPI_Ssend(bytes.as_ptr().cast(), length, ffi::RSMPI_UINT8_T, 0, RANK_REPORT_TAG, communicator))
        }
    }

    pub fn receive(&self, from: Rank) -> Result<Vec<u8>> {
        let from = from.0 as c_int;
        let communicator = self.communicator.raw;
        // SAFETY: the buffer has the length of the message, which nothing else receives.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            let mut status = try_output_of!(MPI_Probe(from, RANK_REPORT_TAG, communicator))?;
            let length = output_of!(MPI_Get_count(&status, byte));
            let mut bytes = vec![0_u8; length as usize];
            try_call!(MPI_Recv(
                bytes.as_mut_ptr().cast(),
                length,
                byte,
                from,
                RANK_REPORT_TAG,
                communicator,
                &mut status
            ))?;
            Ok(bytes)
        }
    }

    /// Returns a function that creates the transport on the thread that calls it. This call is collective. The current
    /// thread must not call MPI again until that thread is done. The transport interrupts `status` at a loss.
    pub fn connector(&mut self, status: Arc<JobStatus>) -> Result<impl FnOnce() -> Box<dyn Transport> + Send + use<>> {
        let communicator = self.communicator.for_transport()?;
        let HostLinks { locality, shared_memory } = std::mem::take(&mut self.host_links);
        let slot = self.interrupted.clone();
        let on_loss = move |loss, interrupted| {
            *lock(&slot) = Some(interrupted);
            status.interrupt(loss);
        };
        Ok(move || {
            Box::new(Endpoint::new(communicator, locality, shared_memory, Box::new(on_loss))) as Box<dyn Transport>
        })
    }

    /// In a job that survives losses, checks collectively that all ranks have come this far.
    pub fn confirm(&self) -> Result<()> {
        self.communicator.confirm(Ok(()))
    }

    /// Continues with the survivors after an error, and returns the ranks that are lost. The call is collective over
    /// the survivors, and fails if the job cannot survive.
    pub fn shrink(&mut self, loss: Error) -> Result<Vec<Rank>> {
        if self.has_heard_report() {
            // The rank that is gone has aborted the job, and the other survivors wait for this one until all are ended.
            self.await_abort(&loss);
        }
        let interrupted = lock(&self.interrupted).take();
        interrupted.iter().for_each(Interrupted::revoke);
        let lost;
        (self.communicator, lost) = self.communicator.shrink(loss)?;
        (self.rank, self.size) = self.communicator.position();
        if let Some(ranks) = &mut self.host_ranks {
            ranks.retain(|rank| !lost.contains(rank));
            ranks.iter_mut().for_each(|rank| rank.0 -= lost.partition_point(|lost| lost < rank));
        }
        interrupted.into_iter().for_each(|interrupted| interrupted.release(&lost));
        Ok(lost)
    }

    /// Ends the session collectively, after a successful job.
    pub fn close(self) {
        library::retire(self.communicator, self.is_adopted);
    }

    /// Aborts the job with one report, even if all ranks fail in the same way: higher ranks wait longer, and the rank
    /// that reports tells the others not to. Only that rank runs `before_abort`.
    pub fn abort(&self, error: &Error, before_abort: impl FnOnce()) -> ! {
        let deadline = Instant::now() + REPORT_DELAY.mul_f64(self.rank.0 as f64 / (self.rank.0 + 4) as f64);
        while !self.has_heard_report() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        if self.has_heard_report() {
            self.await_abort(error);
        }
        for peer in (0..self.size).filter(|&peer| peer != self.rank.0) {
            // SAFETY: the message is empty, and the process ends before its request matters.
            unsafe {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                let communicator = self.communicator.raw;
                ffi::MPI_Isend(null(), 0, ffi::RSMPI_UINT8_T, peer as c_int, REPORTED_TAG, communicator, &mut request);
            }
        }
        before_abort();
        self.abort_now(error)
    }

    /// Whether another rank has said that it reports a failure.
    fn has_heard_report(&self) -> bool {
        // The first probe may only make progress, without reporting the message that it has fetched.
        (0..2).any(|_| {
            let mut heard = 0;
            // SAFETY: the communicator is live, and a probe receives nothing.
            let probed = unsafe {
                let any = ffi::RSMPI_ANY_SOURCE;
                try_call!(MPI_Iprobe(any, REPORTED_TAG, self.communicator.raw, &mut heard, ffi::RSMPI_STATUS_IGNORE))
            };
            probed.is_ok() && heard != 0
        })
    }

    /// The reporting rank's abort ends this process. A second abort would only add to the launcher's output. With
    /// fault tolerance the launcher may exit and leave this process behind, so the process then ends by itself.
    fn await_abort(&self, error: &Error) -> ! {
        if Ulfm::get().is_some() {
            std::thread::sleep(REPORT_DELAY);
            // SAFETY: the call only ends the process.
            unsafe { libc::_exit(1) };
        }
        std::thread::sleep(Duration::from_secs(5));
        self.abort_now(error)
    }

    /// Ends the job without any other call to MPI, which a stuck rank may be inside.
    pub fn abort_now(&self, error: &Error) -> ! {
        library::abort(error)
    }
}
