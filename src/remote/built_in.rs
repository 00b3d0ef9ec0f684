//! Actors that every rank has at a fixed address, and starts when the first message for one comes.

use std::rc::Rc;

use crate::bridge::ActorId;
use crate::rank::RankState;

/// They register themselves, since the core knows nothing of them.
pub(crate) struct BuiltIn {
    pub actor: ActorId,
    pub start: fn(&Rc<RankState>),
}

inventory::collect!(BuiltIn);

impl BuiltIn {
    pub fn start(actor: ActorId) {
        let built_in = inventory::iter::<Self>().find(|built_in| built_in.actor == actor);
        (built_in.expect("all ranks run the build that has sent to it").start)(
            &RankState::current().expect("on its rank"),
        );
    }
}
