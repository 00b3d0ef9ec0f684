//! The hash by which ranks recognise the same thing.

use std::hash::{BuildHasher, Hash};

use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// Returns a hash that is equal on every rank, since all ranks run one build.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    Xxh3DefaultBuilder.hash_one(value)
}
