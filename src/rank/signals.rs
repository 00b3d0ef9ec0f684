//! The signals that ask a job to stop.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use tokio::sync::watch;

use crate::base::{Result, error};

/// A job's subscription to signals. A signal that arrives before the ranks have started is kept for them, and
/// for those of each later attempt, which get a clone.
#[derive(Clone)]
pub(crate) struct Signals(watch::Receiver<()>);

/// Whether SIGINT has arrived since a job last began to listen.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

impl Signals {
    pub fn listen() -> Result<Self> {
        static LISTENER: LazyLock<io::Result<watch::Sender<()>>> = LazyLock::new(start_listener);
        INTERRUPTED.store(false, Ordering::SeqCst);
        let listener = LISTENER.as_ref().map_err(|cause| error!(Launch, "cannot listen for signals: {cause}"))?;
        Ok(Self(listener.subscribe()))
    }

    pub async fn forward(mut self, on_signal: impl Fn()) {
        while self.0.changed().await.is_ok() {
            on_signal();
        }
    }
}

/// Starts the thread that receives signals. A signal handler cannot be uninstalled, so the thread emulates the signal's
/// default action when no job listens. It does so for a second SIGINT too.
fn start_listener() -> io::Result<watch::Sender<()>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGUSR1, SIGUSR2])?;
    let listener = watch::Sender::new(());
    let sender = listener.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            let is_second_interrupt = signal == SIGINT && INTERRUPTED.swap(true, Ordering::SeqCst);
            if is_second_interrupt || sender.send(()).is_err() {
                let _ends_the_process = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    })?;
    Ok(listener)
}
