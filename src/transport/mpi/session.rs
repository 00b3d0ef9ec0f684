//! Starting, sharing and ending MPI, which a process can do only once.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use bytemuck::{Pod, bytes_of_mut};
use mpi::ffi;

use super::endpoint::{Endpoint, is_cuda_aware};
use super::pieces::{PeerLocality, eager_pieces};
use super::queues::Queues;
use super::shared_memory::SharedMemoryLinks;
use super::{RANK_REPORT_TAG, REPORTED_TAG, build};
use crate::base::{Error, Rank, Result, ensure, error, fingerprint, lock};
use crate::transport::Transport;
use crate::transport::host::{Host, HostPosition};

/// The longest that a failed rank waits to hear that another has reported.
const REPORT_DELAY: Duration = Duration::from_millis(400);

/// One job's use of MPI.
pub(crate) struct Session {
    communicator: MpiCommunicator,
    pub rank: Rank,
    pub size: usize,
    /// `survey_host` fills this in.
    locality: PeerLocality,
    /// `connector` takes these links for the transport.
    shared_memory: Mutex<Option<SharedMemoryLinks>>,
    _mpi_lock: MpiLock,
}

/// A communicator of ranktor's own, which is live until it is freed. All its methods are collective.
struct MpiCommunicator(ffi::MPI_Comm);

// SAFETY: a handle is valid on every thread, and the `MpiLock` with the launch order keeps calls from overlapping.
unsafe impl Send for MpiCommunicator {}

impl MpiCommunicator {
    /// # Safety
    ///
    /// The original is live.
    unsafe fn duplicate(original: ffi::MPI_Comm) -> Self {
        // SAFETY: by the contract.
        unsafe {
            let copy = output_of!(MPI_Comm_dup(original));
            call!(MPI_Comm_set_errhandler(copy, ffi::RSMPI_ERRORS_RETURN));
            Self(copy)
        }
    }

    /// Returns the communicator of the ranks on this host, which keep their order.
    fn split_by_host(&self) -> Self {
        // SAFETY: the communicator is live.
        Self(unsafe { output_of!(MPI_Comm_split_type(self.0, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL)) })
    }

    /// Overwrites `bytes` with those of rank 0. They must be equally long on all ranks.
    fn broadcast(&self, bytes: &mut [u8]) {
        // SAFETY: the buffer has the length given.
        unsafe { call!(MPI_Bcast(bytes.as_mut_ptr().cast(), bytes.len() as c_int, ffi::RSMPI_UINT8_T, 0, self.0)) };
    }

    /// Returns the value of each rank, in rank order.
    fn all_gather<T: Pod>(&self, own: T) -> Vec<T> {
        let length = size_of::<T>() as c_int;
        // SAFETY: the vector has room for each rank's value, and any bytes are a valid `T`.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            let mut all = vec![own; output_of!(MPI_Comm_size(self.0)) as usize];
            call!(MPI_Allgather((&raw const own).cast(), length, byte, all.as_mut_ptr().cast(), length, byte, self.0));
            all
        }
    }

    fn free(mut self) {
        // SAFETY: the communicator is live, and cannot be used again.
        unsafe { call!(MPI_Comm_free(&mut self.0)) };
    }
}

impl Session {
    /// Opens a session. The call is collective over the communicator with the Fortran handle `adopted`, or else over
    /// `MPI_COMM_WORLD`.
    pub fn open(adopted: Option<i32>, on_another_thread: bool) -> Result<Self> {
        let mpi_lock = MpiLock::take();
        ensure!(!is_finalized(), Launch, "MPI has been finalised, and cannot start again");
        // SAFETY: MPI is started before it is used, any thread may ask for the level of thread support, and the
        // communicator that is duplicated is live.
        unsafe {
            if output_of!(MPI_Initialized()) == 0 {
                ensure!(adopted.is_none(), Launch, "there is no communicator to adopt before `MPI_Init`");
                call!(MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_SERIALIZED, &mut 0));
                libc::atexit(finalize);
            }
            let is_on_main = output_of!(MPI_Is_thread_main()) != 0 && !on_another_thread;
            let is_allowed = is_on_main || output_of!(MPI_Query_thread()) >= ffi::RSMPI_THREAD_SERIALIZED;
            ensure!(
                is_allowed,
                Launch,
                "MPI was started below MPI_THREAD_SERIALIZED, so only the thread that started it may be a rank; call \
                 `start` there in place of `run`, or ask for that level in `MPI_Init_thread`"
            );
            let original = adopted.map_or(Ok(ffi::RSMPI_COMM_WORLD), |handle| from_fortran(handle))?;
            let communicator = MpiCommunicator::duplicate(original);
            Ok(Self {
                rank: Rank(output_of!(MPI_Comm_rank(communicator.0)) as usize),
                size: output_of!(MPI_Comm_size(communicator.0)) as usize,
                communicator,
                locality: PeerLocality::default(),
                shared_memory: Mutex::default(),
                _mpi_lock: mpi_lock,
            })
        }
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
        self.communicator.broadcast(bytes_of_mut(&mut first));
        (own == first).then_some(()).ok_or_else(|| {
            error!(Launch, "this rank runs another build of the program than rank 0; start one binary on all ranks")
        })
    }

    /// Finds out collectively which ranks share this host, and sets up their queues. A launcher binds each rank to some
    /// cores, so the host's cores are the union of its ranks' cores.
    pub fn survey_host(&mut self, shares_memory: bool) -> (Host, HostPosition) {
        let mut host = Host::detect();
        let local = self.communicator.split_by_host();
        let ranks = Vec::from_iter(local.all_gather(self.rank.0).into_iter().map(Rank));
        let masks = local.all_gather(affinity());
        let view = view_of_gpus(self.rank);
        let sharers = local.all_gather(view).into_iter().filter(|&theirs| theirs == view).count();
        let eager_pieces = local.all_gather(eager_pieces()).into_iter().fold(u8::MAX, u8::min);
        let number = ranks.partition_point(|&rank| rank < self.rank);
        self.shared_memory = share_memory(&local, number, &ranks, shares_memory).into();
        local.free();

        let union = (0..masks[0].len()).map(|word| masks.iter().fold(0, |union, mask| union | mask[word]));
        let cores = union.map(|word| word.count_ones() as usize).sum::<usize>();
        host.cores = cores.max(host.cores).min(host.quota.unwrap_or(usize::MAX).max(1));
        host.ranks = ranks.len();
        self.locality = PeerLocality { has_all_ranks: ranks.len() == self.size, ranks, eager_pieces };
        (host, HostPosition { first: self.locality.ranks[0], sharers, number })
    }

    /// Returns rank 0's bytes on every rank. The call is collective, and is meant for short data.
    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut length = bytes.len();
        self.communicator.broadcast(bytes_of_mut(&mut length));
        bytes.resize(length, 0);
        self.communicator.broadcast(&mut bytes);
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
        // SAFETY: the buffer has the length of the message, which nothing else receives.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            let mut status = output_of!(MPI_Probe(from, RANK_REPORT_TAG, communicator));
            let length = output_of!(MPI_Get_count(&status, byte));
            let mut bytes = vec![0_u8; length as usize];
            call!(MPI_Recv(bytes.as_mut_ptr().cast(), length, byte, from, RANK_REPORT_TAG, communicator, &mut status));
            bytes
        }
    }

    /// Returns a function that creates the transport on the thread that calls it. This call is collective. The current
    /// thread must not call MPI again until that thread is done.
    pub fn connector(&self) -> impl FnOnce() -> Box<dyn Transport> + Send + use<> {
        // SAFETY: the communicator is live.
        let communicator = unsafe { MpiCommunicator::duplicate(self.communicator.0) };
        let locality = self.locality.clone();
        let shared_memory = lock(&self.shared_memory).take();
        move || {
            let whole = communicator;
            Box::new(Endpoint::new(whole.0, locality, shared_memory))
        }
    }

    /// Ends the session collectively, after a successful job.
    pub fn close(self) {
        self.communicator.free();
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
/// want them and can open them.
fn share_memory(host: &MpiCommunicator, own: usize, ranks: &[Rank], is_wanted: bool) -> Option<SharedMemoryLinks> {
    let file = (own == 0 && ranks.len() > 1 && is_wanted).then(|| Queues::create(ranks.len()).ok()).flatten();
    let mut name = [0_u8; 64];
    let path = file.as_ref().map_or(&[][..], |file| file.path().as_os_str().as_bytes());
    name[..path.len()].copy_from_slice(path);
    host.broadcast(&mut name);
    let path = OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default());
    let queues = is_wanted.then(|| Queues::open(path.as_ref(), own, ranks.len()).ok()).flatten();
    let holds_on_all = |holds: bool| !host.all_gather(u8::from(holds)).contains(&0);
    let all_have_queues = holds_on_all(queues.is_some());
    let takes_regions = holds_on_all(!is_cuda_aware());
    // The file is unlinked here, and its memory is freed when the last rank unmaps it.
    Some(SharedMemoryLinks::new(queues.filter(|_| all_have_queues)?, ranks.to_vec(), takes_regions))
}

/// # Safety
///
/// MPI has been started.
unsafe fn from_fortran(handle: i32) -> Result<ffi::MPI_Comm> {
    // SAFETY: any integer may be converted. For one that names nothing, Open MPI returns a null pointer, and MPICH a
    // handle that it checks itself. Both are valid values of the type.
    unsafe {
        let communicator = ffi::RSMPI_Comm_f2c(handle);
        let is_null = communicator == ffi::RSMPI_COMM_NULL || communicator == std::mem::zeroed();
        ensure!(!is_null, Launch, "cannot adopt {handle}: it is no communicator; pass what `MPI_Comm_c2f` gives");
        ensure!(output_of!(MPI_Comm_test_inter(communicator)) == 0, Launch, "cannot adopt an intercommunicator");
        Ok(communicator)
    }
}

/// The thread that started the running jobs, listed once for each job.
static JOBS: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();

/// Only one thread of a process may call MPI at a time, so jobs that different threads start run one after another.
/// Jobs that one thread starts may overlap.
struct MpiLock(());

impl MpiLock {
    fn take() -> Self {
        let own = std::thread::current().id();
        let is_held_elsewhere = |jobs: &mut Vec<_>| jobs.first().is_some_and(|&thread| thread != own);
        ENDED.wait_while(lock(&JOBS), is_held_elsewhere).unwrap_or_else(PoisonError::into_inner).push(own);
        Self(())
    }
}

impl Drop for MpiLock {
    fn drop(&mut self) {
        lock(&JOBS).pop();
        ENDED.notify_all();
    }
}

fn is_finalized() -> bool {
    // SAFETY: this may be asked at any time.
    unsafe { output_of!(MPI_Finalized()) != 0 }
}

/// Finalising waits for all ranks, so a process that exits in the middle of a job skips it, and the launcher ends the
/// others.
extern "C" fn finalize() {
    if lock(&JOBS).is_empty() && !is_finalized() {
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

/// Returns a value that is equal for two processes of a host if they see the same GPUs. A launcher may show each rank
/// only its own.
fn view_of_gpus(rank: Rank) -> u64 {
    let variable = |name| std::env::var(name).ok();
    // With GPUs per task, Slurm may hide the other GPUs, so that every rank sees its own as number 0.
    let has_its_own = variable("SLURM_GPUS_PER_TASK").is_some()
        || variable("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu"));
    fingerprint((variable("CUDA_VISIBLE_DEVICES"), has_its_own.then_some(rank)))
}
