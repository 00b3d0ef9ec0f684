//! The sparse exchange of rows: a rank names its destinations, and learns its sources.

use std::marker::PhantomData;
use std::panic::Location;

use super::row_exchange::{ReceivedRows, RowExchange, RowTransfer, RowsByRank};
use super::values::{RowData, RowDataMut, RowTarget};
use crate::actors::device::{Buffer, MOST_ROWS, Merger, Rows};
use crate::actors::kernel::Element;
use crate::base::{Result, ensure, error};
use crate::rank::World;

/// Sends chosen rows of arrays to chosen ranks. One plan serves any number of arrays, on the host or the device.
///
/// No rank needs to know who sends to it, or how much. Planning costs a rank messages to and from its own peers plus a
/// barrier, and sending costs only the messages. For values that need serde, use [`World::exchange`].
///
/// ```
/// use ranktor::Shipment;
///
/// ranktor::run(async |world| {
///     let mut numbers = vec![world.rank() as u32; 5];
///     let mut shipment = Shipment::new(&world, "to the first")?;
///     shipment.plan([(0, 1), (0, 3)]).await?; // rows 1 and 3 go to rank 0
///     let cargo = shipment.send(&numbers).await?;
///     assert!(cargo.sources().all(|source| (source.count, source.bytes) == (2, 8)));
///     cargo.append_to(&mut numbers).await?;
///     assert_eq!(numbers.len(), if world.rank() == 0 { 5 + 2 * world.size() } else { 5 });
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{}", row_exchange.label)]
pub struct Shipment {
    row_exchange: RowExchange,
    chosen: Vec<(usize, usize, usize)>,
    from: RowsByRank,
    to: RowsByRank,
}

/// The part of a [`Cargo`] that has come from one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CargoSource {
    /// The sender's rank in the shipment's world.
    pub rank: usize,
    /// The number of rows that the rank has sent.
    pub count: usize,
    /// The size of those rows in bytes.
    pub bytes: usize,
}

impl Shipment {
    /// Creates a shipment with an empty plan. Every rank calls this function, and none waits for another.
    pub fn new(world: &World, name: &str) -> Result<Self> {
        let row_exchange = RowExchange::new(world, format!("shipment {name:?}"), Vec::new())?;
        Ok(Self { row_exchange, chosen: Vec::new(), from: RowsByRank::default(), to: RowsByRank::default() })
    }

    /// Sets which rows go where from now on, as pairs of a rank and a row. A row may go to many ranks, this one
    /// included. Every rank calls this method; the result is the number of rows that this rank will receive.
    #[track_caller]
    pub fn plan(&mut self, rows: impl IntoIterator<Item = (usize, usize)>) -> impl Future<Output = Result<usize>> {
        let Self { row_exchange: RowExchange { world, label, cancel_guard, .. }, chosen, from, to } = self;
        chosen.clear();
        chosen.extend(rows.into_iter().zip(0..).map(|((rank, row), place)| (rank, place, row)));
        chosen.sort_unstable();
        let fits = chosen.len() <= MOST_ROWS && chosen.iter().all(|&(.., row)| row < MOST_ROWS);
        let checked = fits.then_some(()).ok_or_else(|| error!(Limit, "{label} has more than {MOST_ROWS} rows"));
        // Until the ranks have agreed there is no plan.
        let mut planned = std::mem::take(from);
        *to = RowsByRank::default();
        planned.refill(chosen.iter().map(|&(rank, _, row)| (rank, row as u32)));
        let counts = checked.map(|()| planned.peers.iter().copied());
        let counts = world.reserve_call(format!("plans {label}"), Location::caller()).exchange(counts);
        cancel_guard.clone().over(async || {
            to.receive(counts.await?, 0);
            *from = planned;
            Ok(to.rows.len())
        })
    }

    /// Sends the planned rows of an array, and returns the rows that this rank receives. Every rank calls this method,
    /// with the same type.
    #[track_caller]
    pub fn send<T: Element>(&mut self, values: impl RowData<T>) -> impl Future<Output = Result<Cargo<'_, T>>> {
        let Self { row_exchange, from, to, .. } = self;
        let site = Location::caller();
        row_exchange.cancel_guard.clone().over(async move || {
            let values = values.place();
            let label = row_exchange.label.clone();
            check_rows(&label, from.rows.end(), values.len())?;
            let received =
                row_exchange.send(RowTransfer { action: &format!("sends {label}"), site, from, to }, values).await?;
            Ok(Cargo { label, received, to, element: PhantomData })
        })
    }
}

fn check_rows(label: &str, end: usize, length: usize) -> Result<()> {
    ensure!(end <= length, Invalid, "{label} has row {}, and the array has only {length} rows", end - 1);
    Ok(())
}

/// The rows that a [`Shipment`] has delivered, ordered by source rank and then as the source planned them.
#[derive(derive_more::Debug)]
#[debug(bound(T: Element))]
#[debug("{} rows of {label}", self.len())]
pub struct Cargo<'a, T> {
    label: String,
    received: ReceivedRows<'a>,
    to: &'a RowsByRank,
    element: PhantomData<T>,
}

impl<T: Element> Cargo<'_, T> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.to.rows.len()
    }

    /// Whether no rows have arrived.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ranks that have sent something, in order.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = CargoSource> {
        self.to.peers.iter().map(|&(rank, count)| CargoSource { rank, count, bytes: count * size_of::<T>() })
    }

    /// Adds the rows at the end of a vector.
    pub async fn append_to(&self, values: &mut Vec<T>) -> Result<()> {
        let start = values.len();
        values.resize(start + self.len(), T::zeroed());
        self.write_to(values, start).await
    }

    /// Returns a new buffer that holds `values` followed by the rows. To reuse memory instead, use a
    /// [`Workspace`](crate::Workspace) and [`write_to`](Self::write_to).
    #[track_caller]
    pub fn appended_to(&self, values: &Buffer<T>) -> impl Future<Output = Result<Buffer<T>>> {
        let start = values.len();
        let longer = values.device().alloc(values.len() + self.len());
        longer.copy_from(0, values, ..);
        async move { self.write_to(&longer, start).await.map(|()| longer) }
    }

    /// Writes the rows into `values`, from row `start` on.
    pub async fn write_to(&self, mut values: impl RowDataMut<T>, start: usize) -> Result<()> {
        let rows = Rows::Run(start..start.saturating_add(self.len()));
        self.received.write(self.checked(values.place_mut(), rows.end())?, &rows).await
    }

    /// Merges received row `i` into row `rows[i]` of `values`. Several rows may have the same target, and are then
    /// merged in order.
    pub async fn merge_into(&self, mut values: impl RowDataMut<T>, rows: &[usize], how: impl Merger<T>) -> Result<()> {
        let label = &self.label;
        let count = self.len();
        let end = rows.iter().max().map_or(0, |row| row.saturating_add(1));
        let targets = rows.len();
        ensure!(targets == count, Invalid, "{label} has brought {count} rows, and there are {targets} to merge into");
        let values = self.checked(values.place_mut(), end)?;
        ensure!(end.max(count) <= MOST_ROWS, Limit, "{label} has more than {MOST_ROWS} rows");
        self.received.merge(values, &Rows::listing(rows.iter().map(|&row| row as u32)), &how).await
    }

    fn checked<'v>(&self, values: RowTarget<'v, T>, end: usize) -> Result<RowTarget<'v, T>> {
        check_rows(&self.label, end, values.to_read().len()).map(|()| values)
    }
}
