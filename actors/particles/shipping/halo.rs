//! Halos for meshes and graphs, from lists of ids.

use std::panic::Location;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use tokio::sync::Mutex;

use super::row_exchange::{CancelGuard, RowExchange, RowTransfer, RowsByRank};
use super::values::{RowDataMut, RowTarget};
use crate::actors::device::{MOST_ROWS, Merger};
use crate::actors::kernel::Element;
use crate::base::{Result, Site, ensure, error, fingerprint};
use crate::rank::World;
use crate::remote::Bulk;

/// Ids that differ only in this many low bits are looked up on one rank, so consecutive ids take few messages.
const RUN_BITS: u32 = 10;

/// Keeps copies of other ranks' values up to date, for any mesh or graph.
///
/// An array has a row for each id that this rank owns, and then one for each of its ghosts, in the order given.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let own = world.rank() as u64;
///     let next = (own + 1) % world.size() as u64;
///     let halo = Halo::new(&world, "ring", &[own], &[next]).await?;
///     let mut values = vec![own as f64, 0.0];
///     halo.update(&mut values).await?;
///     assert_eq!(values[1], next as f64);
///     halo.merge(&mut values, Merge::Add).await?;
///     assert_eq!(values[0], 2.0 * own as f64);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{label} of {} owned rows and {} ghosts", lengths[0], lengths[1])]
pub struct Halo {
    /// Operations run one at a time, in the order in which they are first polled.
    row_exchange: Mutex<RowExchange>,
    cancel_guard: CancelGuard,
    label: String,
    /// The numbers of owned rows and of ghosts.
    lengths: [usize; 2],
    owned: RowsByRank,
    ghosts: RowsByRank,
}

/// A message between a rank and a rank that looks up its ids: one list for owned rows, and one for ghosts.
type Lists<T> = [Bulk<T>; 2];

/// The lists for each rank, while they are filled.
type ListsByRank<T> = FxHashMap<usize, [Vec<T>; 2]>;

fn lists<T: Element>(by_rank: ListsByRank<T>) -> impl Iterator<Item = (usize, Lists<T>)> {
    by_rank.into_iter().map(|(rank, lists)| (rank, lists.map(Bulk::from)))
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Halo,
    Lookup,
}

/// The peer's rank, the ghost's row on the rank that holds the ghost, and the row on this rank.
type Link = [u32; 3];

/// Matches ghosts with their owners. Each entry is an id and its row.
fn link(label: &str, entries: &[(usize, Lists<[u64; 2]>)], purpose: Purpose) -> Result<ListsByRank<Link>> {
    let all = |side: usize| {
        entries.iter().flat_map(move |(rank, lists)| lists[side].iter().map(|&[id, row]| (id, *rank, row as u32)))
    };
    let mut owners = FxHashMap::default();
    let mut links = ListsByRank::default();
    for (id, rank, row) in all(0) {
        let (other, its_row) = *owners.entry(id).or_insert((rank, row));
        let is_allowed = (other, its_row) == (rank, row) || purpose == Purpose::Lookup;
        ensure!(is_allowed, Invalid, "{label}: id {id} is owned twice, by rank {other} and by rank {rank}");
    }
    for (id, rank, ghost) in all(1) {
        let Some(&(owner, row)) = owners.get(&id) else {
            return Err(match purpose {
                Purpose::Halo => error!(Invalid, "{label}: id {id} has no owner, and rank {rank} has it as a ghost"),
                Purpose::Lookup => error!(Mismatch, "{label} has no id {id}, which rank {rank} asks for"),
            });
        };
        links.entry(owner).or_default()[0].push([rank as u32, ghost, row]);
        links.entry(rank).or_default()[1].push([owner as u32, ghost, ghost]);
    }
    Ok(links)
}

impl Halo {
    /// Finds the owner of each ghost. Every rank calls this function. An id with no owner, or with two, is an error on
    /// all ranks.
    #[track_caller]
    pub fn new(world: &World, name: &str, owned: &[u64], ghosts: &[u64]) -> impl Future<Output = Result<Self>> {
        let site = Location::caller();
        async move { Self::create(world, site, format!("halo {name:?}"), [owned, ghosts], Purpose::Halo).await }
    }

    /// Creates a halo whose ghosts are the ids that a rank asks for. An id may have several owners; the first counts.
    pub(crate) async fn lookup(world: &World, site: Site, label: String, ids: [&[u64]; 2]) -> Result<Self> {
        Self::create(world, site, label, ids, Purpose::Lookup).await
    }

    async fn create(world: &World, site: Site, label: String, ids: [&[u64]; 2], purpose: Purpose) -> Result<Self> {
        let row_exchange = RowExchange::new(world, label.clone(), Vec::new())?;
        let lengths = ids.map(<[_]>::len);
        let mut entries = ListsByRank::default();
        for (side, first) in [(0, 0), (1, lengths[0] as u64)] {
            for (&id, row) in ids[side].iter().zip(first..) {
                entries.entry(fingerprint(id >> RUN_BITS) as usize % world.size()).or_default()[side].push([id, row]);
            }
        }
        let entries = match lengths[0] + lengths[1] {
            ..=MOST_ROWS => Ok(lists(entries)),
            rows => Err(error!(Limit, "{label} has {rows} rows on one rank, and the most is {MOST_ROWS}")),
        };
        let reserve_call = || row_exchange.world.reserve_call(format!("creates {label}"), site);
        let links = link(&label, &reserve_call().exchange(entries).await?, purpose);
        let links = reserve_call().exchange(links.map(lists)).await?;
        let [owned, ghosts] = [0, 1].map(|side| {
            let own = links.iter().flat_map(|(_, lists)| lists[side].iter().copied()).sorted_unstable();
            let mut end = RowsByRank::default();
            end.refill(own.map(|[rank, _, row]| (rank as usize, row)));
            end
        });
        let cancel_guard = row_exchange.cancel_guard.clone();
        Ok(Self { row_exchange: Mutex::new(row_exchange), cancel_guard, label, lengths, owned, ghosts })
    }

    /// Sets each ghost to its owner's value. Every rank calls this method, with the same type.
    #[track_caller]
    pub fn update<T: Element>(&self, mut values: impl RowDataMut<T>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        self.cancel_guard.clone().over(async move || {
            let values = self.checked(values.place_mut())?;
            let action = &format!("updates {}", self.label);
            let transfer = RowTransfer { action, site, from: &self.owned, to: &self.ghosts };
            let row_exchange = &mut *self.row_exchange.lock().await;
            row_exchange.send(transfer, values.to_read()).await?.write(values, &self.ghosts.rows).await
        })
    }

    /// Merges each ghost into its owner's value, in the order of the ghosts' ranks and then of their rows. The ghosts
    /// stay unchanged. Every rank calls this method, with the same type.
    #[track_caller]
    pub fn merge<T: Element>(
        &self,
        mut values: impl RowDataMut<T>,
        how: impl Merger<T>,
    ) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        self.cancel_guard.clone().over(async move || {
            let values = self.checked(values.place_mut())?;
            let action = &format!("merges {}", self.label);
            let transfer = RowTransfer { action, site, from: &self.ghosts, to: &self.owned };
            let row_exchange = &mut *self.row_exchange.lock().await;
            row_exchange.send(transfer, values.to_read()).await?.merge(values, &self.owned.rows, &how).await
        })
    }

    fn checked<'a, T: Element>(&self, values: RowTarget<'a, T>) -> Result<RowTarget<'a, T>> {
        let length = values.to_read().len();
        ensure!(length == self.lengths[0] + self.lengths[1], Invalid, "{self:?} cannot take an array of {length} rows");
        Ok(values)
    }
}
