//! Encodes values as bytes, and decodes them. Only this module uses bincode.
//!
//! A *record* is a [`Header`] and a body. The large [`Bulk`](crate::Bulk)s of a value travel beside its record as
//! attachments, and so does a body that is too long for a frame.
//!
//! bincode writes no names and no types, so it misreads a value whose `Serialize` and `Deserialize` disagree on a
//! position. So while `checked` writes a user's value, it compares each call with the `schema` of the type that will
//! read it. At the first disagreement the value is written again as CBOR, and its header says so.

mod attached;
mod attachments;
mod cbor;
mod checked;
mod chunks;
mod disagreement;
mod methods;
mod record;
mod schema;
#[cfg(test)]
mod tests;

pub(crate) use attached::{AttachedBytes, bytes_of_vec};
pub(crate) use attachments::Attachments;
pub(crate) use cbor::{from_cbor, is_part_of, to_cbor};
pub(crate) use chunks::{Assembly, CHUNK, Chunk};
pub(crate) use record::{BATCH, Header, Parcel, Written, count_records, decode, records};
