//! Actors as other ranks see them: addresses, inboxes, groups, supervision and bulk data. It uses the bridge and the rank's node.

mod actor_types;
mod addr;
mod built_in;
mod bulk;
mod combine;
mod delivery;
mod group;
mod handle;
mod hosting;
mod inbox;
mod ledger;
mod lodging;
mod outbox;
mod published;
mod reply;
mod resident;
mod spawner;
mod supervisor;
mod traits;
mod unfinished;
mod visit;

pub(crate) use actor_types::{ActorType, ActorTypes};
pub use addr::{RemoteAddr, RemoteRecipient};
pub(crate) use built_in::BuiltIn;
pub use bulk::Bulk;
pub(crate) use bulk::Raw;
pub use combine::{Combine, Folder, Max, Min, NotCombined, Replies, Sum};
pub use delivery::{Delivery, Pausing};
pub(crate) use delivery::{Names, in_hand, take_in_hand};
pub use group::Group;
pub use handle::Handle;
pub(crate) use inbox::{Inbox, PROBE, UNPUBLISH, WATCH};
pub(crate) use ledger::{Ledger, Listed, from_record, ledger, to_record};
pub(crate) use lodging::{Lodging, Tenant};
pub use published::{Sentinel, Wake};
pub use reply::{Credit, Reply};
pub(crate) use resident::Resident;
pub(crate) use spawner::start_spawner;
pub use spawner::{Candidate, NotSpawnable, Spawnable};
pub use traits::{Accepts, Remote, RemoteMessage};
pub(crate) use unfinished::Unfinished;
pub(crate) use visit::{Visit, Visited};

/// Lets a handler return a `$name<T>` as it is.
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
