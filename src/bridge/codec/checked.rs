//! Writes a value as bincode would, for as long as each call agrees with what its reader will ask for.

use serde::ser::{
    SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple, SerializeTupleStruct,
    SerializeTupleVariant,
};
use serde::{Serialize, Serializer};

use super::disagreement::Disagreement;
use super::methods::serialize_methods;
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
    fn put(self, kind: SlotKind, bytes: &[u8]) -> Outcome {
        require(self.slot.kind == kind)?;
        self.output.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline(always)]
    fn put_with_length(self, kind: SlotKind, bytes: &[u8]) -> Outcome {
        self.output.bytes.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
        self.put(kind, bytes)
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

    serialize_methods! {
        #[inline(always)] self;
        serialize_i8(number: i8) => self.put(SlotKind::I8, &number.to_le_bytes());
        serialize_i16(number: i16) => self.put(SlotKind::I16, &number.to_le_bytes());
        serialize_i32(number: i32) => self.put(SlotKind::I32, &number.to_le_bytes());
        serialize_i64(number: i64) => self.put(SlotKind::I64, &number.to_le_bytes());
        serialize_i128(number: i128) => self.put(SlotKind::I128, &number.to_le_bytes());
        serialize_u8(number: u8) => self.put(SlotKind::U8, &number.to_le_bytes());
        serialize_u16(number: u16) => self.put(SlotKind::U16, &number.to_le_bytes());
        serialize_u32(number: u32) => self.put(SlotKind::U32, &number.to_le_bytes());
        serialize_u64(number: u64) => self.put(SlotKind::U64, &number.to_le_bytes());
        serialize_u128(number: u128) => self.put(SlotKind::U128, &number.to_le_bytes());
        serialize_f32(number: f32) => self.put(SlotKind::F32, &number.to_le_bytes());
        serialize_f64(number: f64) => self.put(SlotKind::F64, &number.to_le_bytes());
        serialize_bool(value: bool) => self.put(SlotKind::Bool, &[value.into()]);
        serialize_none() => self.put(SlotKind::Option, &[0]);
        serialize_unit() => require(self.slot.kind == SlotKind::Unit);
        serialize_unit_struct(_: &str) => self.serialize_unit();
        serialize_unit_variant(_: &str, number: u32, name: &str) => self.variant(number, name)?.serialize_unit();
        serialize_newtype_struct<T>(_: &str, value: &T) => value.serialize(self);
        serialize_newtype_variant<T>(_: &str, number: u32, name: &str, value: &T) =>
            self.variant(number, name)?.nested(value);
        serialize_seq(_: Option<usize>) -> Items<'a, 'b> => self.items(SlotKind::Seq);
        serialize_map(_: Option<usize>) -> Items<'a, 'b> => self.items(SlotKind::Map);
        serialize_tuple(_: usize) -> Fields<'a, 'b> => self.fields(SlotKind::Tuple);
        serialize_tuple_struct(_: &str, _: usize) -> Fields<'a, 'b> => self.fields(SlotKind::Tuple);
        serialize_tuple_variant(_: &str, number: u32, name: &str, _: usize) -> Fields<'a, 'b> =>
            self.variant(number, name)?.variant_fields(SlotKind::Tuple);
        serialize_struct(_: &str, _: usize) -> Fields<'a, 'b> => self.fields(SlotKind::Struct);
        serialize_struct_variant(_: &str, number: u32, name: &str, _: usize) -> Fields<'a, 'b> =>
            self.variant(number, name)?.variant_fields(SlotKind::Struct);
    }

    serialize_methods! {
        #[inline] self;
        serialize_char(value: char) => self.put(SlotKind::Char, value.encode_utf8(&mut [0; 4]).as_bytes());
        serialize_str(value: &str) => self.put_with_length(SlotKind::Str, value.as_bytes());
        serialize_bytes(value: &[u8]) => self.put_with_length(SlotKind::Bytes, value);
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        let slot = self.children(SlotKind::Option)?.first().ok_or(Disagreement)?;
        self.output.bytes.push(1);
        Self { slot, ..self }.nested(value)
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
