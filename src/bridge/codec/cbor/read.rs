//! Decodes the subset of CBOR that `write` produces.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    ARRAY, BIG_NEGATIVE, BIG_UNSIGNED, BREAK, BYTES, DOUBLE, FALSE, FLOAT, Fault, MAP, NEGATIVE, NESTING_LIMIT, NULL,
    SOME, TEXT, TRUE, UNSIGNED, too_deep, with_stack, with_stack_of,
};

/// serde reads an untagged or flattened value a second time from a buffer of its own, where the stack cannot be made to
/// grow. So decoding starts with this much stack for each level beyond [`SHALLOW`].
const STACK_PER_LEVEL: usize = 32 << 10;
const SHALLOW: usize = 32;

/// Reads a value that takes all of the bytes.
pub(crate) fn from_cbor<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T, Fault> {
    let stack = depth_of(bytes)?.saturating_sub(SHALLOW) * STACK_PER_LEVEL;
    let mut reader = Reader { bytes, depth: 0 };
    let value = with_stack_of(stack, 2 * stack, || T::deserialize(&mut reader))?;
    if reader.bytes.is_empty() { Ok(value) } else { Err(Fault::custom("it has bytes left over")) }
}

/// Reads the first element of a tuple.
pub(crate) fn start_of_cbor<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T, Fault> {
    T::deserialize(&mut Reader { bytes: bytes.strip_prefix(&[ARRAY]).ok_or_else(malformed)?, depth: 0 })
}

fn depth_of(bytes: &[u8]) -> Result<usize, Fault> {
    let mut reader = Reader { bytes, depth: 0 };
    let mut deepest = 0;
    let mut tags = 0;
    while !reader.bytes.is_empty() {
        let token = reader.token()?;
        tags = if matches!(token, Token::Some) { tags + 1 } else { 0 };
        match token {
            Token::Array | Token::Map => reader.depth += 1,
            Token::Break => reader.depth = reader.depth.checked_sub(1).ok_or_else(malformed)?,
            _ => {}
        }
        deepest = deepest.max(reader.depth + tags);
    }
    if deepest > NESTING_LIMIT { Err(too_deep()) } else { Ok(deepest) }
}

/// Whether a value has nothing that `whole` lacks: each of its items is there too, under the same keys of maps. Orders
/// do not count, since a `HashMap` or a `HashSet` changes its own.
pub(crate) fn is_part_of(value: &[u8], whole: &[u8]) -> bool {
    let has_all = |items: Vec<u64>, all: Vec<u64>| {
        let mut rest = all.into_iter();
        items.into_iter().all(|item| rest.any(|other| other == item))
    };
    value == whole || items(value).and_then(|own| Ok(has_all(own, items(whole)?))).unwrap_or(false)
}

/// Returns in ascending order a hash of each token, together with the keys of the maps that it lies in.
fn items(bytes: &[u8]) -> Result<Vec<u64>, Fault> {
    let mut reader = Reader { bytes, depth: 0 };
    let mut items = Vec::new();
    // Each open container has its hash, and whether it is a map.
    let mut open = Vec::<(u64, bool)>::new();
    while !reader.bytes.is_empty() {
        if reader.skip(&[BREAK]) {
            open.pop();
            continue;
        }
        let start = reader.bytes;
        let (container, is_map) = open.last().copied().unwrap_or_default();
        if is_map {
            reader.skip_item()?;
        }
        while reader.skip(&SOME) {}
        let token = reader.token()?;
        let item = xxh3_64_with_seed(&start[..start.len() - reader.bytes.len()], container);
        items.push(item);
        if matches!(token, Token::Array | Token::Map) {
            open.push((item, matches!(token, Token::Map)));
        }
    }
    items.sort_unstable();
    Ok(items)
}

fn malformed() -> Fault {
    Fault::custom("its bytes are malformed")
}

enum Token<'de> {
    Unsigned(u128),
    Negative(i128),
    Float(f32),
    Double(f64),
    Bool(bool),
    Bytes(&'de [u8]),
    Text(&'de [u8]),
    Null,
    Some,
    Array,
    Map,
    Break,
}

#[derive(Clone, Copy)]
struct Reader<'de> {
    bytes: &'de [u8],
    depth: usize,
}

impl<'de> Reader<'de> {
    fn take(&mut self, count: usize) -> Result<&'de [u8], Fault> {
        self.bytes.split_off(..count).ok_or_else(malformed)
    }

    fn number(&mut self, length: usize) -> Result<u128, Fault> {
        Ok(self.take(length)?.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)))
    }

    fn argument(&mut self, first: u8) -> Result<u128, Fault> {
        match first & 0x1f {
            small @ ..24 => Ok(small.into()),
            code @ 24..28 => self.number(1 << (code - 24)),
            _ => Err(malformed()),
        }
    }

    fn big(&mut self) -> Result<u128, Fault> {
        if self.skip(&[BYTES | 16]) { self.number(16) } else { Err(malformed()) }
    }

    fn string(&mut self, first: u8) -> Result<&'de [u8], Fault> {
        let length = self.argument(first)?;
        self.take(length as usize)
    }

    /// Consumes these bytes if they are next, and returns whether they were.
    fn skip(&mut self, bytes: &[u8]) -> bool {
        self.bytes.strip_prefix(bytes).map(|rest| self.bytes = rest).is_some()
    }

    fn token(&mut self) -> Result<Token<'de>, Fault> {
        if self.skip(&SOME) {
            return Ok(Token::Some);
        }
        let first = self.take(1)?[0];
        Ok(match (first, first & 0xe0) {
            (ARRAY, _) => Token::Array,
            (MAP, _) => Token::Map,
            (BREAK, _) => Token::Break,
            (NULL, _) => Token::Null,
            (FALSE | TRUE, _) => Token::Bool(first == TRUE),
            (FLOAT, _) => Token::Float(f32::from_bits(self.number(4)? as u32)),
            (DOUBLE, _) => Token::Double(f64::from_bits(self.number(8)? as u64)),
            (BIG_UNSIGNED, _) => Token::Unsigned(self.big()?),
            (BIG_NEGATIVE, _) => Token::Negative(!i128::try_from(self.big()?).map_err(|_| malformed())?),
            (_, UNSIGNED) => Token::Unsigned(self.argument(first)?),
            (_, NEGATIVE) => Token::Negative(!(self.argument(first)? as i128)),
            (_, BYTES) => Token::Bytes(self.string(first)?),
            (_, TEXT) => Token::Text(self.string(first)?),
            _ => return Err(malformed()),
        })
    }

    fn skip_item(&mut self) -> Result<(), Fault> {
        let mut open = 0_usize;
        loop {
            match self.token()? {
                Token::Some => continue,
                Token::Array | Token::Map => open += 1,
                Token::Break => open = open.checked_sub(1).ok_or_else(malformed)?,
                _ => {}
            }
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// Limits the depth. An option may consume no byte, so a recursive type that does not fit the data would never end.
    fn nested<R>(&mut self, read: impl FnOnce(&mut Self) -> Result<R, Fault>) -> Result<R, Fault> {
        self.depth += 1;
        let value = if self.depth > 2 * NESTING_LIMIT { Err(too_deep()) } else { with_stack(|| read(self)) };
        self.depth -= 1;
        value
    }

    fn container<R>(&mut self, read: impl FnOnce(&mut Self) -> Result<R, Fault>) -> Result<R, Fault> {
        let value = self.nested(read)?;
        if self.skip(&[BREAK]) { Ok(value) } else { Err(Fault::custom("it has more elements than its type takes")) }
    }
}

fn text(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|_| malformed())
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.token()? {
            Token::Unsigned(number) if let Ok(small) = u64::try_from(number) => visitor.visit_u64(small),
            Token::Unsigned(number) => visitor.visit_u128(number),
            Token::Negative(number) if let Ok(small) = i64::try_from(number) => visitor.visit_i64(small),
            Token::Negative(number) => visitor.visit_i128(number),
            Token::Float(number) => visitor.visit_f32(number),
            Token::Double(number) => visitor.visit_f64(number),
            Token::Bool(value) => visitor.visit_bool(value),
            // JSON writes bytes as an array. Given bytes, an untagged enum could take them for a text.
            Token::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            Token::Text(bytes) => visitor.visit_borrowed_str(text(bytes)?),
            Token::Null => visitor.visit_unit(),
            Token::Some => self.nested(|reader| visitor.visit_some(reader)),
            Token::Array => self.container(|reader| visitor.visit_seq(reader)),
            Token::Map => self.container(|reader| visitor.visit_map(reader)),
            Token::Break => Err(malformed()),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.skip(&[NULL]) {
            return visitor.visit_none();
        }
        self.skip(&SOME);
        self.nested(|reader| visitor.visit_some(reader))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Fault> {
        // serde_json's `RawValue` is written as a struct, and asked for as a newtype.
        if name.starts_with("$serde_json::") {
            self.deserialize_any(visitor)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let mut ahead = *self;
        let Token::Bytes(bytes) = ahead.token()? else { return self.deserialize_any(visitor) };
        *self = ahead;
        visitor.visit_borrowed_bytes(bytes)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        match self.token()? {
            Token::Text(name) => visitor.visit_enum(BorrowedStrDeserializer::new(text(name)?)),
            Token::Map => self.container(|reader| visitor.visit_enum(MapAccessDeserializer::new(reader))),
            _ => Err(Fault::custom(format_args!(
                "it has no variant where {} is due",
                &visitor as &dyn serde::de::Expected
            ))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string seq tuple unit unit_struct
        tuple_struct map struct identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'de> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        if self.bytes.starts_with(&[BREAK]) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'de> MapAccess<'de> for Reader<'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self)
    }
}
