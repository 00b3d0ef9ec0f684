//! Starting, sharing and ending MPI, which a process can do only once.

use std::ffi::c_int;
use std::io::Read;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, TryLockError};
use std::time::{Duration, Instant};

use mpi::ffi;

use super::REPORTED_TAG;
use super::endpoint::Endpoint;
use crate::error::{Error, Result, error};
use crate::rank::Rank;
use crate::sync::lock;
use crate::transport::{Host, Transport};

/// Held for the whole of a job: jobs of one process take turns.
static TURN: Mutex<()> = Mutex::new(());

/// The longest that a failed rank waits to hear that another has reported.
const REPORT_DELAY: Duration = Duration::from_millis(400);

/// One job's use of MPI.
pub(crate) struct Session {
    communicator: Communicator,
    pub rank: Rank,
    pub size: usize,
    /// The ranks on this host, in order, once it is surveyed.
    neighbours: Vec<Rank>,
    _turn: MutexGuard<'static, ()>,
}

#[derive(Clone, Copy)]
struct Communicator(ffi::MPI_Comm);

// SAFETY: a handle is valid on every thread, and `TURN` with the launch order keeps calls from overlapping.
unsafe impl Send for Communicator {}

impl Session {
    /// Collective over all processes.
    pub fn open() -> Result<Self> {
        static START: Once = Once::new();
        let turn = lock(&TURN);
        let (mut rank, mut size, mut level, mut started) = (0, 0, 0, 0);
        // SAFETY: MPI is started before it is used, and every pointer is to a local of the right type.
        let communicator = unsafe {
            START.call_once(|| {
                call!(MPI_Initialized(&mut started));
                if started == 0 {
                    call!(MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_SERIALIZED, &mut level));
                    libc::atexit(finalize);
                }
            });
            call!(MPI_Query_thread(&mut level));
            if level < ffi::RSMPI_THREAD_SERIALIZED {
                return Err(error!(Launch, "this MPI does not allow MPI_THREAD_SERIALIZED, which ranktor needs"));
            }
            let mut communicator = ffi::RSMPI_COMM_NULL;
            call!(MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, &mut communicator));
            call!(MPI_Comm_set_errhandler(communicator, ffi::RSMPI_ERRORS_RETURN));
            call!(MPI_Comm_rank(communicator, &mut rank));
            call!(MPI_Comm_size(communicator, &mut size));
            Communicator(communicator)
        };
        Ok(Self { communicator, rank: Rank(rank as usize), size: size as usize, neighbours: Vec::new(), _turn: turn })
    }

    /// Collective. Messages carry no type information, so ranks of different builds would misread each other.
    pub fn check_builds(&self) -> Result<()> {
        static BUILD: LazyLock<std::io::Result<u64>> = LazyLock::new(hash_executable);
        let own = *BUILD.as_ref().map_err(|cause| error!(Launch, "cannot read this program's own file: {cause}"))?;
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

    /// Collective. A launcher binds each rank to some cores, so the host's cores are the union of its ranks'.
    pub fn survey_host(&mut self) -> Host {
        let (own, mut host) = (affinity(), Host::detect());
        let (mut all, mut ranks) = (own, 0);
        // SAFETY: all arrays have the lengths given, and the communicator is freed after its last use.
        unsafe {
            let (mut local, shared) = (ffi::RSMPI_COMM_NULL, ffi::RSMPI_COMM_TYPE_SHARED);
            call!(MPI_Comm_split_type(self.communicator.0, shared, 0, ffi::RSMPI_INFO_NULL, &mut local));
            call!(MPI_Comm_size(local, &mut ranks));
            let (from, to) = (own.as_ptr().cast(), all.as_mut_ptr().cast());
            call!(MPI_Allreduce(from, to, own.len() as c_int, ffi::RSMPI_UINT64_T, ffi::RSMPI_BOR, local));
            let (own_rank, mut members) = (self.rank.0 as u64, vec![0_u64; ranks as usize]);
            let (from, to) = ((&raw const own_rank).cast(), members.as_mut_ptr().cast());
            call!(MPI_Allgather(from, 1, ffi::RSMPI_UINT64_T, to, 1, ffi::RSMPI_UINT64_T, local));
            self.neighbours = members.into_iter().map(|rank| Rank(rank as usize)).collect();
            call!(MPI_Comm_free(&mut local));
        }
        let count = |mask: [u64; 16]| mask.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        // Fewer cores than the mask holds means a quota, which the ranks share.
        if host.cores == count(own) {
            host.cores = count(all);
        }
        host.ranks = ranks as usize;
        host
    }

    /// Makes the transport, on the thread that calls the result. This thread leaves MPI alone until that one is done.
    pub fn connector(&self) -> impl FnOnce() -> Box<dyn Transport> + Send + use<> {
        let (communicator, neighbours) = (self.communicator, self.neighbours.clone());
        move || {
            let whole = communicator;
            Box::new(Endpoint::new(whole.0, neighbours))
        }
    }

    /// Ends the job with one report, even if all ranks fail alike: higher ranks wait longer, and whoever reports
    /// tells the others not to.
    pub fn abort(&self, error: &Error) -> ! {
        let deadline = Instant::now() + REPORT_DELAY.mul_f64(self.rank.0 as f64 / (self.rank.0 + 4) as f64);
        let (communicator, mut heard) = (self.communicator.0, 0);
        // SAFETY: the messages are empty, and the process ends before their requests matter.
        unsafe {
            let (any, ignore) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_STATUS_IGNORE);
            loop {
                // The first probe may only move the word in from the network.
                for _ in 0..2 {
                    ffi::MPI_Iprobe(any, REPORTED_TAG, communicator, &mut heard, ignore);
                }
                if heard != 0 || Instant::now() >= deadline {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            if heard != 0 {
                // The reporter's abort ends this process. Another would only add to the launcher's noise.
                std::thread::sleep(Duration::from_secs(5));
                self.abort_now(error);
            }
            for peer in (0..self.size).filter(|&peer| peer != self.rank.0) {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                ffi::MPI_Isend(null(), 0, ffi::RSMPI_UINT8_T, peer as c_int, REPORTED_TAG, communicator, &mut request);
            }
        }
        self.abort_now(error)
    }

    /// Ends the job without any other call to MPI, which a stuck rank may be inside.
    pub fn abort_now(&self, error: &Error) -> ! {
        error.report();
        // SAFETY: MPI has been started, and this call does not come back.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
        std::process::exit(1)
    }
}

/// Finalising waits for all ranks, so a process that exits in the middle of a job leaves it to the launcher.
extern "C" fn finalize() {
    if matches!(TURN.try_lock(), Err(TryLockError::WouldBlock)) {
        return;
    }
    let mut finalized = 0;
    // SAFETY: MPI has been started and no job is using it.
    unsafe {
        ffi::MPI_Finalized(&mut finalized);
        if finalized == 0 {
            ffi::MPI_Finalize();
        }
    }
}

fn hash_executable() -> std::io::Result<u64> {
    let mut file = std::fs::File::open(std::env::current_exe()?)?;
    let (mut hasher, mut chunk) = (xxhash_rust::xxh3::Xxh3::new(), vec![0; 1 << 18]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(hasher.digest())
}

/// One bit for each core that this process may run on; none where the system does not say.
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
