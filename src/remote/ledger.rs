//! Values as checkpoints hold them.
//!
//! They are MessagePack with the names of their fields. Unlike what travels between ranks, that can be read by a later
//! build, and tells when it has another type. The numbers of an address mean something only in the job that made them,
//! so a *ledger* turns them into names.

use std::cell::RefCell;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::bridge::{ActorId, Address, fingerprint};
use crate::error::{Result, error};
use crate::rank::Rank;

/// A group or an array whose actors are being saved or restored.
pub(crate) struct Listed {
    pub kind: &'static str,
    pub name: String,
    pub actor: ActorId,
    pub index_of: Box<dyn Fn(Address) -> Option<usize>>,
    pub address_of: Box<dyn Fn(usize) -> Address>,
}

pub(crate) type Ledger = Rc<[Listed]>;

/// The kind and the name of its group or array, and its index there. Any other actor has empty ones, and a number that
/// keeps it apart from the rest.
type Saved = (String, String, usize);

thread_local! {
    static IN_USE: RefCell<Option<Ledger>> = const { RefCell::new(None) };
}

/// How deeply a value may nest.
const DEEPEST: usize = 256;

/// It is read back at once: what cannot be restored must not take the place of an older checkpoint.
pub(crate) fn to_record<T: Serialize + DeserializeOwned>(value: &T, ledger: &Ledger) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut serializer = rmp_serde::Serializer::new(&mut bytes).with_struct_map();
    let encoded = with_ledger(ledger, || value.serialize(&mut serializer));
    encoded.map_err(|cause| error!(Encoding, "cannot save a `{}`: {cause}", std::any::type_name::<T>()))?;
    from_record::<T>(&bytes, ledger).map(|_| bytes)
}

pub(crate) fn from_record<T: DeserializeOwned>(bytes: &[u8], ledger: &Ledger) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(DEEPEST);
    with_ledger(ledger, || T::deserialize(&mut deserializer))
        .map_err(|cause| error!(Encoding, "cannot restore a `{}`: {cause}", std::any::type_name::<T>()))
}

/// The addresses that `work` serialises or deserialises are those of a checkpoint.
fn with_ledger<R>(ledger: &Ledger, work: impl FnOnce() -> R) -> R {
    struct Before(Option<Ledger>);

    impl Drop for Before {
        fn drop(&mut self) {
            IN_USE.set(self.0.take());
        }
    }

    let _before = Before(IN_USE.replace(Some(ledger.clone())));
    work()
}

#[inline]
pub(crate) fn ledger() -> Option<Ledger> {
    IN_USE.try_with(|ledger| ledger.borrow().clone()).ok().flatten()
}

#[inline]
pub(super) fn serialize<S: Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    let Some(ledger) = ledger() else { return address.serialize(serializer) };
    let listed = ledger.iter().find(|listed| listed.actor == address.actor);
    let named = listed.and_then(|listed| Some((listed.kind, &*listed.name, (listed.index_of)(*address)?)));
    named.unwrap_or_else(|| ("", "", fingerprint(address) as usize)).serialize(serializer)
}

#[inline]
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Address, D::Error> {
    let Some(ledger) = ledger() else { return Address::deserialize(deserializer) };
    let (kind, name, index) = Saved::deserialize(deserializer)?;
    Ok(match ledger.iter().find(|listed| listed.kind == kind && listed.name == name) {
        Some(listed) => (listed.address_of)(index),
        None => Address { rank: Rank::NOT_RESTORED, actor: ActorId(fingerprint((kind, name, index)) >> 1) },
    })
}
