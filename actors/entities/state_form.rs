//! The two forms in which an entity's state is encoded.
//!
//! In memory it is a message's record. In a store it has to outlast builds and jobs, so it is self-describing CBOR: an
//! array of the format's version and the state, whose addresses hold only in the job that wrote it.

use std::any::{Any, type_name};
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::base::{Portable, Result, ensure, error};
use crate::bridge::{Parcel, decode, is_part_of};
use crate::rank::RankState;
use crate::remote::{AddressNames, append_record, from_record};

const VERSION: u8 = 1;
/// In CBOR, this byte starts an array of two items. A version below 24 is then one byte.
const PAIR: u8 = 0x82;
/// The largest stored state, in bytes.
const LARGEST: usize = 64 << 20;

/// Replaces a parcel's contents with the state of an actor whose type is erased. The second argument is its last state.
pub(super) type EncodeState = fn(&dyn Any, Option<&Parcel>, &mut Parcel) -> Result<()>;

pub(super) struct StateForm<A> {
    pub encode: EncodeState,
    pub decode: fn(&Parcel) -> Result<A>,
}

impl<A: Portable + 'static> StateForm<A> {
    pub const IN_MEMORY: Self = Self {
        encode: |actor, _, parcel| parcel.encode(0, downcast::<A>(actor)),
        decode: |parcel| decode(&parcel.record, parcel.attachments.clone()),
    };

    pub const STORED: Self = Self { encode: encode_stored::<A>, decode: decode_stored };
}

fn downcast<A: 'static>(actor: &dyn Any) -> &A {
    actor.downcast_ref().expect("the entities of one name have one type")
}

/// A key stays on one rank, so each rank can have its own number for the job.
fn names() -> AddressNames {
    let rank_state = RankState::current().expect("an entity is on its rank's thread");
    let job = || Some(RandomState::new().hash_one(SystemTime::now()));
    rank_state.service(|| AddressNames { listed: Default::default(), reads_message_pack: false, job: job() })
}

/// A new state is decoded again, since one that cannot be loaded must not replace an older one.
fn encode_stored<A: Portable + 'static>(actor: &dyn Any, last: Option<&Parcel>, parcel: &mut Parcel) -> Result<()> {
    parcel.record.clear();
    parcel.record.extend([PAIR, VERSION]);
    append_record(downcast::<A>(actor), &names(), &mut parcel.record)?;
    let length = parcel.record.len();
    ensure!(length <= LARGEST, Limit, "a `{}` takes {length} bytes, and a store's limit is 64 MiB", type_name::<A>());
    if last.is_some_and(|last| last.record == parcel.record) { Ok(()) } else { decode_stored::<A>(parcel).map(drop) }
}

/// Whether a state that was decoded and encoded again has nothing that the stored one lacks, such as a new field.
pub(super) fn adds_nothing(stored: &[u8], again: &[u8]) -> bool {
    let states = stored.strip_prefix(&[PAIR, VERSION]).zip(again.strip_prefix(&[PAIR, VERSION]));
    states.is_some_and(|(stored, again)| is_part_of(again, stored))
}

fn decode_stored<A: Portable>(parcel: &Parcel) -> Result<A> {
    match &parcel.record[..] {
        [PAIR, VERSION, state @ ..] => from_record(state, &names()),
        [PAIR, version @ 2..24, ..] => Err(error!(
            Encoding,
            "its state has the format version {version}, and this program reads up to {VERSION}; build it with a newer ranktor"
        )),
        _ => Err(error!(Encoding, "what the store has for it is not an entity's state")),
    }
}
