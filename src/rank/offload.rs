//! Runs blocking work on another thread, while the rank goes on.

use std::panic::Location;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::handle::{Hold, RankHandle};
use super::settings::TransportKind;
use super::state::RankState;
use super::world::World;
use crate::base::{Error, Result, contain, error};
use crate::observe::Note;

/// In the simulator, work ends up to this many milliseconds after the call.
const LONGEST_DELAY: u64 = 3;
/// In real time, how long the simulator waits for work that has sent a message, and may be waiting for the reply.
const REPLY_WAIT: Duration = Duration::from_millis(50);

impl World {
    /// Runs blocking work on another thread, so that the rank's actors keep running. The work starts at once, and the
    /// job is not [quiet](Self::quiet) until it has ended. Remote addresses work on its thread.
    ///
    /// A panic is returned as an error, and fails the job if the program never receives it. In the simulator the work
    /// runs at a moment that the seed decides, while all ranks wait.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     let total = world.offload(|| (1..=1000_u64).sum::<u64>()).await?;
    ///     assert_eq!(total, 500_500);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn offload<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F> {
        offload(work)
    }
}

/// Like [`World::offload`], for the rank that runs on this thread. On any other thread the work goes to its runtime.
#[track_caller]
pub(crate) fn offload<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F> {
    let (sender, receiver) = oneshot::channel();
    if let Some(rank_state) = RankState::current() {
        let hold = Hold::noted(&rank_state.handle, Note::Offloaded(Location::caller()));
        let running = start(&rank_state, work);
        // A task of the rank releases the hold, so that the rank cannot seem idle before the caller has been woken.
        actix::spawn(async move {
            let outcome =
                running.await.map(|outcome| outcome.map_err(|panic| must_be_awaited(&rank_state.handle, panic)));
            drop(sender.send(outcome.flatten()));
            drop(hold);
        });
    } else {
        spawn_blocking(move || sender.send(contain(work)).is_ok());
    }
    async { receiver.await.map_err(|_| Error::ended())?.map_err(Error::awaited) }
}

/// The inner error is the work's panic.
fn start<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    rank_state: &RankState,
    work: F,
) -> impl Future<Output = Result<Result<T>>> + use<T, F> {
    let handle = rank_state.handle.clone();
    let served = handle.clone();
    let work = move || served.adopt_thread(|| contain(work));
    if handle.job.transport != TransportKind::Sim {
        return spawn_blocking(work).map_err(|_| Error::ended()).left_future();
    }
    let delay = tokio::time::sleep(Duration::from_millis(rank_state.draw(0..=LONGEST_DELAY).unwrap_or(0)));
    delay.then(async move |()| simulate(&handle, work).await).right_future()
}

fn must_be_awaited(handle: &RankHandle, panic: Error) -> Error {
    let panic = panic.after("offloaded work ").on_rank(handle.rank.0);
    let report = panic.clone();
    let status = handle.status.clone();
    panic.of_operation(handle.failures.add(Box::new(move || status.fail(report))))
}

/// Blocks the simulator until the work has ended, so that the run does not depend on real time. Only work that waits
/// for a reply runs beside the ranks.
async fn simulate<T: Send + 'static>(handle: &RankHandle, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let runtime = tokio::runtime::Handle::current();
    let thread = std::thread::Builder::new().name("offloaded".into()).spawn(move || {
        let _entered = runtime.enter();
        sender.send(work()).is_ok()
    });
    thread.map_err(|cause| error!(Limit, "cannot start a thread for offloaded work: {cause}"))?;
    loop {
        let has_sent = handle.commands.has_any();
        match receiver.recv_timeout(REPLY_WAIT) {
            Err(RecvTimeoutError::Timeout) if has_sent => break,
            Err(RecvTimeoutError::Timeout) => handle.heartbeat.beat(),
            ended => return ended.map_err(|_| Error::ended()),
        }
    }
    spawn_blocking(move || receiver.recv().ok()).await.ok().flatten().ok_or_else(Error::ended)
}
