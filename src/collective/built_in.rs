//! Collectives that only the built-in actors call.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, Collective};
use super::operations::{by_rank, exchange};
use crate::base::{Rank, Result, Site};
use crate::bridge::{Parcel, Phase};
use crate::rank::World;

/// A place in a scope's order, for a value that is not known yet.
pub(crate) struct ReservedCall(Call);

impl ReservedCall {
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
    pub(crate) fn reserve_call(&self, action: String, site: Site) -> ReservedCall {
        ReservedCall(Call::at(self, action, site))
    }

    /// Ends the job if the ranks differ in this deed. Nobody waits for the check.
    pub(crate) fn assert_same_call(&self, action: String, site: Site) {
        let check = async |call: &Call| {
            call.meet(Ok(())).await.inspect_err(|error| call.rank_state().handle.fail(error.clone()))
        };
        drop(Call::at(self, action, site).start(check));
    }

    /// Every rank gets the first error of any, or else the first value.
    pub(crate) fn agree<T>(&self, action: String, site: Site, own: Result<T>) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        self.reserve_call(action, site).merge(own, |first, _| first)
    }

    /// Sends a value, or its error, to one rank and takes that of another. With no source the result is the default.
    ///
    /// It ends only once the receiver has made its call, so no rank piles values up at a slower one.
    pub(crate) fn relay<T>(
        &self,
        action: String,
        site: Site,
        (from, to): (Option<usize>, Option<usize>),
        value: impl Future<Output = Result<T>> + 'static,
    ) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + Default + 'static,
    {
        let (from, to) = (from.map(Rank), to.map(Rank));
        Call::at(self, action, site).start(async move |call| {
            from.inspect(|&from| call.post(Phase::Up, from, Parcel::of_own(&())));
            let own = value.await;
            to.inspect(|&to| call.post(Phase::Across, to, call.signed(&own)));
            let theirs = match from {
                Some(from) => call.parcel(Phase::Across, from).await.and_then(|parcel| call.open(from, parcel)),
                None => Ok(T::default()),
            };
            if let Some(to) = to {
                call.parcel(Phase::Receipt, to).await?;
                call.parcel(Phase::Up, to).await?;
            }
            own.and(theirs)
        })
    }
}
