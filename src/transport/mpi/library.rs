//! Starting and ending the MPI library, which a process can do only once, and the lock for its use.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::thread::ThreadId;
use std::time::Duration;

use mpi::ffi;

use super::check;
use super::communicator::MpiCommunicator;
use super::crashes::report_crashes;
use super::ulfm::Ulfm;
use crate::base::{Error, Notice, Result, ensure, error, lock};

/// Starts MPI unless that has been done, and checks that the rank's thread may call it. Returns the communicator with
/// the Fortran handle `adopted`, or else `MPI_COMM_WORLD`.
pub(super) fn start(_: &MpiLock, adopted: Option<i32>, on_another_thread: bool) -> Result<ffi::MPI_Comm> {
    ensure!(!is_finalized(), Launch, "MPI has been finalised, and cannot start again");
    // SAFETY: MPI is started before it is used, and any thread may ask for the level of thread support.
    unsafe {
        if output_of!(MPI_Initialized()) == 0 {
            ensure!(adopted.is_none(), Launch, "there is no communicator to adopt before `MPI_Init`");
            call!(MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_SERIALIZED, &mut 0));
            libc::atexit(finalize);
            // By default a loss would abort the job wherever MPI finds no other handler.
            if Ulfm::get().is_some() {
                call!(MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, ffi::RSMPI_ERRORS_RETURN));
                call!(MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, ffi::RSMPI_ERRORS_RETURN));
            }
        }
        static WATCHES: Once = Once::new();
        WATCHES.call_once(|| {
            libc::atexit(exit_in_job);
            Ulfm::get().inspect(|_| report_crashes());
        });
        let is_on_main = output_of!(MPI_Is_thread_main()) != 0 && !on_another_thread;
        let is_allowed = is_on_main || output_of!(MPI_Query_thread()) >= ffi::RSMPI_THREAD_SERIALIZED;
        ensure!(
            is_allowed,
            Launch,
            "MPI was started below MPI_THREAD_SERIALIZED, so only the thread that started it may be a rank; call \
                 `start` there in place of `run`, or ask for that level in `MPI_Init_thread`"
        );
        adopted.map_or(Ok(ffi::RSMPI_COMM_WORLD), |handle| from_fortran(handle))
    }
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
pub(super) struct MpiLock(());

impl MpiLock {
    pub fn take() -> Self {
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

pub(super) fn is_finalized() -> bool {
    // SAFETY: this may be asked at any time.
    unsafe { output_of!(MPI_Finalized()) != 0 }
}

/// MPICH aborts through `exit`, which is then not the program's own.
static IS_ABORTING: AtomicBool = AtomicBool::new(false);

/// Ends the job without any other call to MPI, which a stuck rank may be inside.
pub(super) fn abort(error: &Error) -> ! {
    IS_ABORTING.store(true, Ordering::SeqCst);
    error.report();
    // MPICH's launcher drops the output that it has not passed on by the abort.
    std::thread::sleep(Duration::from_millis(100));
    // SAFETY: MPI has been started, and the process ends here.
    unsafe {
        ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1);
        libc::_exit(1)
    }
}

pub(super) fn abort_for_loss(loss: &Error) -> ! {
    Notice::Lost.send();
    abort(loss)
}

/// With fault tolerance, the communicator of the ranks that have finished the last job.
static SURVIVORS: Mutex<Option<MpiCommunicator>> = Mutex::new(None);

/// Takes the communicator of a job that has ended. The call is collective.
pub(super) fn retire(communicator: MpiCommunicator, is_adopted: bool) {
    let is_kept = Ulfm::get().is_some() && !is_adopted;
    let unused = if is_kept { lock(&SURVIVORS).replace(communicator) } else { Some(communicator) };
    unused.into_iter().for_each(MpiCommunicator::free);
}

/// A launcher ends the job when a process exits in the middle of it. With fault tolerance it does not, so the process
/// aborts the job.
extern "C" fn exit_in_job() {
    if !lock(&JOBS).is_empty() && !is_finalized() && !IS_ABORTING.load(Ordering::SeqCst) {
        Notice::Failed.send();
        if Ulfm::get().is_some() {
            abort(&error!(Application, "a process has exited in the middle of its job"));
        }
    }
}

/// Finalising waits for all ranks, so a process that exits in the middle of a job skips it.
///
/// After a loss it can hang, and a launcher with fault tolerance does not need it. The survivors wait for each other
/// instead. That also shows a loss after the job, which may have taken its results along, and which the launcher would
/// report as a success.
extern "C" fn finalize() {
    if !lock(&JOBS).is_empty() || is_finalized() {
        return;
    }
    let Some(ulfm) = Ulfm::get() else {
        // SAFETY: MPI has been started, and no job is using it.
        unsafe { ffi::MPI_Finalize() };
        return;
    };
    if let Some(survivors) = lock(&SURVIVORS).take() {
        // SAFETY: the communicator is live.
        let agreed = check("MPIX_Comm_agree", || unsafe { (ulfm.agree)(survivors.raw, &mut 1) });
        agreed.unwrap_or_else(|loss| abort_for_loss(&loss.after("after the end of the job, ")));
    }
}
