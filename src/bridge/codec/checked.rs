//! Writes a value as bincode would, for as long as each call agrees with what its reader will ask for.

use serde::ser::{
    SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple, SerializeTupleStruct,
    SerializeTupleVariant,
};
use serde::{Serialize, Serializer};

use super::disagreement::Disagreement;
use super::schema::{Schema, Slot, SlotKind};

/// bincode's reader recurses on the thread's own stack. So a value with more options, sequences, maps and enums than
/// this inside each other is left to the self-describing format.
const LEVELS: u32 = 64;

type Outcome<T = ()> = Result<T, Disagreement>;

/// After a disagreement, `bytes` holds part of the value.
#[inline(always)]
pub(crate) fn write<T: Serialize + ?Sized>(value: &T, schema: Schema, bytes: &mut Vec<u8>) -> Outcome {
    let output = &mut Output { bytes, slots: schema.slots, levels_left: LEVELS };
    value.serialize(Checked { slot: &schema.slots[0], output })
}

struct Output<'a> {
    bytes: &'a mut Vec<u8>,
    slots: &'a [Slot],
    levels_left: u32,
}

struct Checked<'a, 'b> {
    output: &'b mut Output<'a>,
    slot: &'a Slot,
}

#[inline(always)]
fn require(holds: bool) -> Outcome {
    if holds { Ok(()) } else { Err(Disagreement) }
}

impl<'a, 'b> Checked<'a, 'b> {
    #[inline(always)]
    fn put(&mut self, kind: SlotKind, bytes: &[u8]) -> Outcome {
        require(self.slot.kind == kind)?;
        self.output.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline(always)]
    fn put_with_length(mut self, kind: SlotKind, bytes: &[u8]) -> Outcome {
        self.put(kind, &(bytes.len() as u64).to_le_bytes())?;
        self.output.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline(always)]
    fn children(&self, kind: SlotKind) -> Outcome<&'a [Slot]> {
        let Slot { first, count, .. } = *self.slot;
        require(self.slot.kind == kind)?;
        self.output.slots.get(first..first + count).ok_or(Disagreement)
    }

    #[inline(always)]
    fn descend(&mut self) -> Outcome {
        self.output.levels_left = self.output.levels_left.checked_sub(1).ok_or(Disagreement)?;
        Ok(())
    }

    #[inline(always)]
    fn nested<T: Serialize + ?Sized>(mut self, value: &T) -> Outcome {
        self.descend()?;
        value.serialize(Checked { output: self.output, slot: self.slot })?;
        self.output.levels_left += 1;
        Ok(())
    }

    /// A skipped variant shifts the numbers that the reader has for those after it, so the names must match too.
    #[inline(always)]
    fn variant(self, number: u32, name: &str) -> Outcome<Self> {
        let slot = self.children(SlotKind::Enum)?.get(number as usize).filter(|slot| slot.name == name);
        self.output.bytes.extend_from_slice(&number.to_le_bytes());
        Ok(Self { slot: slot.ok_or(Disagreement)?, ..self })
    }

    #[inline(always)]
    fn fields(self, kind: SlotKind) -> Outcome<Fields<'a, 'b>> {
        Ok(Fields { slots: self.children(kind)?, output: self.output })
    }

    #[inline(always)]
    fn variant_fields(mut self, kind: SlotKind) -> Outcome<Fields<'a, 'b>> {
        self.descend()?;
        self.fields(kind)
    }

    #[inline(always)]
    fn items(mut self, kind: SlotKind) -> Outcome<Items<'a, 'b>> {
        let slots = self.children(kind)?;
        let start = self.output.bytes.len();
        self.descend()?;
        self.output.bytes.extend_from_slice(&[0; 8]);
        let (first, last) = slots.first().zip(slots.last()).ok_or(Disagreement)?;
        Ok(Items { output: self.output, first, last, start, count: 0 })
    }
}

macro_rules! numbers {
    ($($method:ident($number:ty): $kind:ident;)+) => {$(
        #[inline(always)]
        fn $method(mut self, number: $number) -> Outcome {
            self.put(SlotKind::$kind, &number.to_le_bytes())
        }
    )+};
}

impl<'a, 'b> Serializer for Checked<'a, 'b> {
    type Ok = ();
    type Error = Disagreement;
    type SerializeSeq = Items<'a, 'b>;
    type SerializeMap = Items<'a, 'b>;
    type SerializeTuple = Fields<'a, 'b>;
    type SerializeTupleStruct = Fields<'a, 'b>;
    type SerializeTupleVariant = Fields<'a, 'b>;
    type SerializeStruct = Fields<'a, 'b>;
    type SerializeStructVariant = Fields<'a, 'b>;

    numbers! {
        serialize_i8(i8): I8;
        serialize_i16(i16): I16;
        serialize_i32(i32): I32;
        serialize_i64(i64): I64;
        serialize_i128(i128): I128;
        serialize_u8(u8): U8;
        serialize_u16(u16): U16;
        serialize_u32(u32): U32;
        serialize_u64(u64): U64;
        serialize_u128(u128): U128;
        serialize_f32(f32): F32;
        serialize_f64(f64): F64;
    }

    #[inline(always)]
    fn serialize_bool(mut self, value: bool) -> Outcome {
        self.put(SlotKind::Bool, &[value.into()])
    }

    #[inline]
    fn serialize_char(mut self, value: char) -> Outcome {
        self.put(SlotKind::Char, value.encode_utf8(&mut [0; 4]).as_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Outcome {
        self.put_with_length(SlotKind::Str, value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Outcome {
        self.put_with_length(SlotKind::Bytes, value)
    }

    #[inline(always)]
    fn serialize_none(mut self) -> Outcome {
        self.put(SlotKind::Option, &[0])
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        let slot = self.children(SlotKind::Option)?.first().ok_or(Disagreement)?;
        self.output.bytes.push(1);
        Self { slot, ..self }.nested(value)
    }

    #[inline(always)]
    fn serialize_unit(self) -> Outcome {
        require(self.slot.kind == SlotKind::Unit)
    }

    #[inline(always)]
    fn serialize_unit_struct(self, _: &str) -> Outcome {
        self.serialize_unit()
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &str, number: u32, name: &str) -> Outcome {
        self.variant(number, name)?.serialize_unit()
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Outcome {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, number: u32, name: &str, value: &T) -> Outcome {
        self.variant(number, name)?.nested(value)
    }

    #[inline(always)]
    fn serialize_seq(self, _: Option<usize>) -> Outcome<Items<'a, 'b>> {
        self.items(SlotKind::Seq)
    }

    #[inline(always)]
    fn serialize_map(self, _: Option<usize>) -> Outcome<Items<'a, 'b>> {
        self.items(SlotKind::Map)
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Outcome<Fields<'a, 'b>> {
        self.fields(SlotKind::Tuple)
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Outcome<Fields<'a, 'b>> {
        self.fields(SlotKind::Tuple)
    }

    #[inline(always)]
    fn serialize_tuple_variant(self, _: &str, number: u32, name: &str, _: usize) -> Outcome<Fields<'a, 'b>> {
        self.variant(number, name)?.variant_fields(SlotKind::Tuple)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &str, _: usize) -> Outcome<Fields<'a, 'b>> {
        self.fields(SlotKind::Struct)
    }

    #[inline(always)]
    fn serialize_struct_variant(self, _: &str, number: u32, name: &str, _: usize) -> Outcome<Fields<'a, 'b>> {
        self.variant(number, name)?.variant_fields(SlotKind::Struct)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A sequence or a map. When it ends, its length is written at the offset `start`.
struct Items<'a, 'b> {
    output: &'b mut Output<'a>,
    /// The slots of a map's key and value. For a sequence, both are the element's slot.
    first: &'a Slot,
    last: &'a Slot,
    start: usize,
    count: u64,
}

impl SerializeSeq for Items<'_, '_> {
    type Ok = ();
    type Error = Disagreement;

    #[inline(always)]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome {
        self.count += 1;
        value.serialize(Checked { output: self.output, slot: self.first })
    }

    #[inline(always)]
    fn end(self) -> Outcome {
        self.output.bytes[self.start..][..8].copy_from_slice(&self.count.to_le_bytes());
        self.output.levels_left += 1;
        Ok(())
    }
}

impl SerializeMap for Items<'_, '_> {
    type Ok = ();
    type Error = Disagreement;

    #[inline(always)]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Outcome {
        self.serialize_element(key)
    }

    #[inline(always)]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome {
        value.serialize(Checked { output: self.output, slot: self.last })
    }

    #[inline(always)]
    fn end(self) -> Outcome {
        SerializeSeq::end(self)
    }
}

/// A tuple or a struct, with the slots that are still to be written.
struct Fields<'a, 'b> {
    output: &'b mut Output<'a>,
    slots: &'a [Slot],
}

impl Fields<'_, '_> {
    #[inline(always)]
    fn write<T: Serialize + ?Sized>(&mut self, name: Option<&str>, value: &T) -> Outcome {
        let slot = self.slots.split_off_first().ok_or(Disagreement)?;
        require(name.is_none_or(|name| slot.name == name))?;
        value.serialize(Checked { output: self.output, slot })
    }
}

macro_rules! fields {
    ($($trait:ident: $method:ident($($name:ident)?), levels $levels:literal;)+) => {$(
        impl $trait for Fields<'_, '_> {
            type Ok = ();
            type Error = Disagreement;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Outcome {
                self.write(None$(.or(Some($name)))?, value)
            }

            #[inline(always)]
            fn end(self) -> Outcome {
                self.output.levels_left += $levels;
                require(self.slots.is_empty())
            }
        }
    )+};
}

fields! {
    SerializeTuple: serialize_element(), levels 0;
    SerializeTupleStruct: serialize_field(), levels 0;
    SerializeTupleVariant: serialize_field(), levels 1;
    SerializeStruct: serialize_field(name), levels 0;
    SerializeStructVariant: serialize_field(name), levels 1;
}
