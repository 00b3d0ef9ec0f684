//! Encodes values as CBOR.

use serde::ser::{
    SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple, SerializeTupleStruct,
    SerializeTupleVariant,
};
use serde::{Serialize, Serializer};

use super::{
    ARRAY, BIG_NEGATIVE, BIG_UNSIGNED, BREAK, BYTES, DOUBLE, FALSE, FLOAT, Fault, MAP, NEGATIVE, NESTING_LIMIT, NULL,
    SOME, TEXT, TRUE, UNSIGNED, too_deep, with_stack,
};
use crate::bridge::codec::methods::serialize_methods;

type Outcome<T = ()> = Result<T, Fault>;

/// Appends the value to `bytes`.
pub(crate) fn to_cbor<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Outcome {
    value.serialize(&mut Writer { bytes, depth: 0 })
}

struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    depth: usize,
}

impl Writer<'_> {
    fn put(&mut self, first: u8, rest: &[u8]) -> Outcome {
        self.bytes.push(first);
        self.bytes.extend_from_slice(rest);
        Ok(())
    }

    fn head(&mut self, major: u8, argument: u64) -> Outcome {
        let (code, length) = match argument {
            ..24 => (argument as u8, 0),
            24..0x100 => (24, 1),
            0x100..0x1_0000 => (25, 2),
            0x1_0000..0x1_0000_0000 => (26, 4),
            _ => (27, 8),
        };
        self.put(major | code, &argument.to_be_bytes()[8 - length..])
    }

    fn string(&mut self, major: u8, bytes: &[u8]) -> Outcome {
        self.head(major, bytes.len() as u64)?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn big(&mut self, tag: u8, magnitude: u128) -> Outcome {
        self.put(tag, &[])?;
        self.string(BYTES, &magnitude.to_be_bytes())
    }

    fn descend(&mut self) -> Outcome {
        self.depth += 1;
        if self.depth > NESTING_LIMIT { Err(too_deep()) } else { Ok(()) }
    }

    fn open(&mut self, first: u8) -> Outcome<&mut Self> {
        self.descend()?;
        self.bytes.push(first);
        Ok(self)
    }

    fn open_variant(&mut self, name: &str) -> Outcome<&mut Self> {
        self.open(MAP)?.string(TEXT, name.as_bytes())?;
        Ok(self)
    }

    fn close(&mut self, levels: usize) -> Outcome {
        self.depth -= levels;
        self.bytes.extend(std::iter::repeat_n(BREAK, levels));
        Ok(())
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome {
        with_stack(|| value.serialize(self))
    }
}

impl Serializer for &mut Writer<'_> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Self;
    type SerializeMap = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    serialize_methods! {
        #[inline] self;
        serialize_i8(number: i8) => self.serialize_i64(number.into());
        serialize_i16(number: i16) => self.serialize_i64(number.into());
        serialize_i32(number: i32) => self.serialize_i64(number.into());
        serialize_u8(number: u8) => self.serialize_u64(number.into());
        serialize_u16(number: u16) => self.serialize_u64(number.into());
        serialize_u32(number: u32) => self.serialize_u64(number.into());
        serialize_u64(number: u64) => self.head(UNSIGNED, number);
        serialize_f32(number: f32) => self.put(FLOAT, &number.to_be_bytes());
        serialize_f64(number: f64) => self.put(DOUBLE, &number.to_be_bytes());
        serialize_bool(value: bool) => self.put(if value { TRUE } else { FALSE }, &[]);
        serialize_char(value: char) => self.serialize_str(value.encode_utf8(&mut [0; 4]));
        serialize_str(value: &str) => self.string(TEXT, value.as_bytes());
        serialize_bytes(value: &[u8]) => self.string(BYTES, value);
        serialize_none() => self.serialize_unit();
        serialize_unit() => self.put(NULL, &[]);
        serialize_unit_struct(_: &str) => self.serialize_unit();
        serialize_unit_variant(_: &str, _: u32, name: &str) => self.serialize_str(name);
        serialize_newtype_struct<T>(_: &str, value: &T) => value.serialize(self);
        serialize_seq(_: Option<usize>) -> Self => self.open(ARRAY);
        serialize_tuple(_: usize) -> Self => self.open(ARRAY);
        serialize_tuple_struct(_: &str, _: usize) -> Self => self.open(ARRAY);
        serialize_tuple_variant(_: &str, _: u32, name: &str, _: usize) -> Self => self.open_variant(name)?.open(ARRAY);
        serialize_map(_: Option<usize>) -> Self => self.open(MAP);
        serialize_struct(_: &str, _: usize) -> Self => self.open(MAP);
        serialize_struct_variant(_: &str, _: u32, name: &str, _: usize) -> Self => self.open_variant(name)?.open(MAP);
    }

    fn serialize_i64(self, number: i64) -> Outcome {
        if number < 0 { self.head(NEGATIVE, !number as u64) } else { self.head(UNSIGNED, number as u64) }
    }

    fn serialize_u128(self, number: u128) -> Outcome {
        match u64::try_from(number) {
            Ok(small) => self.serialize_u64(small),
            Err(_) => self.big(BIG_UNSIGNED, number),
        }
    }

    fn serialize_i128(self, number: i128) -> Outcome {
        match (u128::try_from(number), i64::try_from(number)) {
            (Ok(unsigned), _) => self.serialize_u128(unsigned),
            (_, Ok(small)) => self.serialize_i64(small),
            _ => self.big(BIG_NEGATIVE, !number as u128),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        let start = self.bytes.len();
        self.descend()?;
        self.item(value)?;
        self.depth -= 1;
        // Such content is only tags and a null, so the tag can go before the null.
        if self.bytes[start..].starts_with(&[NULL]) || self.bytes[start..].starts_with(&SOME) {
            self.bytes.pop();
            self.bytes.extend(SOME.into_iter().chain([NULL]));
        }
        Ok(())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, name: &str, value: &T) -> Outcome {
        self.open_variant(name)?.item(value)?;
        self.close(1)
    }
}

macro_rules! containers {
    ($($trait:ident: $($method:ident($($name:ident)?))+, levels $levels:literal;)+) => {$(
        impl $trait for &mut Writer<'_> {
            type Ok = ();
            type Error = Fault;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Outcome {
                $(self.string(TEXT, $name.as_bytes())?;)?
                self.item(value)
            })+

            fn end(self) -> Outcome {
                self.close($levels)
            }
        }
    )+};
}

containers! {
    SerializeSeq: serialize_element(), levels 1;
    SerializeMap: serialize_key() serialize_value(), levels 1;
    SerializeTuple: serialize_element(), levels 1;
    SerializeTupleStruct: serialize_field(), levels 1;
    SerializeTupleVariant: serialize_field(), levels 2;
    SerializeStruct: serialize_field(name), levels 1;
    SerializeStructVariant: serialize_field(name), levels 2;
}
