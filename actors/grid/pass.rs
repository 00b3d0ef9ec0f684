//! Payloads for a neighbour, whose length only the sender knows.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;

use super::handle::Grid;
use crate::actors::device::{Download, Element, Event};
use crate::base::{Result, Site, error, fingerprint};
use crate::collective::Collective;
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
    /// Sends a payload of any length to the [neighbour](Self::neighbour) in this direction, and gives the one that the
    /// neighbour opposite has sent here. Every rank calls it.
    ///
    /// Calls are matched by their order within one direction. Where there is no neighbour opposite, the result is
    /// empty. A payload with no neighbour to take it is an error, unless it is empty.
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

/// A payload that has not been sent, from [`Grid::pass`]. Awaiting it gives the one that arrives.
#[must_use = "nothing is passed until this is enqueued or awaited"]
pub struct Pass<T, const D: usize> {
    grid: Grid<D>,
    direction: [isize; D],
    payload: Payload<T>,
    after: Event,
    site: Site,
}

impl<T: Element, const D: usize> Pass<T, D> {
    /// It waits for this event, of any device, and fails if that does.
    pub fn after(self, event: &Event) -> Self {
        Self { after: Event::all([&self.after, event]), ..self }
    }

    /// Starts it, and returns at once.
    pub fn enqueue(self) -> Collective<Bulk<T>> {
        let Self { grid, direction, payload, after, site } = self;
        let (to, from) = (grid.neighbour(direction), grid.neighbour(direction.map(isize::saturating_neg)));
        let (label, state) = (grid.0.label.clone(), &grid.0);
        let action = format!("passes `{}`s towards {direction:?} on {label}", type_name::<T>());
        let outgoing = async move {
            after.finished().await?;
            let elements = payload.0.await?;
            if to.is_none() && !elements.is_empty() {
                let count = elements.len();
                return Err(error!(Invalid, "{label}: no neighbour towards {direction:?} can take {count} elements"));
            }
            Ok(elements)
        };
        state.world.scope_of(fingerprint((state.claim.fingerprint, direction))).relay(
            action,
            site,
            (from, to),
            outgoing,
        )
    }
}

impl<T: Element, const D: usize> IntoFuture for Pass<T, D> {
    type Output = Result<Bulk<T>>;
    type IntoFuture = Collective<Bulk<T>>;

    fn into_future(self) -> Self::IntoFuture {
        self.enqueue()
    }
}
