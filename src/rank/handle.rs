//! The part of a rank that any thread can reach, and the holds that keep it from being quiet.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytesize::ByteSize;

use super::job::Job;
use super::settings::TransportKind;
use crate::base::{Error, ErrorKind, Rank, Result, SeededRng, SourceLine, UnawaitedFailures, error};
use crate::bridge::{Address, Bridge, Command, CommandQueue, RankStatus};
use crate::observe::{Note, Recorder};
use crate::transport::HostPosition;

/// Once this many bytes wait for the rank's thread, `try_send` from another thread reports `Full`.
const COMMAND_BYTES_LIMIT: u64 = 64 << 10;

/// Dereferences to the rank's [`RankStatus`].
#[derive(derive_more::Deref)]
pub(crate) struct RankHandle {
    #[deref(forward)]
    pub status: Arc<RankStatus>,
    pub job: Arc<Job>,
    pub commands: Arc<CommandQueue<Bridge>>,
    pub failures: UnawaitedFailures,
    command_bytes: AtomicU64,
}

impl RankHandle {
    /// Must be called on the rank's own thread, inside its tokio runtime.
    pub fn new(job: Arc<Job>, rank: Rank) -> Arc<Self> {
        let Job { settings, host, .. } = &*job;
        let is_simulated = job.transport == TransportKind::Sim;
        let is_traced = settings.trace.is_some();
        let start = (!is_simulated).then_some(job.start);
        let recorder = (is_traced || settings.stats).then(|| Recorder::new(rank, is_traced, start));
        let mut status = RankStatus::new(rank, job.size, job.status.clone(), recorder);
        status.topology = job.topology.clone();
        status.queue_limit = settings.queue_limit;
        status.is_crowded = host.ranks > host.cores || is_simulated;
        status.is_embedded = job.borrowed_thread.is_some();
        Arc::new(Self {
            status: Arc::new(status),
            job,
            commands: Arc::new(CommandQueue::new()),
            failures: UnawaitedFailures::default(),
            command_bytes: AtomicU64::new(0),
        })
    }

    pub fn has_ended(&self) -> bool {
        self.commands.is_closed()
    }

    /// Runs `command` in the next iteration of the progress loop.
    pub fn send_command(&self, command: Command<Bridge>) {
        self.commands.push(command);
        self.wake_progress();
    }

    pub fn position_on_host(&self) -> HostPosition {
        self.job.place.unwrap_or(HostPosition { first: Rank::ROOT, sharers: self.size, number: self.rank.0 })
    }

    /// Returns a seeded generator for choosing among orders that ranktor does not promise. Returns `None` except in a
    /// simulator whose delays vary.
    pub fn rng(&self, purpose: &str) -> Option<SeededRng> {
        self.job.settings.rng(self.job.transport, (self.rank, purpose))
    }

    /// Queues a message that another thread has encoded, for the rank's thread to send. Fails above the queue limit.
    pub fn send_message(self: Arc<Self>, cost: u64, send: impl FnOnce(&mut Bridge) + Send + 'static) -> Result<()> {
        // The cost is capped so that no single message reaches the limit by itself.
        let limit = self.queue_limit;
        let length = cost.min(limit / 2);
        if self.command_bytes.fetch_add(length, Ordering::Relaxed) > limit {
            self.command_bytes.fetch_sub(length, Ordering::Relaxed);
            return Err(error!(
                Limit,
                "other threads have sent more than {} while the rank's own was busy; use `feed`, which waits, or raise \
                 RANKTOR_QUEUE_LIMIT",
                ByteSize(limit)
            ));
        }
        self.clone().send_command(Box::new(move |bridge| {
            self.command_bytes.fetch_sub(length, Ordering::Relaxed);
            send(bridge);
        }));
        Ok(())
    }

    /// Like [`RankStatus::has_credit`], but also requires fewer than [`COMMAND_BYTES_LIMIT`] bytes of queued commands.
    pub fn has_room(&self, to: Address) -> Option<bool> {
        Some(self.has_credit(to)? && self.command_bytes.load(Ordering::Relaxed) < COMMAND_BYTES_LIMIT)
    }

    /// Makes this the error of the operation at `line`, which fails the job unless the program receives it. An error
    /// that comes from an earlier operation stays that operation's.
    pub fn must_be_awaited(&self, error: Error, line: &SourceLine) -> Error {
        if error.is_of_operation() || error.kind() == ErrorKind::Ended {
            return error;
        }
        let report = error.clone().after(format_args!("the device operation at {line} failed, and was not awaited: "));
        let status = self.status.clone();
        error.of_operation(self.failures.add(Box::new(move || status.fail(report))))
    }

    /// Waits until the job is asked to stop. Stall reports list this wait.
    #[track_caller]
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        let note = self.notes.add(Note::AwaitsStop(Location::caller()));
        let status = scopeguard::guard(self.status.clone(), move |status| status.notes.remove(note));
        async move { *status.stop_request.wait().await }
    }
}

/// A guard that keeps the job from being [quiet](crate::World::quiet), and so from ending. A hold can be sent to any
/// thread.
#[must_use = "a hold ends when it is dropped"]
#[derive(derive_more::Debug)]
#[debug("Hold on rank {}", handle.rank)]
pub struct Hold {
    handle: Arc<RankHandle>,
    note: Option<usize>,
}

impl Hold {
    /// Creates a hold that stall reports do not list, for work that they report in another way.
    pub(crate) fn new(handle: &Arc<RankHandle>) -> Self {
        handle.hold();
        Self { handle: handle.clone(), note: None }
    }

    pub(crate) fn noted(handle: &Arc<RankHandle>, note: Note) -> Self {
        handle.hold();
        Self { handle: handle.clone(), note: Some(handle.notes.add(note)) }
    }

    #[track_caller]
    pub(crate) fn by_user(handle: &Arc<RankHandle>) -> Self {
        Self::noted(handle, Note::Guard(Location::caller()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(note) = self.note {
            self.handle.notes.remove(note);
        }
        self.handle.release();
    }
}
