//! Collectives that only the built-in actors call.

use super::call::{Call, Collective};
use super::operations::{by_rank, exchange};
use crate::base::{ErrorKind, Portable, Rank, Result, Site};
use crate::bridge::Phase;
use crate::rank::World;

/// A call that has taken its position in a scope's order, before its value is known.
pub(crate) struct ReservedCall(Call);

impl ReservedCall {
    /// Returns on every rank the values combined in rank order, or the first error of any rank.
    pub fn merge<T: Portable + 'static>(
        self,
        own: Result<T>,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Collective<T> {
        self.0.start(async |call| call.merge(own, combine).await)
    }

    /// Like [`Self::merge`], but only rank 0 gets the value. Use this for a value that grows with the number of ranks.
    pub fn reduce<T: Portable + 'static>(
        self,
        own: Result<T>,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Collective<Option<T>> {
        self.0.start(async |call| call.reduce(own, combine).await)
    }

    /// Like [`World::exchange`], but every rank gets the first error of any rank.
    pub fn exchange<T: Portable + 'static>(
        self,
        outgoing: Result<impl IntoIterator<Item = (usize, T)>>,
    ) -> Collective<Vec<(usize, T)>> {
        let outgoing = outgoing.map(by_rank);
        self.0.start(async |call| exchange(call, outgoing).await)
    }
}

impl World {
    pub(crate) fn reserve_call(&self, action: String, site: Site) -> ReservedCall {
        ReservedCall(Call::at(self, action, site))
    }

    /// Fails the job if the ranks pass different values of `action`. The caller does not wait for the check.
    pub(crate) fn assert_same_call(&self, action: String, site: Site) {
        let check = async |call: &Call| {
            call.barrier(Ok(())).await.inspect_err(|error| call.rank_state.handle.fail(error.clone()))
        };
        drop(Call::at(self, action, site).start(check));
    }

    /// Returns on every rank the value of rank 0, or the first error of any rank.
    pub(crate) fn agree<T: Portable + 'static>(&self, action: String, site: Site, own: Result<T>) -> Collective<T> {
        self.reserve_call(action, site).merge(own, |first, _| first)
    }

    /// Sets up a transfer to one rank and from another, whose lengths only the senders know. `transfer` is then called
    /// with a key that is the same on those ranks, this rank's value if it is to be sent, and the incoming length.
    ///
    /// The call ends only once the receiver has made its own call, so values cannot pile up at a slower rank.
    pub(crate) fn relay<V: 'static, R: 'static>(
        &self,
        action: String,
        site: Site,
        [from, to]: [Option<usize>; 2],
        value: impl Future<Output = Result<(V, usize)>> + 'static,
        transfer: impl AsyncFnOnce(u64, Option<V>, usize) -> Result<R> + 'static,
    ) -> Collective<R> {
        let [from, to] = [from, to].map(|rank| rank.map(Rank));
        Call::at(self, action, site).start(async move |call| {
            from.inspect(|&from| call.post(Phase::Up, from, call.signed(&Ok(0_usize))));
            let own = value.await;
            let length = own.as_ref().map(|&(_, length)| length).map_err(Clone::clone);
            to.inspect(|&to| call.post(Phase::Down, to, call.signed(&length)));
            let receive = async |phase, peer: Option<Rank>| match peer {
                Some(peer) => call.parcel(phase, peer).await.and_then(|parcel| call.open::<usize>(peer, parcel)),
                None => Ok(0),
            };
            let incoming = receive(Phase::Down, from).await;
            let accepted = receive(Phase::Up, to).await;
            // Each direction goes ahead even if the other has failed, since its peer is waiting for it. A receiver that
            // has made a different call gets no value, and reports the mismatch itself.
            let refusal = accepted.as_ref().err().filter(|error| error.kind() != ErrorKind::Mismatch);
            let failure = own.as_ref().err().or(incoming.as_ref().err()).or(refusal).cloned();
            let outgoing = own.ok().filter(|_| accepted.is_ok()).map(|(value, _)| value);
            let result = transfer(call.id, outgoing, incoming.unwrap_or(0)).await;
            failure.map_or(result, Err)
        })
    }
}
