//! The hash by which ranks recognise the same thing.

use std::hash::Hash;

/// Returns a hash that is equal on every rank, since all ranks run one build.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    std::hash::Hasher::finish(&hasher)
}
