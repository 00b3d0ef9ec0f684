//! A distributed directory that finds which share has the bytes that a rank wants. Nothing here communicates.
//!
//! The files are cut into stripes, and each stripe has one rank as its directory. That rank learns which extents of its
//! stripes are served and which are wanted, and sends the intersections to the holders as requests. So no rank has to
//! know what all the others have.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::actors::io::{Extent, extents};
use crate::base::fingerprint;
use crate::remote::Bulk;

const STRIPE: u64 = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Role {
    /// The sender serves these extents, from the share of this writer.
    Serves { writer: usize },
    /// The sender wants these extents, unless they are in the shares of these writers, which it has.
    Wants { unless_of: Vec<usize> },
}

/// Tells a directory of some ascending extents of a file.
#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    role: Role,
    file: String,
    extents: Bulk<Extent>,
}

/// Asks the rank that serves a share to send some of a file to `asker`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Request {
    pub asker: usize,
    pub writer: usize,
    pub file: String,
}

/// Returns the listings for some ascending extents of a file, each with the rank of its directory.
pub(super) fn listings(
    role: Role,
    file: &str,
    extents: impl IntoIterator<Item = Extent>,
    ranks: usize,
) -> Vec<(usize, Listing)> {
    let first_rank = fingerprint(file) % ranks as u64;
    let mut by_rank = BTreeMap::<_, Vec<_>>::new();
    for [start, end] in extents {
        for stripe in start / STRIPE..end.div_ceil(STRIPE) {
            let piece = [start.max(stripe * STRIPE), end.min((stripe + 1) * STRIPE)];
            by_rank.entry((first_rank + stripe) as usize % ranks).or_default().push(piece);
        }
    }
    let list = |extents: Vec<Extent>| Listing { role: role.clone(), file: file.into(), extents: extents.into() };
    by_rank.into_iter().map(|(rank, extents)| (rank, list(extents))).collect()
}

/// Takes a directory's listings with their senders. Returns the requests and their extents, each with its holder.
pub(super) fn requests(listings: &[(usize, Listing)]) -> Vec<(usize, (Request, Bulk<Extent>))> {
    let mut served = BTreeMap::<&str, Vec<_>>::new();
    for (holder, Listing { role, file, extents }) in listings {
        if let Role::Serves { writer } = role {
            served.entry(file).or_default().extend(extents.iter().map(|&extent| (extent, *holder, *writer)));
        }
    }
    served.values_mut().for_each(|served| served.sort_unstable());
    let mut requests = Vec::new();
    for &(asker, Listing { ref role, ref file, ref extents }) in listings {
        let (Role::Wants { unless_of }, Some(served)) = (role, served.get(file.as_str())) else { continue };
        let mut by_share = BTreeMap::<_, Vec<_>>::new();
        for &[start, end] in extents.iter() {
            // The shares do not overlap, so their extents are in the order of their ends too.
            let rest = &served[served.partition_point(|(extent, ..)| extent[1] <= start)..];
            for &(extent, holder, writer) in rest.iter().take_while(|(extent, ..)| extent[0] < end) {
                if !unless_of.contains(&writer) {
                    by_share.entry((holder, writer)).or_default().push([start.max(extent[0]), end.min(extent[1])]);
                }
            }
        }
        for ((holder, writer), extents) in by_share {
            requests.push((holder, (Request { asker, writer, file: file.clone() }, extents.into())));
        }
    }
    requests
}

/// Joins the parts of each request, which come from several directories, into one list of ascending extents.
pub(super) fn join(parts: impl IntoIterator<Item = (Request, Bulk<Extent>)>) -> Vec<(Request, Vec<Extent>)> {
    let mut requests = BTreeMap::<_, Vec<Range<u64>>>::new();
    for (request, extents) in parts {
        requests.entry(request).or_default().extend(extents.iter().map(|&[start, end]| start..end));
    }
    let ascending = |ranges: Vec<Range<u64>>| extents(ranges.into_iter().sorted_by_key(|range| range.start));
    requests.into_iter().map(|(request, ranges)| (request, ascending(ranges))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RANKS: usize = 4;
    /// The file consists of cells of this size, which straddle the stripes.
    const CELL: u64 = STRIPE / 3 + 1;

    fn extents_of(cells: impl Iterator<Item = usize>) -> Vec<Extent> {
        extents(cells.map(|cell| cell as u64 * CELL..(cell as u64 + 1) * CELL))
    }

    /// Returns what each rank receives in an exchange, with the senders.
    fn deliver<T>(sent: impl Iterator<Item = Vec<(usize, T)>>) -> [Vec<(usize, T)>; RANKS] {
        let mut received = std::array::from_fn(|_| Vec::new());
        for (from, sent) in sent.enumerate() {
            sent.into_iter().for_each(|(to, value)| received[to].push((from, value)));
        }
        received
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn each_holder_is_asked_for_exactly_what_it_serves_and_the_asker_lacks(
            cells in prop::collection::vec((0..RANKS, 0..RANKS), 0..40),
        ) {
            // Each cell has a writer and an asker. The next rank serves a writer's share, and the writer has it too.
            let select = |keep: &dyn Fn(usize, usize) -> bool| {
                extents_of(cells.iter().positions(|&(writer, asker)| keep(writer, asker)))
            };
            let served_by = |rank| (rank + RANKS - 1) % RANKS;
            let list = |rank| {
                let writer = served_by(rank);
                let mut all = listings(Role::Serves { writer }, "u", select(&|own, _| own == writer), RANKS);
                all.extend(listings(Role::Wants { unless_of: vec![rank] }, "u", select(&|_, own| own == rank), RANKS));
                all
            };
            let directories = deliver((0..RANKS).map(list));
            for (holder, parts) in deliver(directories.iter().map(|listings| requests(listings))).into_iter().enumerate() {
                let writer = served_by(holder);
                let due = (0..RANKS).filter(|&asker| asker != writer).map(|asker| {
                    (Request { asker, writer, file: "u".into() }, select(&|by, to| (by, to) == (writer, asker)))
                });
                let joined = join(parts.into_iter().map(|(_, part)| part));
                prop_assert!(joined.into_iter().eq(due.filter(|(_, extents)| !extents.is_empty())));
            }
        }
    }
}
