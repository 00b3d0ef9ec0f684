use crate::Bulk;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZero;

use proptest::prelude::*;

use super::cbor::NESTING_LIMIT;
use super::*;
use crate::ErrorKind;

/// Checks that the value survives a round trip in both formats. Returns true if a message would use bincode.
#[track_caller]
fn takes_bincode<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) -> bool {
    let parcel = Parcel::of(&value).unwrap();
    let is_bincode = !Header::of(&parcel.record).is_cbor();
    if is_bincode {
        assert_eq!(parcel.record, Parcel::of_own(&value).record);
    }
    assert_eq!(parcel.decode::<T>().unwrap(), value);
    let mut bytes = Vec::new();
    to_cbor(&value, &mut bytes).unwrap();
    assert_eq!(from_cbor::<T>(&bytes).unwrap(), value);
    is_bincode
}

macro_rules! types {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $item
    )+};
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

fn five() -> u8 {
    5
}

fn narrowed<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(*number as u32)
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

types! {
    enum Tree { Pair(Box<Tree>, Box<Tree>), Named { name: String, rest: Option<Box<Tree>> }, Number(i128), Leaf }
    struct Page { #[serde(default, skip_serializing_if = "is_zero")] offset: u64, rows: Vec<u64> }
    struct Short(u8, #[serde(default, skip_serializing_if = "is_zero")] u64);
    struct Crossed { #[serde(skip_serializing, default = "five")] read: u8, #[serde(skip_deserializing)] written: u8 }
    struct Narrowed(#[serde(serialize_with = "narrowed")] u64, #[serde(serialize_with = "as_bytes")] Vec<u8>);
    enum Skipping { #[serde(skip)] #[expect(dead_code)] Hidden, First, Second }
    enum Aliased { #[serde(skip)] #[expect(dead_code)] Hidden, #[serde(alias = "One")] First, Second, Third, #[serde(other)] Other }
    struct Flat { id: u8, #[serde(flatten)] rest: BTreeMap<String, IpAddr> }
    #[serde(untagged)] enum Untagged { Nothing, Number(i64), Data { bulk: Bulk<u32>, wanted: bool }, Both(Bulk<u32>, Bulk<u8>), More(Vec<Untagged>) }
    #[serde(tag = "kind")] enum Internal { Open { owner: Option<String> }, Close }
    #[serde(tag = "kind", content = "value")] enum Adjacent { Number(u8), Nothing }
    #[serde(try_from = "String")] struct NonEmpty(String);
    #[serde(from = "Vec<u8>", into = "Vec<u8>")] struct Head(u8);
    struct Validated { control: NonEmpty, after: u8 }
    enum Alike { Move(f64, f64), Resize(u32, u32), Text { value: String }, Json { value: serde_json::Value } }
    #[serde(untagged)] enum TextOrData { Text(String), Count(u8), Data(Bulk<u8>) }
    struct Link { value: u8, next: Option<Box<Link>> }
}

impl TryFrom<String> for NonEmpty {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        if text.is_empty() { Err("it is empty") } else { Ok(Self(text)) }
    }
}

impl From<Vec<u8>> for Head {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes[0])
    }
}

impl From<Head> for Vec<u8> {
    fn from(head: Head) -> Self {
        vec![head.0]
    }
}

#[test]
fn ordinary_types_take_bincode() {
    assert!(takes_bincode((true, 'ß', "Zoë".to_owned(), u128::MAX, i128::MIN, -1_i8, 0.1_f32, [1_u16; 32])));
    assert!(takes_bincode(vec![None, Some(None), Some(Some(())), Some(Some(()))]));
    assert!(takes_bincode(BTreeMap::from([((1_u8, 2_u8), Ok::<_, String>(NonZero::<u8>::MAX))])));
    assert!(takes_bincode((IpAddr::from(Ipv4Addr::LOCALHOST), std::time::Duration::MAX, 1..3)));
    assert!(takes_bincode(Page { offset: 7, rows: vec![1, 2] }));
    assert!(takes_bincode(Validated { control: NonEmpty("a".into()), after: 1 }));
    assert!(takes_bincode((Bulk::from(vec![1_u32; 5]), Bulk::from(vec![2_u8; 5000]))));
}

#[test]
fn variants_of_one_shape_are_told_apart() {
    assert!(takes_bincode([Alike::Move(1.0, 2.0), Alike::Resize(3, 4), Alike::Text { value: "x".into() }]));
    assert!(!takes_bincode(Alike::Json { value: "x".into() }));
}

#[test]
fn a_bulk_in_an_untagged_enum_is_not_taken_for_a_text_or_a_number() {
    for length in [0, 3, 5000] {
        assert!(!takes_bincode(TextOrData::Data(vec![b'a'; length].into())));
    }
}

#[test]
fn a_value_that_bincode_would_misread_takes_cbor() {
    assert!(!takes_bincode(Page { offset: 0, rows: vec![1, 2] }));
    assert!(!takes_bincode(vec![Short(1, 2), Short(3, 0)]));
    assert!(!takes_bincode(Crossed { read: 5, written: 0 }));
    assert!(!takes_bincode(Narrowed(7, vec![1, 2])));
    assert!(!takes_bincode(Skipping::First));
    assert!(!takes_bincode(Aliased::Second));
    assert!(!takes_bincode(Flat { id: 1, rest: [("host".into(), Ipv4Addr::LOCALHOST.into())].into() }));
    assert!(!takes_bincode(vec![Untagged::Nothing, Untagged::Number(-4)]));
    assert!(!takes_bincode((Internal::Close, Some(Internal::Open { owner: None }))));
    assert!(!takes_bincode([Adjacent::Nothing, Adjacent::Number(1)]));
    assert!(!takes_bincode(serde_json::json!({"list": [1, -2.5, null], "big": u64::MAX})));
}

#[test]
fn a_type_that_refuses_placeholders_or_panics_at_them_comes_back() {
    takes_bincode((NonEmpty("a".into()), 1_u8));
    takes_bincode((Head(3), 1_u8));
}

#[test]
fn large_bulks_stay_attachments_in_cbor() {
    let numbers = Bulk::from(vec![7_u32; 5000]);
    let bytes = Bulk::from(vec![1_u8; 5001]);
    let value = vec![Untagged::Both(numbers.clone(), bytes), Untagged::Data { bulk: numbers.slice(1..), wanted: true }];
    assert_eq!(Parcel::of(&value).unwrap().attachments.len(), 3);
    assert!(!takes_bincode(value));
}

#[test]
fn a_deep_value_comes_back_on_a_small_stack_and_a_deeper_one_is_refused_by_name() {
    let chain =
        |length| (1..length).fold(Link { value: 0, next: None }, |rest, _| Link { value: 1, next: Some(rest.into()) });
    let dismantle = |mut link: Link| {
        while let Some(next) = link.next.take() {
            link = *next;
        }
    };
    let work = move || {
        let long = chain(NESTING_LIMIT / 2);
        let endless = chain(1_000_000);
        let copy: Link = Parcel::of(&long).unwrap().decode().unwrap();
        assert_eq!(std::iter::successors(Some(&copy), |link| link.next.as_deref()).count(), NESTING_LIMIT / 2);
        let error = Parcel::of(&endless).err().unwrap().to_string();
        assert!(error.contains("Link") && error.contains("10000 levels"), "{error}");
        [long, copy, endless].into_iter().for_each(dismantle);
        let nest = (0..300).fold(Untagged::Number(1), |inner, _| Untagged::More(vec![inner]));
        assert!(Parcel::of(&nest).unwrap().decode::<Untagged>().unwrap() == nest);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

fn trees() -> impl Strategy<Value = Tree> {
    prop_oneof![
        Just(Tree::Leaf),
        any::<i128>().prop_map(Tree::Number),
        any::<i16>().prop_map(|n| Tree::Number(n.into()))
    ]
    .prop_recursive(6, 40, 2, |inner| {
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|(left, right)| Tree::Pair(left.into(), right.into())),
            (any::<u8>(), prop::option::of(inner))
                .prop_map(|(length, rest)| Tree::Named { name: "é".repeat(length.into()), rest: rest.map(Box::new) }),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_recursive_enum_takes_bincode(tree in trees()) {
        prop_assert!(takes_bincode(tree));
    }

    #[test]
    fn mangled_cbor_is_an_error_or_a_value(tree in trees(), at in any::<prop::sample::Index>(), byte: u8) {
        let mut bytes = Vec::new();
        to_cbor(&tree, &mut bytes).unwrap();
        prop_assert!(from_cbor::<Tree>(&bytes[..at.index(bytes.len())]).is_err());
        let is_changed = std::mem::replace(at.get_mut(&mut bytes), byte) != byte;
        prop_assert!(is_changed || from_cbor::<Tree>(&bytes).unwrap() == tree);
        let _neither_panics = (from_cbor::<Tree>(&bytes), from_cbor::<serde_json::Value>(&bytes));
    }
}

#[test]
fn cbor_has_the_bytes_of_its_standard() {
    let mut bytes = Vec::new();
    to_cbor(&(1000, -100, "IETF", 1.1, Some(true)), &mut bytes).unwrap();
    assert_eq!(bytes, b"\x9f\x19\x03\xe8\x38\x63\x64IETF\xfb\x3f\xf1\x99\x99\x99\x99\x99\x9a\xf5\xff");
}

#[test]
fn a_body_of_any_length_comes_back() {
    for length in [0, 1, BATCH - 9, BATCH - 8, BATCH - 7, 1 << 16, 1 << 20] {
        let text = "x".repeat(length);
        assert_eq!(Parcel::of(&text).unwrap().decode::<String>().unwrap(), text);
    }
}

#[test]
fn a_misread_length_is_an_error_and_not_an_abort() {
    let error = Parcel::of(&(u64::MAX / 4)).unwrap().decode::<String>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Encoding);
}

#[test]
fn bytes_left_over_are_an_error() {
    let error = Parcel::of(&7_u64).unwrap().decode::<u32>().unwrap_err();
    assert!(error.to_string().contains("`u32`: it read 4 of 8 bytes"), "{error}");
}

#[test]
fn a_value_is_part_of_another_only_if_each_item_is_there_under_the_same_keys() {
    let is_part = |value: &str, whole: &str| {
        let [value, whole] = [value, whole].map(|text| {
            let mut bytes = Vec::new();
            super::to_cbor(&serde_json::from_str::<serde_json::Value>(text).unwrap(), &mut bytes).unwrap();
            bytes
        });
        super::is_part_of(&value, &whole)
    };
    let whole = r#"{"a": 1, "b": {"x": [1, 2], "y": null}, "c": 2}"#;
    assert!(is_part(r#"{"b": {"y": null, "x": [2, 1]}, "a": 1}"#, whole));
    for other in [r#"{"a": 2, "c": 1}"#, r#"{"x": [1, 2]}"#, r#"{"b": {"x": [1, 1]}}"#, r#"{"a": 1, "d": []}"#] {
        assert!(!is_part(other, whole), "{other}");
    }
}
