//! Actors that have a fixed address on every rank, and start when their first message arrives.

use std::rc::Rc;

use crate::bridge::ActorId;
use crate::rank::RankState;

/// A built-in actor registers itself through `inventory`, since this layer cannot name the layers above it.
pub(crate) struct BuiltIn {
    pub actor: ActorId,
    pub start: fn(&Rc<RankState>),
}

inventory::collect!(BuiltIn);

impl BuiltIn {
    pub fn start(actor: ActorId) {
        let built_in = inventory::iter::<Self>().find(|built_in| built_in.actor == actor);
        let start = built_in.expect("all ranks run the build that has sent to it").start;
        start(&RankState::current().expect("on its rank"));
    }
}
