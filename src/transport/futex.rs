//! Lets one process wake another through a word of shared memory. Only Linux has the system call for that.
//!
//! A rank's thread sleeps in tokio, where it also waits for timers and sockets. So a second thread, the *watcher*,
//! waits on the word and wakes the rank's progress loop.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::JoinHandle;

use crate::base::lock;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
/// A peer has woken the rank, and its watcher has yet to pass that on.
const WOKEN: u32 = 2;
const ENDED: u32 = 3;

#[repr(transparent)]
pub(super) struct SleepFlag(AtomicU32);

impl SleepFlag {
    /// Wakes the flag's owner if it sleeps.
    #[inline(always)]
    pub fn wake(&self) {
        if self.0.load(SeqCst) == ASLEEP && self.0.compare_exchange(ASLEEP, WOKEN, SeqCst, Relaxed).is_ok() {
            self.futex(None);
        }
    }

    pub fn clear(&self) {
        self.0.store(AWAKE, Relaxed);
    }

    /// Blocks while the flag has the `expected` value. With `None`, wakes the thread that does so.
    #[cold]
    #[cfg(target_os = "linux")]
    fn futex(&self, expected: Option<u32>) {
        let (operation, value) = expected.map_or((libc::FUTEX_WAKE, 1), |value| (libc::FUTEX_WAIT, value));
        // SAFETY: the word is live and aligned, and a null pointer means no timeout.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, std::ptr::null::<libc::timespec>())
        };
    }

    #[cfg(not(target_os = "linux"))]
    fn futex(&self, _: Option<u32>) {}
}

struct Watched {
    flag: usize,
    _memory: Arc<dyn Send + Sync>,
    waker: Mutex<Option<Waker>>,
}

impl Watched {
    fn flag(&self) -> &SleepFlag {
        // SAFETY: by `Watcher::start`, the memory keeps the flag alive.
        unsafe { &*std::ptr::with_exposed_provenance(self.flag) }
    }

    fn watch(&self) {
        let flag = self.flag();
        loop {
            match flag.0.compare_exchange(WOKEN, AWAKE, SeqCst, SeqCst) {
                Ok(_) => { lock(&self.waker).take() }.into_iter().for_each(Waker::wake),
                Err(ENDED) => return,
                Err(state) => flag.futex(Some(state)),
            }
        }
    }
}

pub(super) struct Watcher {
    watched: Arc<Watched>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    /// Returns `None` if the system has no futexes, or no room for a thread.
    ///
    /// # Safety
    ///
    /// The flag stays valid for as long as `memory` lives.
    pub unsafe fn start(flag: &SleepFlag, memory: Arc<dyn Send + Sync>) -> Option<Self> {
        let flag = std::ptr::from_ref(flag).expose_provenance();
        let watched =
            cfg!(target_os = "linux").then(|| Arc::new(Watched { flag, _memory: memory, waker: None.into() }))?;
        let shared = watched.clone();
        let thread = std::thread::Builder::new().name("ranktor watcher".into()).spawn(move || shared.watch()).ok()?;
        Some(Self { watched, thread: Some(thread) })
    }

    /// Sets the flag. The next [`SleepFlag::wake`] wakes `waker`.
    pub fn sleep(&self, waker: &Waker) {
        *lock(&self.watched.waker) = Some(waker.clone());
        self.watched.flag().0.store(ASLEEP, SeqCst);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.watched.flag().0.store(ENDED, SeqCst);
        self.watched.flag().futex(None);
        let _never_panics = self.thread.take().map(JoinHandle::join);
    }
}
