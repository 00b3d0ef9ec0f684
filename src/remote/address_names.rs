//! Encodes values for checkpoints, with their addresses replaced by names.
//!
//! A record is CBOR with field names, or MessagePack in checkpoint format 1. Unlike bincode, these can be read by a
//! later build, and reveal a mismatch of types. The numbers in an address are valid only in the job that made them, so
//! [`AddressNames`] translates them to and from the name of a group or an array and an index.

use std::cell::RefCell;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::{Place, Result, error, fingerprint};
use crate::bridge::{ActorId, Address, from_cbor, to_cbor};

/// A group or an array whose actors are being saved or restored.
pub(crate) struct NamedActors {
    pub kind: &'static str,
    pub name: String,
    pub actor: ActorId,
    pub index_of: Box<dyn Fn(Address) -> Option<usize>>,
    pub address_of: Box<dyn Fn(usize) -> Address>,
}

/// The groups and arrays of a checkpoint, whose addresses can be saved and restored.
#[derive(Clone)]
pub(crate) struct AddressNames {
    pub listed: Rc<[NamedActors]>,
    /// Whether the records being read are of format 1.
    pub reads_message_pack: bool,
    /// If this is set, any address is kept as it is, and is valid when it is read with the same number.
    pub job: Option<u64>,
}

/// A saved address: the kind and the name of the actor's group or array, and its index there. Any other actor has two
/// empty strings, and a fingerprint that keeps its address distinct, or else [`OF_JOB`], the address as JSON, and the
/// job's number.
type Saved = (String, String, usize);

const OF_JOB: &str = "job";

thread_local! {
    static IN_USE: RefCell<Option<AddressNames>> = const { RefCell::new(None) };
}

/// How deeply a value of format 1 may nest.
const MAX_DEPTH: usize = 256;

/// Encodes a value and decodes it again, since a checkpoint that cannot be restored must not replace an older one.
pub(crate) fn to_record<T: Serialize + DeserializeOwned>(value: &T, address_names: &AddressNames) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append_record(value, address_names, &mut bytes)?;
    from_record::<T>(&bytes, &AddressNames { reads_message_pack: false, ..address_names.clone() }).map(|_| bytes)
}

pub(crate) fn append_record<T: Serialize>(value: &T, address_names: &AddressNames, bytes: &mut Vec<u8>) -> Result<()> {
    let encoded = with_address_names(address_names, || to_cbor(value, bytes));
    encoded.map_err(|cause| error!(Encoding, "cannot save a `{}`: {cause}", std::any::type_name::<T>()))
}

pub(crate) fn from_record<T: DeserializeOwned>(bytes: &[u8], address_names: &AddressNames) -> Result<T> {
    let read = || {
        if !address_names.reads_message_pack {
            return from_cbor(bytes).map_err(|cause| cause.to_string());
        }
        let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
        deserializer.set_max_depth(MAX_DEPTH);
        T::deserialize(&mut deserializer).map_err(|cause| cause.to_string())
    };
    with_address_names(address_names, read)
        .map_err(|cause| error!(Encoding, "cannot restore a `{}`: {cause}", std::any::type_name::<T>()))
}

/// Runs `work`, during which serde on this thread translates addresses with `address_names`.
fn with_address_names<R>(address_names: &AddressNames, work: impl FnOnce() -> R) -> R {
    let _restores = scopeguard::guard(IN_USE.replace(Some(address_names.clone())), |previous| IN_USE.set(previous));
    work()
}

/// Returns the names in use, if this thread is saving or restoring a value.
#[inline]
pub(crate) fn address_names() -> Option<AddressNames> {
    IN_USE.try_with(|address_names| address_names.borrow().clone()).ok().flatten()
}

#[inline]
pub(crate) fn serialize<S: Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    let Some(address_names) = address_names() else { return address.serialize(serializer) };
    if let Some(job) = address_names.job {
        return (OF_JOB, serde_json::to_string(address).expect("an address is two numbers"), job).serialize(serializer);
    }
    let listed = address_names.listed.iter().find(|listed| listed.actor == address.actor);
    let named = listed.and_then(|listed| Some((listed.kind, &*listed.name, (listed.index_of)(*address)?)));
    named.unwrap_or_else(|| ("", "", fingerprint(address) as usize)).serialize(serializer)
}

#[inline]
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Address, D::Error> {
    let Some(address_names) = address_names() else { return Address::deserialize(deserializer) };
    let (kind, name, index) = Saved::deserialize(deserializer)?;
    if kind == OF_JOB && address_names.job == Some(index as u64) {
        return serde_json::from_str(&name).map_err(serde::de::Error::custom);
    }
    Ok(match address_names.listed.iter().find(|listed| listed.kind == kind && listed.name == name) {
        Some(listed) => (listed.address_of)(index),
        None => Address::new(Place::NOT_RESTORED, ActorId(fingerprint((kind, name, index)) >> 1)),
    })
}
