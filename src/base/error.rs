//! The crate's error type.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::diagnostics::print_diagnostic;
use super::unawaited::UnawaitedFailure;

/// A result whose error is ranktor's own, unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error. The closure of a job returns this, so that `?` works on everything.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, as a [kind](Error::kind) for programs and a sentence for people.
///
/// `Debug` prints the sentence too, so `main` can return this error.
#[derive(Clone, derive_more::Debug, Serialize, Deserialize)]
#[debug("{self}")]
pub struct Error(Box<Details>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    rank: Option<usize>,
    message: String,
    /// Set if a checkpoint is damaged, so that a restart can fall back to the previous one.
    is_damage: bool,
    #[serde(skip)]
    failure: Option<Arc<UnawaitedFailure>>,
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job could not start: a wrong setting, launcher or build.
    Launch,
    /// A rank panicked.
    Panic,
    /// The program's own error, from a closure or [`Error::application`].
    Application,
    /// The actor stopped before it answered, and may have begun to handle the request.
    Stopped,
    /// The actor had already stopped, and never received the request. Sending the request elsewhere is safe.
    Undelivered,
    /// The job has ended.
    Ended,
    /// A reply did not come within its [timeout](crate::Reply::timeout).
    Timeout,
    /// The job is deadlocked, or has waited past a limit that was set. The error says who waits for what.
    Stall,
    /// A rank was lost, and the job could not [survive](crate::RuntimeBuilder::survive) that, or has no checkpoint
    /// left.
    Lost,
    /// A value could not be serialised or deserialised.
    Encoding,
    /// Ranks disagree about a collective or a named thing.
    Mismatch,
    /// A documented limit was exceeded.
    Limit,
    /// There is not enough memory.
    Memory,
    /// An operation needs cells that a live view holds.
    Conflict,
    /// An argument is not valid.
    Invalid,
    /// There is no usable GPU, a kernel does not compile, or the GPU has failed.
    Device,
    /// A file could not be read, understood or written.
    File,
    /// The store of some entities has failed, or another job has written the same entity.
    Store,
    /// A solver has met a NaN or an infinity.
    NotFinite,
    /// A singular problem has no solution for its right-hand side.
    Incompatible,
    /// A solver has not reached its tolerance.
    NotConverged,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, rank: None, message: message.into(), is_damage: false, failure: None }))
    }

    /// Returns the error of a wait that the end of the job cuts short.
    pub(crate) fn ended() -> Self {
        Self::new(ErrorKind::Ended, "the job has ended")
    }

    /// Records the rank where the error happened. An error that came from another rank keeps that rank.
    pub(crate) fn on_rank(mut self, rank: usize) -> Self {
        self.0.rank.get_or_insert(rank);
        self
    }

    /// Appends text to the message.
    pub(crate) fn and(mut self, more: impl fmt::Display) -> Self {
        self.0.message += &more.to_string();
        self
    }

    /// Prepends text to the message.
    pub(crate) fn after(mut self, words: impl fmt::Display) -> Self {
        self.0.message = format!("{words}{}", self.0.message);
        self
    }

    pub(crate) fn of_operation(mut self, failure: Arc<UnawaitedFailure>) -> Self {
        self.0.failure = Some(failure);
        self
    }

    pub(crate) fn is_of_operation(&self) -> bool {
        self.0.failure.is_some()
    }

    /// Combines two causes of one operation's failure, and keeps the first one's message. Awaiting the result counts as
    /// having received both.
    pub(crate) fn combine(mut self, other: Self) -> Self {
        match (&self.0.failure, other.0.failure) {
            (Some(own), Some(other)) if own.is_pending() && !Arc::ptr_eq(own, &other) => other.was_awaited(),
            (_, other) => self.0.failure = other.or(self.0.failure),
        }
        self
    }

    /// Records that the program has received this error, so the job need not fail for the operation that caused it.
    pub(crate) fn awaited(mut self) -> Self {
        self.0.failure.take().inspect(|failure| failure.was_awaited());
        self
    }

    pub(crate) fn of_damage(mut self) -> Self {
        self.0.is_damage = true;
        self
    }

    pub(crate) fn is_damage(&self) -> bool {
        self.0.is_damage
    }

    /// Adapts one member's error for a multicast. Other members may have received the request, so it is not safe to
    /// send it again.
    pub(crate) fn of_one_member(mut self) -> Self {
        if self.0.kind == ErrorKind::Undelivered {
            self.0.kind = ErrorKind::Stopped;
        }
        self
    }

    /// Wraps an error of your own, or a text, with its chain of causes. A ranktor error keeps its kind.
    pub fn application(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => {
                let first: &dyn std::error::Error = &*other;
                Self::new(ErrorKind::Application, std::iter::successors(Some(first), |error| error.source()).join(": "))
            }
        }
    }

    /// Prints why the job ends.
    pub(crate) fn report(&self) {
        print_diagnostic(self);
    }

    /// Returns the class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the rank where the error happened. An error that ended a running job has one, unless it concerns all
    /// ranks.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = self.0.rank {
            write!(f, "rank {rank}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// This conversion lets `?` work on a request to a plain actix address.
impl From<actix::MailboxError> for Error {
    fn from(error: actix::MailboxError) -> Self {
        match error {
            actix::MailboxError::Closed => Self::new(ErrorKind::Stopped, "a local actor stopped before it answered"),
            actix::MailboxError::Timeout => Self::new(ErrorKind::Timeout, "a local actor did not answer in time"),
        }
    }
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::Error::new($crate::base::ErrorKind::$kind, format!($($message)+))
    };
}
pub(crate) use error;

/// Returns an [`Error`] of this kind and format string from the enclosing function, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let true = ($condition) else { return Err($crate::base::error!($($error)+)) };
    };
}
pub(crate) use ensure;
