//! What a multicast needs of an array. The arrays themselves are in a later layer.

use actix::Message;
use serde::{Deserialize, Serialize};

use super::members::Indices;
use super::replies::{Acknowledgement, MemberReplies};
use crate::base::Result;
use crate::bridge::{ActorId, Address, Parcel};
use crate::remote::RemoteRecipient;

pub(crate) trait ElementAddresses {
    fn actor(&self) -> ActorId;

    fn len(&self) -> usize;

    fn address(&self, index: usize) -> Address;

    /// Fails if the array has been closed.
    fn check_open(&self) -> Result<()>;
}

/// A multicast from this rank's router to an array's local elements. With no parcel, it only asks for confirmation that
/// all earlier ones have arrived.
#[derive(Serialize, Deserialize)]
pub(crate) struct ElementMulticast {
    pub indices: Indices,
    pub parcel: Option<Parcel>,
    pub acknowledgement: Acknowledgement,
}

impl Message for ElementMulticast {
    type Result = Result<Option<Parcel>>;
}

impl ElementMulticast {
    /// This message's index in the `remote!` of `ArrayActor`, where an assertion checks it.
    pub const METHOD: u16 = 1;

    /// Returns the replies, unless no acknowledgement is wanted.
    pub fn send_to(self, array: Address) -> Option<MemberReplies> {
        let array = RemoteRecipient::new(array, Self::METHOD);
        if self.acknowledgement == Acknowledgement::Nothing {
            array.forward(self);
            return None;
        }
        let reply = array.forward_request(self);
        Some(Box::pin(async { reply.await? }))
    }
}
