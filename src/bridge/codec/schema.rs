//! Finds out what a type's `Deserialize` will read, by tracing it with no data. Each type is traced once.
//!
//! Each run follows one path into the type, notes the call that it meets at the end, and stops there with an error.
//! Only the earlier elements of a tuple and the key of a map have to be built, from placeholders. Whatever cannot be
//! reached stays [`SlotKind::Unknown`], and a value that writes anything there takes the self-describing format.

use std::any::type_name;
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserializer;
use serde::de::value::{BorrowedStrDeserializer, U32Deserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::disagreement::Disagreement;
use super::methods::deserialize_methods;
use crate::base::{contain_silently, fingerprint, lock};

/// Tracing one type makes at most this many calls.
const CALLS: usize = 1 << 22;
/// Paths and placeholders nest this deep at most.
const DEPTH: usize = 64;

/// A type of serde's data model. Types that bincode writes alike share a kind, and a newtype has its content's kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SlotKind {
    Unknown,
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    Unit,
    Option,
    Seq,
    Map,
    Tuple,
    Struct,
    Enum,
}

/// What is read at one position.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub kind: SlotKind,
    /// The name of the field or the variant that this slot is.
    pub name: &'static str,
    /// The index of the first of `count` consecutive children. A recursive type refers back to earlier slots.
    pub first: usize,
    pub count: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Schema {
    /// The address of the function that was traced. Types that share that code read alike.
    key: usize,
    /// The first slot is the whole value.
    pub slots: &'static [Slot],
}

type Names = &'static [&'static str];
type Outcome<T = ()> = Result<T, Disagreement>;
type Read = fn(Tracer<'_>);

fn read<T: DeserializeOwned>(tracer: Tracer<'_>) {
    let _ends_in_an_error = T::deserialize(tracer);
}

const RECENT_SCHEMAS: usize = 64;

thread_local! {
    static RECENT: [Cell<Option<Schema>>; RECENT_SCHEMAS] = const { [const { Cell::new(None) }; _] };
}

impl Schema {
    #[inline(always)]
    pub fn of<T: DeserializeOwned>() -> Self {
        let read: Read = read::<T>;
        let key = read as usize;
        let recent = RECENT.with(|recent| recent[Self::cache_index(key)].get());
        let slots =
            recent.filter(|schema| schema.key == key).map_or_else(|| Self::look_up(read), |schema| schema.slots);
        Self { key, slots }
    }

    #[inline(always)]
    fn cache_index(key: usize) -> usize {
        (key / 16) % RECENT_SCHEMAS
    }

    #[cold]
    fn look_up(read: Read) -> &'static [Slot] {
        static ALL: Mutex<BTreeMap<usize, Schema>> = Mutex::new(BTreeMap::new());
        let key = read as usize;
        let known = lock(&ALL).get(&key).copied();
        let schema = known.unwrap_or_else(|| {
            let slots = trace(read);
            *lock(&ALL).entry(key).or_insert_with(|| Self { key, slots: slots.leak() })
        });
        RECENT.with(|recent| recent[Self::cache_index(key)].set(Some(schema)));
        schema.slots
    }
}

/// One step into a container.
#[derive(Clone, Copy)]
enum Step {
    Position(usize),
    /// A struct's field by its name, which needs no placeholders for those before it.
    Field(&'static str),
}

/// The call at the end of a path. Equal calls read alike, which is how recursion is detected.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    kind: SlotKind,
    visitor: &'static str,
    /// Set for the fields of a variant, because serde's visitors for all variants of an enum have the same name.
    variant: Option<u64>,
    count: usize,
    names: Names,
}

struct Run {
    calls_left: usize,
    found: Option<Call>,
    /// The fingerprint of the variant that the last enum on the path selected.
    variant: u64,
    /// Whether the next call is for the fields of that variant.
    is_at_fields: bool,
}

impl Run {
    fn follow(&mut self, read: Read, path: &[Step]) -> Option<Call> {
        let _may_reject_a_placeholder = contain_silently(|| read(Tracer { run: self, goal: Goal::Find(path) }));
        self.found.take()
    }
}

fn trace(read: Read) -> Vec<Slot> {
    let unknown = |name| Slot { kind: SlotKind::Unknown, name, first: 0, count: 0 };
    let mut run = Run { calls_left: CALLS, found: None, variant: 0, is_at_fields: false };
    let mut slots = vec![unknown("")];
    let mut firsts = FxHashMap::default();
    let mut reached = VecDeque::from_iter(run.follow(read, &[]).map(|call| (0, Vec::new(), call)));
    while let Some((slot, path, call)) = reached.pop_front() {
        let first = *firsts.entry(call).or_insert_with(|| {
            let first = slots.len();
            slots.extend((0..call.count).map(|child| unknown(call.names.get(child).copied().unwrap_or(""))));
            let children = children(&mut run, read, &path, call);
            reached.extend(children.into_iter().map(|(child, path, call)| (first + child, path, call)));
            first
        });
        slots[slot] = Slot { kind: call.kind, first, count: call.count, ..slots[slot] };
    }
    slots
}

/// Returns the reachable children of a container, each with its number and its path.
fn children(run: &mut Run, read: Read, path: &[Step], parent: Call) -> Vec<(usize, Vec<Step>, Call)> {
    let mut children = Vec::new();
    let mut variants = FxHashSet::default();
    for child in (0..parent.count).take_while(|_| path.len() < DEPTH) {
        // The first field is asked for by position, as bincode would. A visitor may take only names.
        let by_name = (parent.kind == SlotKind::Struct && child > 0).then(|| Step::Field(parent.names[child]));
        let found = by_name.into_iter().chain([Step::Position(child)]).find_map(|step| {
            let path = [path, &[step]].concat();
            run.follow(read, &path).map(|call| (child, path, call))
        });
        // With aliases there are more names than variants, and a name's index is not its variant's number.
        if parent.kind == SlotKind::Enum && !(found.is_some() && variants.insert(run.variant)) {
            return Vec::new();
        }
        let Some(found) = found else { break };
        children.push(found);
    }
    children
}

#[derive(Clone, Copy)]
enum Goal<'a> {
    /// Notes the call at the end of this path.
    Find(&'a [Step]),
    /// Builds a small value, nested this many levels deep.
    Placeholder(usize),
}

struct Tracer<'a> {
    run: &'a mut Run,
    goal: Goal<'a>,
}

impl<'a> Tracer<'a> {
    /// Fails at the end of the path. Otherwise returns the step to take, if any, and the tracer for what lies there.
    fn enter(self, visitor: &'static str, kind: SlotKind, count: usize, names: Names) -> Outcome<(Option<Step>, Self)> {
        let variant = std::mem::take(&mut self.run.is_at_fields).then_some(self.run.variant);
        self.run.calls_left = self.run.calls_left.checked_sub(1).ok_or(Disagreement)?;
        match self.goal {
            Goal::Find([]) if count <= self.run.calls_left => {
                self.run.found.get_or_insert(Call { kind, visitor, variant, count, names });
                Err(Disagreement)
            }
            Goal::Find([step, rest @ ..]) => Ok((Some(*step), Self { goal: Goal::Find(rest), ..self })),
            Goal::Placeholder(depth @ ..DEPTH) => Ok((None, Self { goal: Goal::Placeholder(depth + 1), ..self })),
            Goal::Find([]) | Goal::Placeholder(_) => Err(Disagreement),
        }
    }

    fn container<'de, V: Visitor<'de>>(
        self,
        kind: SlotKind,
        count: usize,
        names: Names,
        visitor: V,
    ) -> Outcome<V::Value> {
        let (step, inner) = self.enter(type_name::<V>(), kind, count, names)?;
        let is_empty = step.is_none() && matches!(kind, SlotKind::Seq | SlotKind::Map);
        let children = Children { inner, step, next: 0, count: if is_empty { 0 } else { count } };
        match (kind, step) {
            (SlotKind::Map, _) | (_, Some(Step::Field(_))) => visitor.visit_map(children),
            (SlotKind::Enum, _) => visitor.visit_enum(children),
            _ => visitor.visit_seq(children),
        }
    }
}

macro_rules! leaves {
    ($($method:ident: $kind:ident, $visit:ident($($placeholder:expr)?);)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
            self.enter(type_name::<V>(), SlotKind::$kind, 0, &[])?;
            visitor.$visit($($placeholder)?)
        }
    )+};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Disagreement;

    leaves! {
        deserialize_any: Unknown, visit_unit();
        deserialize_ignored_any: Unknown, visit_unit();
        deserialize_identifier: Unknown, visit_unit();
        deserialize_bool: Bool, visit_bool(false);
        deserialize_i8: I8, visit_i8(1);
        deserialize_i16: I16, visit_i16(1);
        deserialize_i32: I32, visit_i32(1);
        deserialize_i64: I64, visit_i64(1);
        deserialize_i128: I128, visit_i128(1);
        deserialize_u8: U8, visit_u8(1);
        deserialize_u16: U16, visit_u16(1);
        deserialize_u32: U32, visit_u32(1);
        deserialize_u64: U64, visit_u64(1);
        deserialize_u128: U128, visit_u128(1);
        deserialize_f32: F32, visit_f32(1.0);
        deserialize_f64: F64, visit_f64(1.0);
        deserialize_char: Char, visit_char('a');
        deserialize_str: Str, visit_borrowed_str("");
        deserialize_string: Str, visit_borrowed_str("");
        deserialize_bytes: Bytes, visit_borrowed_bytes(&[]);
        deserialize_byte_buf: Bytes, visit_borrowed_bytes(&[]);
        deserialize_unit: Unit, visit_unit();
    }

    deserialize_methods! {
        self, visitor;
        deserialize_unit_struct(_: &str) => self.deserialize_unit(visitor);
        deserialize_newtype_struct(_: &str) => visitor.visit_newtype_struct(self);
        deserialize_seq() => self.container(SlotKind::Seq, 1, &[], visitor);
        deserialize_map() => self.container(SlotKind::Map, 2, &[], visitor);
        deserialize_tuple(count: usize) => self.container(SlotKind::Tuple, count, &[], visitor);
        deserialize_tuple_struct(_: &str, count: usize) => self.deserialize_tuple(count, visitor);
        deserialize_struct(_: &str, fields: Names) => self.container(SlotKind::Struct, fields.len(), fields, visitor);
        deserialize_enum(_: &str, variants: Names) => self.container(SlotKind::Enum, variants.len(), variants, visitor);
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.enter(type_name::<V>(), SlotKind::Option, 1, &[])? {
            (Some(_), inner) => visitor.visit_some(inner),
            (None, _) => visitor.visit_none(),
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The elements, the keys and values, or the variants of a container.
struct Children<'a> {
    inner: Tracer<'a>,
    step: Option<Step>,
    next: usize,
    count: usize,
}

/// Whether a type has any part from outside the standard library and ranktor. Its own code may then panic at a
/// placeholder, which a build that aborts cannot catch.
fn may_panic(type_name: &str) -> bool {
    let paths = type_name.split(|character: char| !character.is_alphanumeric() && !"_:".contains(character));
    paths.filter_map(|path| path.split_once("::")).any(|(root, _)| !["core", "alloc", "std", "ranktor"].contains(&root))
}

impl Children<'_> {
    fn read_next<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let goal = match self.step {
            _ if self.next == self.count => return Ok(None),
            Some(Step::Position(wanted)) if wanted != self.next => Goal::Placeholder(0),
            _ => self.inner.goal,
        };
        if cfg!(not(panic = "unwind")) && matches!(goal, Goal::Placeholder(_)) && may_panic(type_name::<S>()) {
            return Err(Disagreement);
        }
        self.next += 1;
        seed.deserialize(Tracer { run: self.inner.run, goal }).map(Some)
    }
}

impl<'de> SeqAccess<'de> for Children<'_> {
    type Error = Disagreement;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        self.read_next(seed)
    }
}

impl<'de> MapAccess<'de> for Children<'_> {
    type Error = Disagreement;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        match self.step {
            Some(Step::Field(name)) if self.next == 0 => seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some),
            Some(Step::Field(_)) => Err(Disagreement),
            _ => self.read_next(seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        self.read_next(seed)?.ok_or(Disagreement)
    }
}

impl<'de, 'a> EnumAccess<'de> for Children<'a> {
    type Error = Disagreement;
    type Variant = Tracer<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<(S::Value, Tracer<'a>)> {
        let number = match (self.step, self.inner.goal) {
            (Some(Step::Position(number)), _) => number,
            // A recursive enum takes another variant at each level, until one ends the recursion.
            (_, Goal::Placeholder(depth)) if self.count > 0 => (depth - 1) % self.count,
            _ => return Err(Disagreement),
        };
        let variant = seed.deserialize(U32Deserializer::new(number as u32))?;
        self.inner.run.variant = fingerprint(std::mem::discriminant(&variant));
        Ok((variant, self.inner))
    }
}

impl<'de> VariantAccess<'de> for Tracer<'_> {
    type Error = Disagreement;

    fn unit_variant(self) -> Outcome {
        self.enter(type_name::<()>(), SlotKind::Unit, 0, &[]).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, count: usize, visitor: V) -> Outcome<V::Value> {
        self.run.is_at_fields = true;
        self.deserialize_tuple(count, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Outcome<V::Value> {
        self.run.is_at_fields = true;
        self.deserialize_struct("", fields, visitor)
    }
}
