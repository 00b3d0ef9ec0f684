//! Delivers remote messages to actors.
//!
//! A *hosted* actor is one whose actix context ranktor owns. Its [`ActorHost`] holds the actor and the context as an
//! [`Instance`], and is polled by an [`ActorTask`] or by an array's run queue. A future in the context, the *pump*,
//! drains a [`MessageSource`], and each message reaches its handler as a [`Delivery`].
//!
//! A *published* actor's context belongs to the user, so an actix envelope, [`Wake`], makes it drain its messages.

mod actor_host;
mod delivery;
mod instance;
mod lasting_addr;
mod mailbox;
mod published;
mod responder;
mod run_queue;
mod state_access;
mod task;

pub(crate) use actor_host::{ActorHost, Factory};
pub use delivery::{Delivery, Pausing};
pub(crate) use delivery::{ImmediateReply, run_future_as_handler};
pub(crate) use instance::{Encode, Instance, Intake, MessageSource, instance};
pub(crate) use lasting_addr::lasting_addr;
pub(crate) use mailbox::{Drained, Mailbox};
pub(crate) use published::Published;
pub use published::Wake;
pub(crate) use responder::{ReplyHolder, Responder};
pub(crate) use run_queue::{MAX_TIME, QueueWaker, RunQueue};
pub(crate) use state_access::{Checkpointed, Indexed, StateAccess};
pub(crate) use task::ActorTask;
