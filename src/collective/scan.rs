//! The prefix scan. Each rank remembers the merges that it made on the way up, and undoes them on the way down.

use std::collections::BTreeMap;

use super::call::{Call, seal};
use super::partials::Partial;
use crate::base::{Portable, Result};
use crate::bridge::{Parcel, Phase};

/// Returns the values of ranks 0 to this one, combined.
pub(super) async fn scan<T: Portable + Clone>(call: &Call, value: T, mut combine: impl FnMut(T, T) -> T) -> Result<T> {
    let mut of_children = Vec::new();
    let mut merges = Vec::new();
    let watch =
        |partials: &[Partial<T>]| of_children.push(Vec::from_iter(partials.iter().map(|partial| partial.first)));
    let merge = |lower: Partial<T>, higher: Partial<T>| {
        merges.push((lower.first, higher.first, lower.value.clone()));
        combine(lower.value, higher.value)
    };
    let total = call.up_watched(Ok(value.clone()), watch, merge).await;
    // For the first rank of each partial result, this has the combined values of all lower ranks. Rank 0 has none.
    let mut before: Result<BTreeMap<usize, T>> = match call.parent() {
        Some(parent) => call.parcel(Phase::Down, parent).await.and_then(Parcel::decode::<Result<Vec<_>>>).flatten(),
        None => total.map(|_| Vec::new()),
    }
    .map(BTreeMap::from_iter);
    let mut extend = |before: Option<T>, next: T| match before {
        Some(before) => combine(before, next),
        None => next,
    };
    if let Ok(before) = &mut before {
        for (lower, higher, value) in merges.into_iter().rev() {
            before.insert(higher, extend(before.get(&lower).cloned(), value));
        }
    }
    for (index, child) in call.children().enumerate() {
        let share = |before: &mut BTreeMap<usize, T>| {
            Vec::from_iter(of_children[index].iter().filter_map(|first| before.remove_entry(first)))
        };
        call.post(Phase::Down, child, seal(&before.as_mut().map(share).map_err(|error| error.clone())));
    }
    Ok(extend(before?.remove(&call.rank().0), value))
}
