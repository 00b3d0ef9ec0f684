//! Actors as other ranks see them: addresses, the actor host, groups, spawning, supervision and bulk data. This layer
//! uses the bridge and the rank's state.
//!
//! `send` is the sending side of a message, and `host` is the receiving side.

mod address_names;
mod built_in;
mod bulk;
mod combine;
mod group;
mod handle;
mod host;
mod message;
mod metrics;
mod send;
mod single;
mod spawner;
mod traits;

pub(crate) use address_names::{AddressNames, NamedActors, address_names, append_record, from_record, to_record};
pub(crate) use built_in::BuiltIn;
pub use bulk::Bulk;
pub use combine::{Combine, Max, Min, NotCombined, Replies, Sum};
pub use group::Group;
pub use handle::Handle;
pub(crate) use host::{
    ActorHost, ActorTask, Checkpointed, Drained, Encode, Factory, ImmediateReply, Indexed, Instance, Intake, MAX_TIME,
    Mailbox, MessageSource, QueueWaker, ReplyHolder, Responder, RunQueue, StateAccess, instance, run_future_as_handler,
};
pub use host::{Delivery, Pausing, Wake};
pub use message::RemoteMessage;
pub use send::{Credit, RemoteAddr, RemoteRecipient, Reply};
pub(crate) use spawner::start_spawner;
pub use spawner::{Candidate, NotSpawnable, Spawnable};
pub use traits::{Accepts, Remote};
pub(crate) use traits::{Hostable, actor_type, register_named};

/// Lets a handler return a `$name<T>` directly, with no `MessageResult` around it.
macro_rules! is_own_response {
    ($name:ident) => {
        impl<T: 'static, A: actix::Actor, M: actix::Message<Result = Self>> actix::dev::MessageResponse<A, M>
            for $name<T>
        {
            fn handle(self, _: &mut A::Context, sender: Option<actix::dev::OneshotSender<Self>>) {
                if let Some(sender) = sender {
                    let _may_have_left = sender.send(self);
                }
            }
        }
    };
}
use is_own_response;
