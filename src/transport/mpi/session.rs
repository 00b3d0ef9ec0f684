//! Starting, sharing and ending MPI, which a process can do only once.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mpi::ffi;

use super::endpoint::Endpoint;
use super::mpi_lock::MpiLock;
use super::pieces::{PeerLocality, eager_pieces};
use super::queues::Queues;
use super::shared_memory::SharedMemoryLinks;
use super::{RANK_REPORT_TAG, REPORTED_TAG, build, cuda_aware};
use crate::base::{Error, Rank, Result, error, lock};
use crate::transport::Transport;
use crate::transport::host::Host;
use crate::transport::position::{HostPosition, view_of_gpus};

/// The longest that a failed rank waits to hear that another has reported.
const REPORT_DELAY: Duration = Duration::from_millis(400);

/// One job's use of MPI.
pub(crate) struct Session {
    communicator: MpiCommunicator,
    pub rank: Rank,
    pub size: usize,
    /// `survey_host` fills this in.
    locality: PeerLocality,
    /// The queues, and whether they may carry regions. `connector` takes them for the transport.
    shared_memory: Mutex<Option<(Queues, bool)>>,
    _mpi_lock: MpiLock,
}

#[derive(Clone, Copy)]
struct MpiCommunicator(ffi::MPI_Comm);

// SAFETY: a handle is valid on every thread, and the `MpiLock` with the launch order keeps calls from overlapping.
unsafe impl Send for MpiCommunicator {}

impl Session {
    /// Opens a session. The call is collective over the communicator with the Fortran handle `adopted`, or else over
    /// `MPI_COMM_WORLD`.
    pub fn open(adopted: Option<i32>, on_another_thread: bool) -> Result<Self> {
        let mpi_lock = MpiLock::take();
        let mut rank = 0;
        let mut size = 0;
        let mut started = 0;
        if is_finalized() {
            return Err(error!(Launch, "MPI has been finalised, and cannot start again"));
        }
        // SAFETY: MPI is started before it is used, and every pointer is to a local of the right type.
        let communicator = unsafe {
            call!(MPI_Initialized(&mut started));
            if started == 0 && adopted.is_some() {
                return Err(error!(Launch, "there is no communicator to adopt before `MPI_Init`"));
            } else if started == 0 {
                call!(MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_SERIALIZED, &mut 0));
                libc::atexit(finalize);
            }
            check_thread(on_another_thread)?;
            let communicator = duplicate(adopted.map_or(Ok(ffi::RSMPI_COMM_WORLD), |handle| from_fortran(handle))?);
            call!(MPI_Comm_rank(communicator.0, &mut rank));
            call!(MPI_Comm_size(communicator.0, &mut size));
            communicator
        };
        Ok(Self {
            communicator,
            rank: Rank(rank as usize),
            size: size as usize,
            locality: PeerLocality::default(),
            shared_memory: Mutex::default(),
            _mpi_lock: mpi_lock,
        })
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
        !is_finalized()
    }

    /// Checks collectively that all ranks run one build. Messages carry no type information, so ranks of different
    /// builds would misread each other.
    pub fn check_builds(&self) -> Result<()> {
        let own = build::build_fingerprint()?;
        let mut first = own;
        // SAFETY: the buffer is one u64.
        unsafe { call!(MPI_Bcast((&raw mut first).cast(), 1, ffi::RSMPI_UINT64_T, 0, self.communicator.0)) };
        if own == first {
            Ok(())
        } else {
            Err(error!(
                Launch,
                "this rank runs another build of the program than rank 0; start one binary on all ranks"
            ))
        }
    }

    /// Finds out collectively which ranks share this host, and sets up their queues. A launcher binds each rank to some
    /// cores, so the host's cores are the union of its ranks' cores.
    pub fn survey_host(&mut self, shares_memory: bool) -> (Host, HostPosition) {
        let own = affinity();
        let mut host = Host::detect();
        let mut all = own;
        let mut ranks = 0;
        let view = view_of_gpus(self.rank);
        let mut members = Vec::new();
        // SAFETY: all arrays have the lengths given, and the communicator is freed after its last use.
        unsafe {
            let mut local = ffi::RSMPI_COMM_NULL;
            let shared = ffi::RSMPI_COMM_TYPE_SHARED;
            call!(MPI_Comm_split_type(self.communicator.0, shared, 0, ffi::RSMPI_INFO_NULL, &mut local));
            call!(MPI_Comm_size(local, &mut ranks));
            let from = own.as_ptr().cast();
            let to = all.as_mut_ptr().cast();
            call!(MPI_Allreduce(from, to, own.len() as c_int, ffi::RSMPI_UINT64_T, ffi::RSMPI_BOR, local));
            members.resize(ranks as usize, [0_u64; 2]);
            let member = [self.rank.0 as u64, view];
            let from = member.as_ptr().cast();
            let to = members.as_mut_ptr().cast();
            call!(MPI_Allgather(from, 2, ffi::RSMPI_UINT64_T, to, 2, ffi::RSMPI_UINT64_T, local));
            self.locality.ranks = members.iter().map(|&[rank, _]| Rank(rank as usize)).collect();
            let own_pieces = eager_pieces();
            let least = (&raw mut self.locality.eager_pieces).cast();
            call!(MPI_Allreduce((&raw const own_pieces).cast(), least, 1, ffi::RSMPI_UINT8_T, ffi::RSMPI_MIN, local));
            self.shared_memory = share_memory(local, self.position_on_host(), ranks as usize, shares_memory).into();
            call!(MPI_Comm_free(&mut local));
        }
        let cores = all.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        host.cores = cores.max(host.cores).min(host.quota.unwrap_or(usize::MAX).max(1));
        host.ranks = ranks as usize;
        let sharers = members.iter().filter(|&&[_, theirs]| theirs == view).count();
        (host, HostPosition { first: self.locality.ranks[0], sharers, number: self.position_on_host() })
    }

    /// The result is valid once `survey_host` has found the host's ranks.
    fn position_on_host(&self) -> usize {
        self.locality.ranks.partition_point(|&rank| rank < self.rank)
    }

    /// Returns rank 0's bytes on every rank. The call is collective, and is meant for short data.
    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut length = bytes.len() as i32;
        // SAFETY: each buffer has the length given.
        unsafe {
            call!(MPI_Bcast((&raw mut length).cast(), 1, ffi::RSMPI_INT32_T, 0, self.communicator.0));
            bytes.resize(length as usize, 0);
            call!(MPI_Bcast(bytes.as_mut_ptr().cast(), length, ffi::RSMPI_UINT8_T, 0, self.communicator.0));
        }
        bytes
    }

    /// Sends synchronously, so that rank 0 never holds more than one rank's report.
    pub fn send_to_root(&self, bytes: &[u8]) {
        let length = c_int::try_from(bytes.len()).expect("a rank's findings are limited");
        // SAFETY: the buffer has the length given.
        unsafe {
            call!(MPI_Ssend(bytes.as_ptr().cast(), length, ffi::RSMPI_UINT8_T, 0, RANK_REPORT_TAG, self.communicator.0))
        };
    }

    pub fn receive(&self, from: Rank) -> Vec<u8> {
        let from = from.0 as c_int;
        let communicator = self.communicator.0;
        let mut length = 0;
        let mut status = std::mem::MaybeUninit::<ffi::MPI_Status>::zeroed();
        // SAFETY: the buffer has the length of the message, which nothing else receives.
        unsafe {
            call!(MPI_Probe(from, RANK_REPORT_TAG, communicator, status.as_mut_ptr()));
            call!(MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut length));
            let mut bytes = vec![0_u8; length as usize];
            let start = bytes.as_mut_ptr().cast();
            let byte = ffi::RSMPI_UINT8_T;
            call!(MPI_Recv(start, length, byte, from, RANK_REPORT_TAG, communicator, status.as_mut_ptr()));
            bytes
        }
    }

    /// Returns a function that creates the transport on the thread that calls it. This call is collective. The current
    /// thread must not call MPI again until that thread is done.
    pub fn connector(&self) -> impl FnOnce() -> Box<dyn Transport> + Send + use<> {
        // SAFETY: the communicator is live.
        let communicator = unsafe { duplicate(self.communicator.0) };
        let locality = self.locality.clone();
        let queues = lock(&self.shared_memory).take();
        let size = self.size;
        move || {
            let whole = communicator;
            let shared_memory =
                queues.map(|(queues, regions)| SharedMemoryLinks::new(queues, locality.ranks.clone(), regions));
            Box::new(Endpoint::new(whole.0, size, locality, shared_memory))
        }
    }

    /// Ends the session collectively, after a successful job.
    pub fn close(mut self) {
        // SAFETY: the communicator is this session's own, and is not used again.
        unsafe { call!(MPI_Comm_free(&mut self.communicator.0)) };
    }

    /// Aborts the job with one report, even if all ranks fail in the same way: higher ranks wait longer, and the rank
    /// that reports tells the others not to. Only that rank runs `before_abort`.
    pub fn abort(&self, error: &Error, before_abort: impl FnOnce()) -> ! {
        let deadline = Instant::now() + REPORT_DELAY.mul_f64(self.rank.0 as f64 / (self.rank.0 + 4) as f64);
        let communicator = self.communicator.0;
        let mut heard = 0;
        // SAFETY: the messages are empty, and the process ends before their requests matter.
        unsafe {
            let any = ffi::RSMPI_ANY_SOURCE;
            let ignore = ffi::RSMPI_STATUS_IGNORE;
            loop {
                // The first probe may only make progress, without reporting the message that it has fetched.
                for _ in 0..2 {
                    ffi::MPI_Iprobe(any, REPORTED_TAG, communicator, &mut heard, ignore);
                }
                if heard != 0 || Instant::now() >= deadline {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            if heard != 0 {
                // The reporting rank's abort ends this process. A second abort would only add to the launcher's output.
                std::thread::sleep(Duration::from_secs(5));
                self.abort_now(error);
            }
            for peer in (0..self.size).filter(|&peer| peer != self.rank.0) {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                ffi::MPI_Isend(null(), 0, ffi::RSMPI_UINT8_T, peer as c_int, REPORTED_TAG, communicator, &mut request);
            }
        }
        before_abort();
        self.abort_now(error)
    }

    /// Ends the job without any other call to MPI, which a stuck rank may be inside.
    pub fn abort_now(&self, error: &Error) -> ! {
        error.report();
        // MPICH's launcher drops the output that it has not passed on by the abort.
        std::thread::sleep(Duration::from_millis(100));
        // SAFETY: MPI has been started, and this call does not return.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
        std::process::exit(1)
    }
}

/// Sets up the queues in shared memory, collectively over the ranks of a host. The ranks get queues only if all of them
/// want them and can open them. The flag in the result says whether the queues may carry regions.
///
/// # Safety
///
/// The communicator is live.
unsafe fn share_memory(host: ffi::MPI_Comm, own: usize, ranks: usize, is_wanted: bool) -> Option<(Queues, bool)> {
    let file = (own == 0 && ranks > 1 && is_wanted).then(|| Queues::create(ranks).ok()).flatten();
    let mut name = [0_u8; 64];
    let path = file.as_ref().map_or(&[][..], |file| file.path().as_os_str().as_bytes());
    name[..path.len()].copy_from_slice(path);
    // SAFETY: each buffer has the length given.
    unsafe {
        call!(MPI_Bcast(name.as_mut_ptr().cast(), name.len() as c_int, ffi::RSMPI_UINT8_T, 0, host));
        let path = OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default());
        let queues = is_wanted.then(|| Queues::open(path.as_ref(), own, ranks).ok()).flatten();
        let own = [queues.is_some(), !cuda_aware::is_reported()].map(u8::from);
        let mut all = [0_u8; 2];
        call!(MPI_Allreduce(own.as_ptr().cast(), all.as_mut_ptr().cast(), 2, ffi::RSMPI_UINT8_T, ffi::RSMPI_MIN, host));
        // The file is unlinked here, and its memory is freed when the last rank unmaps it.
        queues.filter(|_| all[0] == 1).map(|queues| (queues, all[1] == 1))
    }
}

/// # Safety
///
/// The communicator is live.
unsafe fn duplicate(original: ffi::MPI_Comm) -> MpiCommunicator {
    // SAFETY: by the contract; the copy is a local.
    unsafe {
        let mut copy = ffi::RSMPI_COMM_NULL;
        call!(MPI_Comm_dup(original, &mut copy));
        call!(MPI_Comm_set_errhandler(copy, ffi::RSMPI_ERRORS_RETURN));
        MpiCommunicator(copy)
    }
}

/// # Safety
///
/// MPI has been started.
unsafe fn from_fortran(handle: i32) -> Result<ffi::MPI_Comm> {
    let mut is_inter = 0;
    // SAFETY: any integer may be converted. For one that names nothing, Open MPI returns a null pointer, and MPICH a
    // handle that it checks itself. Both are valid values of the type.
    unsafe {
        let communicator = ffi::RSMPI_Comm_f2c(handle);
        if communicator == ffi::RSMPI_COMM_NULL || communicator == std::mem::zeroed() {
            return Err(error!(Launch, "cannot adopt {handle}: it is no communicator; pass what `MPI_Comm_c2f` gives"));
        }
        call!(MPI_Comm_test_inter(communicator, &mut is_inter));
        (is_inter == 0).then_some(communicator).ok_or_else(|| error!(Launch, "cannot adopt an intercommunicator"))
    }
}

/// # Safety
///
/// MPI has been started.
unsafe fn check_thread(on_another_thread: bool) -> Result<()> {
    let mut level = 0;
    let mut is_main = 0;
    // SAFETY: any thread may ask these.
    let is_allowed = unsafe {
        call!(MPI_Query_thread(&mut level));
        call!(MPI_Is_thread_main(&mut is_main));
        level >= ffi::RSMPI_THREAD_SERIALIZED || (is_main != 0 && !on_another_thread)
    };
    is_allowed.then_some(()).ok_or_else(|| {
        error!(
            Launch,
            "MPI was started below MPI_THREAD_SERIALIZED, so only the thread that started it may be a rank; call \
             `start` there in place of `run`, or ask for that level in `MPI_Init_thread`"
        )
    })
}

fn is_finalized() -> bool {
    let mut finalized = 0;
    // SAFETY: this may be asked at any time.
    unsafe { ffi::MPI_Finalized(&mut finalized) };
    finalized != 0
}

/// Finalising waits for all ranks, so a process that exits in the middle of a job skips it, and the launcher ends the
/// others.
extern "C" fn finalize() {
    if !MpiLock::is_taken() && !is_finalized() {
        // SAFETY: MPI has been started and no job is using it.
        unsafe { ffi::MPI_Finalize() };
    }
}

/// Returns one bit for each core that this process may run on, or no bits if the system does not say.
fn affinity() -> [u64; 16] {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut mask = [0; 16];
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel writes at most the size given.
    unsafe {
        libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast())
    };
    mask
}
