//! The self-describing format, for checkpoints and for the messages that bincode would misread.
//!
//! The format is CBOR (RFC 8949), laid out as serde_json lays out JSON: a struct is a map of its fields' names, a unit
//! variant is its name, and any other variant is a map with one entry. Types are told that it is human-readable, as
//! JSON is. The existing CBOR and MessagePack crates do not fit: they cannot tell `Some(None)` from `None`, and they
//! recurse on the thread's own stack.

mod read;
mod write;

pub(crate) use read::{from_cbor, is_part_of, start_of_cbor};
pub(crate) use write::to_cbor;

pub(crate) type Fault = serde::de::value::Error;

/// How many options, sequences, maps, structs and variants may lie inside each other.
pub(crate) const NESTING_LIMIT: usize = 10_000;

/// The major types, in the top three bits of an item's first byte.
const UNSIGNED: u8 = 0x00;
const NEGATIVE: u8 = 0x20;
const BYTES: u8 = 0x40;
const TEXT: u8 = 0x60;

/// Whole first bytes. Arrays and maps always have an indefinite length, and end with `BREAK`.
const ARRAY: u8 = 0x9f;
const MAP: u8 = 0xbf;
const BIG_UNSIGNED: u8 = 0xc2;
const BIG_NEGATIVE: u8 = 0xc3;
const FALSE: u8 = 0xf4;
const TRUE: u8 = 0xf5;
const NULL: u8 = 0xf6;
const FLOAT: u8 = 0xfa;
const DOUBLE: u8 = 0xfb;
const BREAK: u8 = 0xff;

/// Tag 50,000, which marks a `Some` whose content would otherwise be taken for `None`.
const SOME: [u8; 3] = [0xd9, 0xc3, 0x50];

fn too_deep() -> Fault {
    serde::de::Error::custom(format_args!("it nests more than {NESTING_LIMIT} levels deep; flatten it into a `Vec`"))
}

/// Runs one level of a value, on a new stack if little is left of this one.
fn with_stack<R>(level: impl FnOnce() -> R) -> R {
    with_stack_of(256 << 10, 4 << 20, level)
}

/// Runs `level` on a new stack of `size` bytes if less than `needed` are left of this one.
fn with_stack_of<R>(needed: usize, size: usize, level: impl FnOnce() -> R) -> R {
    let mut level = Some(level);
    let mut result = None;
    with_stack_erased(needed, size, &mut || result = Some(level.take().expect("it is called once")()));
    result.expect("it has been called")
}

/// This is not generic, since stacker's code would otherwise be compiled several times for each type of a program.
#[inline(never)]
fn with_stack_erased(needed: usize, size: usize, level: &mut dyn FnMut()) {
    stacker::maybe_grow(needed, size, level);
}
