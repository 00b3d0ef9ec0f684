//! The two forms in which an entity's state is encoded.
//!
//! In memory it is a message's record. In a store it has to outlast builds and jobs, so it is self-describing CBOR: an
//! array of the format's version and the state, in which addresses lead nowhere.

use std::any::{Any, type_name};

use crate::base::{Portable, Result, ensure, error};
use crate::bridge::{Parcel, decode};
use crate::remote::{AddressNames, from_record, to_record};

const VERSION: u8 = 1;
/// In CBOR, this byte starts an array of two items. A version below 24 is then one byte.
const PAIR: u8 = 0x82;
/// The largest stored state, in bytes.
const LARGEST: usize = 64 << 20;

/// Replaces a parcel's contents with the state of an actor whose type is erased.
pub(super) type EncodeState = fn(&dyn Any, &mut Parcel) -> Result<()>;

pub(super) struct StateForm<A> {
    pub encode: EncodeState,
    pub decode: fn(&Parcel) -> Result<A>,
}

impl<A: Portable + 'static> StateForm<A> {
    pub const IN_MEMORY: Self = Self {
        encode: |actor, parcel| parcel.encode(0, downcast::<A>(actor)),
        decode: |parcel| decode(&parcel.record, parcel.attachments.clone()),
    };

    pub const STORED: Self = Self { encode: encode_stored::<A>, decode: decode_stored };
}

fn downcast<A: 'static>(actor: &dyn Any) -> &A {
    actor.downcast_ref().expect("the entities of one name have one type")
}

fn no_names() -> AddressNames {
    AddressNames { listed: Default::default(), reads_message_pack: false }
}

fn encode_stored<A: Portable + 'static>(actor: &dyn Any, parcel: &mut Parcel) -> Result<()> {
    let state = to_record(downcast::<A>(actor), &no_names())?;
    let length = state.len();
    ensure!(length <= LARGEST, Limit, "a `{}` takes {length} bytes, and a store's limit is 64 MiB", type_name::<A>());
    parcel.record.clear();
    parcel.record.extend([PAIR, VERSION]);
    parcel.record.extend(state);
    Ok(())
}

fn decode_stored<A: Portable>(parcel: &Parcel) -> Result<A> {
    match &parcel.record[..] {
        [PAIR, VERSION, state @ ..] => from_record(state, &no_names()),
        [PAIR, version @ 2..24, ..] => Err(error!(
            Encoding,
            "its state has the format version {version}, and this program reads up to {VERSION}; build it with a newer ranktor"
        )),
        _ => Err(error!(Encoding, "what the store has for it is not an entity's state")),
    }
}
