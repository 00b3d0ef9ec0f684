//! Records, and the parcels that hold them with their attachments.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use bincode::BorrowDecode;
use bincode::config::{self, Config};
use bincode::de::read::{Reader, SliceReader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::serde::BorrowCompat;
use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::attached::{AttachedBytes, Raw};
use super::attachments::{Attachments, collecting, offering};
use super::cbor::{from_cbor, start_of_cbor, to_cbor};
use super::checked;
use super::schema::Schema;
use crate::base::{Error, Result, error};
use crate::bridge::address::RequestId;

/// The largest size of a body, in bytes.
const BODY_LIMIT: usize = 2 << 30;

/// What a message costs in credit beyond its bytes, so that a flood of empty ones is bounded too.
const OVERHEAD: u64 = 16;

/// Without a limit, a misread length would abort the process.
fn settings() -> impl Config {
    config::standard().with_fixed_int_encoding().with_limit::<{ 2 * BODY_LIMIT }>()
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// One more than the request's id, or 0 if no reply is wanted.
    request: u32,
    /// The number of attachments, combined with the flag [`Self::CBOR`].
    attachments: u32,
    /// The length of the body, or [`Self::ATTACHED`].
    length: u16,
    /// Which of the actor's message types this is.
    pub method: u16,
}

impl Header {
    pub const NONE: Self = Self { request: 0, attachments: 0, length: 0, method: 0 };
    const SIZE: usize = size_of::<Self>();
    /// The body is the last attachment.
    const ATTACHED: u16 = u16::MAX;
    /// The body is CBOR, and not bincode.
    const CBOR: u32 = 1 << 31;

    #[inline]
    pub fn of(record: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&record[..Self::SIZE])
    }

    #[inline]
    pub fn record_length(self) -> usize {
        Self::SIZE + if self.length == Self::ATTACHED { 0 } else { usize::from(self.length) }
    }

    #[inline]
    pub fn request(self) -> Option<RequestId> {
        self.request.checked_sub(1).map(RequestId)
    }

    pub fn asking(self, request: Option<RequestId>) -> Self {
        Self { request: request.map_or(0, |request| request.0 + 1), ..self }
    }

    #[inline]
    pub fn attachments(self) -> usize {
        (self.attachments & !Self::CBOR) as usize
    }

    #[inline]
    pub(super) fn is_cbor(self) -> bool {
        self.attachments & Self::CBOR != 0
    }

    /// Returns the credit that the message costs, not counting its attachments.
    #[inline]
    pub fn cost(self) -> u64 {
        Self::cost_of(self.record_length())
    }

    #[inline]
    pub fn cost_of(record_length: usize) -> u64 {
        OVERHEAD + record_length as u64
    }
}

/// Returns the headers of records that lie end to end.
pub(crate) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Header> {
    std::iter::from_fn(move || {
        let header = (!bytes.is_empty()).then(|| Header::of(bytes))?;
        bytes = &bytes[header.record_length()..];
        Some(header)
    })
}

/// Counts consecutive records and their attachments. Returns `None` if the last record is truncated.
#[inline]
pub(crate) fn count_records(mut bytes: &[u8]) -> Option<(usize, usize)> {
    let mut count = 0;
    let mut attachments = 0;
    while !bytes.is_empty() {
        let header = Header::of(bytes.get(..Header::SIZE)?);
        // In a run of equally long records, finding the next one need not wait for the load of this one's header.
        let length = header.record_length();
        let mut next = Some(header);
        while let Some(alike) = next {
            bytes = bytes.get(length..)?;
            count += 1;
            attachments += alike.attachments();
            next = bytes.get(..Header::SIZE).map(Header::of).filter(|next| next.length == header.length);
        }
    }
    Some((count, attachments))
}

/// Unlike `io::Write`, this writer is inlined, so that writing a number is one store.
struct Append<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Append<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), bincode::error::EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// A value that has been written, and has no header yet.
pub(crate) struct Written {
    /// False if the value turned out to need the self-describing format.
    is_whole: bool,
    attachments: Attachments,
}

impl Written {
    /// Whether the bytes that were written are all there is to the value.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.is_whole && self.attachments.is_empty()
    }
}

/// One encoded value.
#[derive(Clone, Default)]
pub(crate) struct Parcel {
    pub record: Vec<u8>,
    pub attachments: Attachments,
}

impl Parcel {
    /// Returns an empty parcel that can take a small value without growing.
    pub fn roomy() -> Self {
        Self { record: Vec::with_capacity(64), attachments: Attachments::NONE }
    }

    pub fn of<T: Serialize + DeserializeOwned>(value: &T) -> Result<Self> {
        Self::read_as::<T>(value)
    }

    /// Encodes a value that borrows what its reader `R` will own.
    pub fn read_as<R: DeserializeOwned>(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let mut parcel = Self::roomy();
        parcel.encode_as::<R>(0, value)?;
        Ok(parcel)
    }

    /// Encodes one of ranktor's own types, which always encode and need no schema check.
    pub fn of_own<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut parcel = Self::roomy();
        parcel.begin();
        let (written, attachments) =
            collecting(|| bincode::serde::encode_into_writer(value, Append(&mut parcel.record), settings()));
        written.expect("ranktor's own types can be serialised");
        parcel.finish(0, 0, attachments, type_name::<T>()).expect("ranktor's own values are small");
        parcel
    }

    /// Replaces the contents, keeping the allocation.
    #[inline(always)]
    pub fn encode<T: Serialize + DeserializeOwned>(&mut self, method: u16, value: &T) -> Result<()> {
        self.encode_as::<T>(method, value)
    }

    #[inline(always)]
    fn encode_as<R: DeserializeOwned>(&mut self, method: u16, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let written = self.write_after::<R>(0, Header::NONE, value);
        self.complete::<R>(written, method, value)
    }

    /// Writes a value after the first `start` bytes, behind a provisional header.
    #[inline(always)]
    pub fn write_after<R: DeserializeOwned>(
        &mut self,
        start: usize,
        header: Header,
        value: &(impl Serialize + ?Sized),
    ) -> Written {
        let schema = Schema::of::<R>();
        self.record.truncate(start);
        self.record.extend_from_slice(bytemuck::bytes_of(&header));
        let (outcome, attachments) = collecting(
            #[inline(always)]
            || checked::write(value, schema, &mut self.record),
        );
        Written { is_whole: outcome.is_ok(), attachments }
    }

    /// Makes a record of a [plain](Written::is_plain) value that was written at `start`, and is at most [`BATCH`] long.
    /// `header` is its provisional header, which is corrected if it has to be.
    #[inline(always)]
    pub fn complete_in_place(&mut self, start: usize, header: &mut Header, method: u16) {
        let length = (self.record.len() - start - Header::SIZE) as u16;
        if header.length != length || header.method != method {
            *header = Header { length, method, ..Header::NONE };
            self.record[start..][..Header::SIZE].copy_from_slice(bytemuck::bytes_of(header));
        }
    }

    /// Makes the parcel that of a value which was written at its start.
    #[inline(always)]
    pub fn complete<R>(&mut self, written: Written, method: u16, value: &(impl Serialize + ?Sized)) -> Result<()> {
        match written.is_whole {
            true => self.finish(method, 0, written.attachments, type_name::<R>()),
            false => self.encode_as_cbor::<R>(method, value),
        }
    }

    #[cold]
    fn encode_as_cbor<R>(&mut self, method: u16, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.begin();
        let (written, attachments) = collecting(|| to_cbor(value, &mut self.record));
        written.map_err(|cause| encoding_error::<R>("serialise", &cause))?;
        self.finish(method, Header::CBOR, attachments, type_name::<R>())
    }

    #[inline(always)]
    fn begin(&mut self) {
        self.record.clear();
        self.record.extend_from_slice(&[0; Header::SIZE]);
    }

    #[inline(always)]
    fn finish(&mut self, method: u16, format: u32, attachments: Attachments, name: &str) -> Result<()> {
        self.attachments = attachments;
        let length = match self.record.len() - Header::SIZE {
            length @ ..=BATCH => length as u16,
            _ => self.attach_body(name)?,
        };
        self.set_header(Header { length, method, request: 0, attachments: self.attachments.len() as u32 | format });
        Ok(())
    }

    #[cold]
    fn attach_body(&mut self, name: &str) -> Result<u16> {
        let record = std::mem::replace(&mut self.record, vec![0; Header::SIZE]);
        if record.len() > BODY_LIMIT {
            let length = record.len();
            return Err(error!(
                Limit,
                "a `{name}` takes {length} bytes and the limit is 2 GiB; put its data in a `Bulk`"
            ));
        }
        self.attachments.push(Bytes::from(record).slice(Header::SIZE..));
        Ok(Header::ATTACHED)
    }

    #[inline]
    fn set_header(&mut self, header: Header) {
        self.record[..Header::SIZE].copy_from_slice(bytemuck::bytes_of(&header));
    }

    pub fn set_request(&mut self, request: RequestId) {
        self.set_header(Header::of(&self.record).asking(Some(request)));
    }

    #[inline]
    pub fn cost(&self) -> u64 {
        Header::of(&self.record).cost() + self.attachments.size()
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.record, self.attachments)
    }

    pub fn decode_own<T: DeserializeOwned>(self) -> T {
        self.decode().expect("ranktor's own types can be deserialised")
    }

    /// Reads only the first part of a tuple, which holds no `Bulk`.
    pub fn peek<'a, T: Deserialize<'a>>(&'a self) -> T {
        let body = match self.attachments.iter().last() {
            Some(body) if Header::of(&self.record).length == Header::ATTACHED => body,
            _ => &self.record[Header::SIZE..],
        };
        let first = match Header::of(&self.record).is_cbor() {
            true => start_of_cbor(body).ok(),
            false => bincode::serde::borrow_decode_from_slice(body, settings()).ok().map(|(first, _)| first),
        };
        first.expect("ranktor's own types can be deserialised")
    }
}

/// A parcel can be nested in another value. Its attachments remain attachments.
impl Serialize for Parcel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let attachments =
            Vec::from_iter(self.attachments.iter().map(|bytes| AttachedBytes(bytes.clone(), PhantomData::<u8>)));
        (Raw(&self.record), attachments).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parcel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (record, attached) = <(&[u8], Vec<AttachedBytes<u8>>)>::deserialize(deserializer)?;
        let mut attachments = Attachments::NONE;
        attached.into_iter().for_each(|bytes| attachments.push(bytes.0));
        Ok(Self { record: record.into(), attachments })
    }
}

/// Decodes one whole record.
#[inline(always)]
pub(crate) fn decode<T: DeserializeOwned>(record: &[u8], attachments: Attachments) -> Result<T> {
    let is_plain = attachments.is_empty() && !Header::of(record).is_cbor();
    if is_plain { decode_body(&record[Header::SIZE..]) } else { decode_any(record, attachments).map(|value| *value) }
}

/// The value is boxed, since otherwise a plain one would pass through the same stack slot, and not stay in registers.
#[inline(never)]
fn decode_any<T: DeserializeOwned>(record: &[u8], mut attachments: Attachments) -> Result<Box<T>> {
    let header = Header::of(record);
    let attached = if header.length == Header::ATTACHED { attachments.pop_last() } else { None };
    let body = attached.as_deref().unwrap_or(&record[Header::SIZE..]);
    offering(attachments, || match header.is_cbor() {
        true => from_cbor(body).map_err(|cause| encoding_error::<T>("deserialise", &cause)),
        false => decode_body(body),
    })
    .map(Box::new)
}

#[inline(always)]
fn decode_body<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut decoder = DecoderImpl::new(SliceReader::new(body), settings(), ());
    // What is left of the limit is about the body's length, so a misread length allocates no more than that.
    let limited = decoder.claim_bytes_read((2 * BODY_LIMIT).saturating_sub(2 * body.len() + 64));
    let value = limited.and_then(|()| BorrowCompat::<T>::borrow_decode(&mut decoder));
    match value.map_err(|cause| encoding_error::<T>("deserialise", &cause))? {
        BorrowCompat(value) if decoder.reader().peek_read(1).is_none() => Ok(value),
        _ => Err(left_over::<T>(decoder.reader(), body.len())),
    }
}

#[cold]
fn left_over<T>(reader: &mut SliceReader<'_>, length: usize) -> Error {
    let left = (1..).take_while(|&count| reader.peek_read(count).is_some()).count();
    encoding_error::<T>("deserialise", &format!("it read {} of {length} bytes", length - left))
}

#[cold]
fn encoding_error<T: ?Sized>(verb: &str, cause: &dyn fmt::Display) -> Error {
    error!(Encoding, "cannot {verb} a `{}`: {cause}", type_name::<T>())
}

/// Records are batched into frames of about this many bytes.
pub(crate) const BATCH: usize = 16 << 10;
