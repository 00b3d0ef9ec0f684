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
mod mailbox;
mod published;
mod state_access;
mod task;

pub(crate) use actor_host::ActorHost;
pub(crate) use delivery::Responder;
pub use delivery::{Delivery, Pausing};
pub(crate) use instance::{Encode, Instance, Intake, MessageSource, instance};
pub(crate) use mailbox::{Drained, Mailbox};
pub(crate) use published::Published;
pub use published::Wake;
pub(crate) use state_access::{Checkpointed, StateAccess};
pub(crate) use task::ActorTask;
