//! Collectives that only the built-in actors call.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Collective;
use super::call::Call;
use super::operations::{by_rank, exchange};
use crate::World;
use crate::bridge::{Leg, Parcel};
use crate::error::Result;
use crate::observe::Site;
use crate::rank::Rank;

/// A place in a scope's order, for a value that is not known yet.
pub(crate) struct Booking(Call);

impl Booking {
    /// Every rank gets the first error of any, or else the values combined in rank order.
    pub fn merge<T>(self, own: Result<T>, combine: impl FnMut(T, T) -> T + 'static) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        self.0.start(async |call| call.merge(own, combine).await)
    }

    /// As [`World::exchange`]. Every rank gets the first error of any.
    pub fn exchange<T>(self, outgoing: Result<impl IntoIterator<Item = (usize, T)>>) -> Collective<Vec<(usize, T)>>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        let outgoing = outgoing.map(by_rank);
        self.0.start(async |call| exchange(call, outgoing).await)
    }
}

impl World {
    pub(crate) fn book(&self, deed: String, site: Site) -> Booking {
        Booking(Call::at(self, deed, site))
    }

    /// Ends the job if the ranks differ in this deed. Nobody waits for the check.
    pub(crate) fn insist(&self, deed: String, site: Site) {
        let check =
            async |call: &Call| call.meet(Ok(())).await.inspect_err(|error| call.node().home.fail(error.clone()));
        drop(Call::at(self, deed, site).start(check));
    }

    /// Every rank gets the first error of any, or else the first value.
    pub(crate) fn agree<T>(&self, deed: String, site: Site, own: Result<T>) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        self.book(deed, site).merge(own, |first, _| first)
    }

    /// Sends a value, or its error, to one rank and takes that of another. With no source the result is the default.
    ///
    /// It ends only once the receiver has made its call, so no rank piles values up at a slower one.
    pub(crate) fn relay<T>(
        &self,
        deed: String,
        site: Site,
        (from, to): (Option<usize>, Option<usize>),
        value: impl Future<Output = Result<T>> + 'static,
    ) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + Default + 'static,
    {
        let (from, to) = (from.map(Rank), to.map(Rank));
        Call::at(self, deed, site).start(async move |call| {
            from.inspect(|&from| call.post(Leg::Up, from, Parcel::of_own(&())));
            let own = value.await;
            to.inspect(|&to| call.post(Leg::Across, to, call.signed(&own)));
            let theirs = match from {
                Some(from) => call.letter(Leg::Across, from).await.and_then(|letter| call.open(from, letter)),
                None => Ok(T::default()),
            };
            if let Some(to) = to {
                call.letter(Leg::Receipt, to).await?;
                call.letter(Leg::Up, to).await?;
            }
            own.and(theirs)
        })
    }
}
