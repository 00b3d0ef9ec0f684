//! Payloads for a neighbour, whose length only the sender knows.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;

use bytes::Bytes;

use super::handle::Grid;
use crate::actors::device::{Download, Event, Scratch};
use crate::actors::exchange::{CommPlan, ExchangeHandle, PlanSource, PlannedMessage};
use crate::actors::kernel::Element;
use crate::base::{ALIGNMENT, Rank, Result, Site, ensure, error, fingerprint};
use crate::collective::Collective;
use crate::rank::RankState;
use crate::remote::Bulk;

/// What a rank can [pass](Grid::pass): a `Vec`, a slice, a [`Bulk`], or what it [reads](crate::Buffer::read) from a
/// buffer on its device.
pub struct Payload<T>(Pin<Box<dyn Future<Output = Result<Bulk<T>>>>>);

impl<T: Element> From<Download<T>> for Payload<T> {
    fn from(download: Download<T>) -> Self {
        Self(Box::pin(download))
    }
}

impl<T: Element> From<Bulk<T>> for Payload<T> {
    fn from(elements: Bulk<T>) -> Self {
        Self(Box::pin(std::future::ready(Ok(elements))))
    }
}

impl<T: Element> From<Vec<T>> for Payload<T> {
    fn from(elements: Vec<T>) -> Self {
        Bulk::from(elements).into()
    }
}

impl<T: Element> From<&[T]> for Payload<T> {
    fn from(elements: &[T]) -> Self {
        Bulk::from(elements).into()
    }
}

impl<const D: usize> Grid<D> {
    /// Sends a payload of any length to the [neighbour](Self::neighbour) in this direction, and returns the payload
    /// from the opposite neighbour. Every rank calls this.
    ///
    /// Calls are matched by their order within one direction. If there is no opposite neighbour, the result is empty. A
    /// payload with no neighbour to receive it is an error, unless the payload is empty.
    ///
    /// ```
    /// use ranktor::prelude::*;
    ///
    /// ranktor::run(async |world| {
    ///     let grid = Grid::builder("ring", [1000]).periodic([true]).build(&world)?;
    ///     let arrived = grid.pass([1], vec![0.5; world.rank()]).await?;
    ///     assert_eq!(Some(arrived.len()), grid.neighbour([-1]));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn pass<T: Element>(&self, direction: [isize; D], payload: impl Into<Payload<T>>) -> Pass<T, D> {
        Pass { grid: self.clone(), direction, payload: payload.into(), after: Event::all([]), site: Location::caller() }
    }
}

/// A payload that has not been sent, from [`Grid::pass`]. Awaiting it returns the payload that arrives.
#[must_use = "nothing is passed until this is enqueued or awaited"]
pub struct Pass<T, const D: usize> {
    grid: Grid<D>,
    direction: [isize; D],
    payload: Payload<T>,
    after: Event,
    site: Site,
}

impl<T: Element, const D: usize> Pass<T, D> {
    /// Makes the pass wait for an event of any device. The pass fails if the event does.
    pub fn after(self, event: &Event) -> Self {
        Self { after: Event::all([&self.after, event]), ..self }
    }

    /// Starts the pass, and returns at once.
    pub fn enqueue(self) -> Collective<Bulk<T>> {
        let Self { grid, direction, payload, after, site } = self;
        let to = grid.neighbour(direction);
        let from = grid.neighbour(direction.map(isize::saturating_neg));
        let label = grid.0.label.clone();
        let action = format!("passes `{}`s towards {direction:?} on {label}", type_name::<T>());
        let outgoing = async move {
            after.finished().await?;
            let elements = payload.0.await?;
            let count = elements.len();
            let can_go = to.is_some() || count == 0;
            ensure!(can_go, Invalid, "{label}: no neighbour towards {direction:?} can take {count} elements");
            let bytes = elements.into_bytes();
            let length = bytes.len();
            Ok((bytes, length))
        };
        let world = grid.0.world.scope_of(fingerprint((grid.0.claim.fingerprint, direction)));
        let peers = [from, to].map(|peer| peer.map(|peer| world.communicator().membership.members.in_job(peer)));
        let rank_state = world.rank_state().clone();
        world.relay(action.clone(), site, [from, to], outgoing, async move |key, sent: Option<Bytes>, length| {
            let received = pass_bytes(&rank_state, key, (action, site), peers, sent.unwrap_or_default(), length);
            received.await.map(Bulk::from_bytes)
        })
    }
}

impl<T: Element, const D: usize> IntoFuture for Pass<T, D> {
    type Output = Result<Bulk<T>>;
    type IntoFuture = Collective<Bulk<T>>;

    fn into_future(self) -> Self::IntoFuture {
        self.enqueue()
    }
}

/// Sends bytes to one rank of the job, and receives `length` bytes from another.
async fn pass_bytes(
    rank_state: &Rc<RankState>,
    key: u64,
    (action, site): (String, Site),
    [from, to]: [Option<Rank>; 2],
    sent: Bytes,
    length: usize,
) -> Result<Bytes> {
    if to == Some(rank_state.handle.rank) {
        return Ok(sent);
    }
    let received = sent.len().next_multiple_of(ALIGNMENT)..sent.len().next_multiple_of(ALIGNMENT) + length;
    // The neighbours have agreed on the lengths and are waiting, so a failure here has to end the job.
    let mut staging = Scratch::on_host(received.end)
        .map_err(|cause| error!(Memory, "out of memory for a payload: {cause}"))
        .inspect_err(|error| rank_state.handle.fail(error.clone()))?;
    staging.as_mut_slice()[..sent.len()].copy_from_slice(&sent);
    let message = |peer: Option<Rank>, staged: Range<usize>| {
        let peer = peer.filter(|_| !staged.is_empty());
        Vec::from_iter(peer.map(|peer| PlannedMessage { peer, number: 0, staged, in_place: None }))
    };
    let sends = message(to, 0..sent.len());
    let plan = CommPlan { action, sends, receives: message(from, received.clone()), ..CommPlan::default() };
    let exchange = ExchangeHandle::of(rank_state);
    let source = PlanSource::Once { key, owner: key, plan: Box::new(plan), staging: staging.clone() };
    let outcome = exchange.run_and_wait(source, None, site).await;
    exchange.forget(key);
    outcome.map(|()| staging.freeze().slice(received))
}
