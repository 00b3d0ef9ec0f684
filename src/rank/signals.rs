//! The signals that ask a job to stop.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use tokio::sync::watch;

use crate::base::{Result, error};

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

    pub async fn forward(mut self, on_signal: impl Fn()) {
        while self.0.changed().await.is_ok() {
            on_signal();
        }
    }
}

/// A handler cannot be taken back. So where no job listens, this does what the signal would have done.
fn start_listener() -> io::Result<watch::Sender<()>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGUSR1])?;
    let heard = watch::Sender::new(());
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
