//! Asking a job to stop: each rank's flag, and the signals that raise it.

use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use tokio::sync::{Notify, watch};

use crate::base::{Result, error};
use crate::observe::Note;
use crate::rank::RankHandle;

/// Unlike a `watch` channel, it wakes its waiters in an order that is the same on every run.
#[derive(Default)]
pub(crate) struct StopFlag {
    raised: AtomicBool,
    waiters: Notify,
}

impl StopFlag {
    /// True the first time.
    pub fn raise(&self) -> bool {
        let is_news = !self.raised.swap(true, Ordering::SeqCst);
        self.waiters.notify_waiters();
        is_news
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::SeqCst)
    }
}

/// A wait for the flag, which stall reports know of.
struct Waiting(Arc<RankHandle>, usize);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.notes.remove(self.1);
    }
}

impl RankHandle {
    #[track_caller]
    pub fn stopping(self: &Arc<Self>) -> impl Future<Output = ()> + Send + use<> {
        let waiting = Waiting(self.clone(), self.notes.add(Note::AwaitsStop(Location::caller())));
        async move {
            let waiting = waiting;
            let raised = waiting.0.stop.waiters.notified();
            if !waiting.0.stop.is_raised() {
                raised.await;
            }
        }
    }
}

/// A job's ear for signals. One that comes before the ranks have started is kept for them.
pub(crate) struct Signals(watch::Receiver<()>);

/// Whether SIGINT has come since a job last began to listen.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

impl Signals {
    pub fn listen() -> Result<Self> {
        static HEARD: LazyLock<io::Result<watch::Sender<()>>> = LazyLock::new(start_listener);
        INTERRUPTED.store(false, Ordering::SeqCst);
        let heard = HEARD.as_ref().map_err(|cause| error!(Launch, "cannot listen for signals: {cause}"))?;
        Ok(Self(heard.subscribe()))
    }

    pub async fn stop(mut self, handle: Arc<RankHandle>) {
        while self.0.changed().await.is_ok() {
            handle.with_bridge(|bridge| bridge.stop(None));
        }
    }
}

/// A handler cannot be taken back. So where no job listens, this does what the signal would have done.
fn start_listener() -> io::Result<watch::Sender<()>> {
    let (mut signals, heard) =
        (signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGUSR1])?, watch::Sender::new(()));
    let tell = heard.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            let insists = signal == SIGINT && INTERRUPTED.swap(true, Ordering::SeqCst);
            if insists || tell.send(()).is_err() {
                let _ends_the_process = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    })?;
    Ok(heard)
}
