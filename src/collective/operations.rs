//! The public collectives of [`World`].

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::broadcast::broadcast;
use super::call::{Call, Collective, calls, seal};
use super::exact_sum::ExactSum;
use super::scan::scan;
use crate::base::{Members, Portable, Rank, Result, Topology, fingerprint};
use crate::bridge::{CommunicatorId, Parcel, Phase};
use crate::rank::{Membership, RankState, World};

fn concatenate<T>(mut lower: Vec<T>, mut higher: Vec<T>) -> Vec<T> {
    lower.append(&mut higher);
    lower
}

async fn quiet(call: &Call) -> Result<()> {
    call.check_whole_job("`quiet`", "call")?;
    call.barrier(Ok(())).await?;
    call.when_quiet().await
}

pub(super) fn by_rank<T>(outgoing: impl IntoIterator<Item = (usize, T)>) -> BTreeMap<usize, Vec<T>> {
    let mut by_rank = BTreeMap::<usize, Vec<T>>::new();
    outgoing.into_iter().for_each(|(rank, value)| by_rank.entry(rank).or_default().push(value));
    by_rank
}

/// Performs a sparse all-to-all exchange. Every rank gets the first error of any rank.
pub(super) async fn exchange<T: Portable>(
    call: &Call,
    outgoing: Result<BTreeMap<usize, Vec<T>>>,
) -> Result<Vec<(usize, T)>> {
    let mut sent = Vec::new();
    let posted = outgoing.and_then(|by_rank| {
        by_rank.into_iter().try_for_each(|(rank, values)| {
            call.post(Phase::Across, call.check_rank(rank)?, Parcel::of(&(call.rank(), values))?);
            sent.push(Rank(rank));
            Ok(())
        })
    });
    for rank in sent {
        call.parcel(Phase::Receipt, rank).await?;
    }
    // After this barrier every rank has all its receipts, so every message has arrived.
    let met = call.barrier(posted).await;
    let parcels = call.rank_state.bridge().collectives.take_parcels(call.id);
    met?;
    let mut incoming = Vec::new();
    for parcel in by_source(parcels) {
        let (source, values) = parcel.decode::<(Rank, Vec<T>)>()?;
        incoming.extend(values.into_iter().map(|value| (source.0, value)));
    }
    Ok(incoming)
}

/// Sorts the parcels of an [`exchange`] by the ranks that have sent them.
fn by_source(mut parcels: Vec<Parcel>) -> Vec<Parcel> {
    parcels.sort_by_cached_key(|parcel| parcel.peek::<Rank>());
    parcels
}

/// Makes the last collective of a rank's closure, which tells the other ranks that it will join no more.
pub(crate) fn end_closure(rank_state: Rc<RankState>) -> Collective<()> {
    Call::last(rank_state).start(quiet)
}

/// The [collectives](Self#collectives).
impl World {
    /// Returns once every rank has called it. Earlier messages may still be in flight; see [`Self::quiet`].
    #[track_caller]
    pub fn barrier(&self) -> Collective<()> {
        Call::new(self, "calls `barrier`".into()).start(async |call| call.barrier(Ok(())).await)
    }

    /// Returns the `value` of `root` on every rank. The values of the other ranks are ignored, so they can pass `None`.
    /// A large value is pipelined, so its time hardly grows with the number of ranks.
    #[track_caller]
    pub fn broadcast<T: Serialize + DeserializeOwned + 'static>(&self, root: usize, value: Option<T>) -> Collective<T> {
        let call = Call::new(self, calls::<T>(format_args!("broadcast({root}, ..)")));
        call.start(async move |call| broadcast(call, root, value).await)
    }

    /// Combines the values of all ranks, and returns the result on every rank.
    ///
    /// `combine` must be associative, and need not be commutative: its first argument comes from lower ranks. The
    /// grouping depends only on the number of ranks. For floats see [`Self::sum`].
    #[track_caller]
    pub fn all_reduce<T>(&self, value: T, combine: impl FnMut(T, T) -> T + 'static) -> Collective<T>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        Call::new(self, calls::<T>("all_reduce")).start(async |call| call.merge(Ok(value), combine).await)
    }

    /// Returns the values of all ranks on `root`, in rank order, and `None` on the other ranks.
    #[track_caller]
    pub fn gather<T: Serialize + DeserializeOwned + 'static>(
        &self,
        root: usize,
        value: T,
    ) -> Collective<Option<Vec<T>>> {
        Call::new(self, calls::<T>(format_args!("gather({root}, ..)"))).start(async move |call| {
            let all = call.reduce(call.check_rank(root).map(|_| vec![value]), concatenate).await?;
            match (call.rank(), Rank(root)) {
                (Rank::ROOT, Rank::ROOT) => Ok(all),
                (Rank::ROOT, root) => {
                    call.post(Phase::Across, root, seal(&Ok(all)));
                    call.parcel(Phase::Receipt, root).await.map(|_| None)
                }
                (own, root) if own == root => call.parcel(Phase::Across, Rank::ROOT).await?.decode().flatten(),
                _ => Ok(None),
            }
        })
    }

    /// Returns the values of all ranks on every rank, in rank order.
    #[track_caller]
    pub fn all_gather<T: Serialize + DeserializeOwned + 'static>(&self, value: T) -> Collective<Vec<T>> {
        Call::new(self, calls::<T>("all_gather")).start(async |call| call.merge(Ok(vec![value]), concatenate).await)
    }

    /// Computes an inclusive prefix scan: each rank gets the values of ranks 0 to itself, combined as in
    /// [`Self::all_reduce`].
    #[track_caller]
    pub fn scan<T>(&self, value: T, combine: impl FnMut(T, T) -> T + 'static) -> Collective<T>
    where
        T: Clone + Serialize + DeserializeOwned + 'static,
    {
        Call::new(self, calls::<T>("scan")).start(async move |call| scan(call, value, combine).await)
    }

    /// Performs a sparse all-to-all exchange: sends each value to the rank paired with it, and returns the values sent
    /// to this rank, each with its source.
    ///
    /// The result is ordered by source, and then in the order of sending. No rank needs to know who sends to it. A
    /// rank's cost is that of the messages to and from its own peers, plus a barrier.
    #[track_caller]
    pub fn exchange<T>(&self, outgoing: impl IntoIterator<Item = (usize, T)>) -> Collective<Vec<(usize, T)>>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        let by_rank = by_rank(outgoing);
        Call::new(self, calls::<T>("exchange")).start(async |call| exchange(call, Ok(by_rank)).await)
    }

    /// Returns the sum of all ranks' values. The sum is exact until one final rounding, so it has the same bits however
    /// the values are distributed over the ranks.
    #[track_caller]
    pub fn sum(&self, values: impl IntoIterator<Item: Borrow<f64>>) -> Collective<f64> {
        let own: ExactSum = values.into_iter().map(|value| *value.borrow()).collect();
        Call::new(self, "calls `sum`".into()).start(async |call| {
            let total = call.up(Ok(own), ExactSum::merge).await;
            call.down(total.map(|total| total.map(ExactSum::round))).await
        })
    }

    /// Waits for quiescence of the whole job: no rank's thread has anything to run, no message is in flight or
    /// unanswered, no operation on a field, offloaded work or write to an entity's store is pending, and no
    /// [`hold`](Self::hold) exists.
    ///
    /// The call returns on some ranks before others. A slower rank may handle the next messages of a faster one before
    /// its own call returns, so put a [`barrier`](Self::barrier) between reading an actor's state and sending again.
    ///
    /// Timers, sockets and other threads count only through a hold. A handler's own message is unanswered while it
    /// runs, so a handler that awaits `quiet` deadlocks. On a [split](Self::split) world the call is an error.
    #[track_caller]
    pub fn quiet(&self) -> Collective<()> {
        Call::new(self, "calls `quiet`".into()).start(quiet)
    }

    /// Returns whether the job has been asked to [stop](Self::stop). All ranks get the same result from the same call,
    /// so a loop that asks once per step ends at the same step everywhere.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     let mut step = 0;
    ///     while !world.should_stop().await? {
    ///         step += 1;
    ///         if world.rank() == 0 && step == 5 {
    ///             world.stop();
    ///         }
    ///     }
    ///     assert_eq!(step, 5);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn should_stop(&self) -> Collective<bool> {
        // The flag is read now, since a stop that a faster rank requests in its next step must not count in this call.
        let asked = self.rank_state().handle.stop_request.initialized();
        Call::new(self, "calls `should_stop`".into()).start(async move |call| call.merge(Ok(asked), |a, b| a | b).await)
    }

    /// Returns a `World` of the ranks that pass the same `color`, ordered by `key` and then by their rank in this
    /// world.
    ///
    /// The new world has its own names and collectives. Addresses stay valid in the whole job, and errors name ranks by
    /// their number in the job. A collective of the new world fails if one of its ranks drops its last clone of that
    /// world without joining.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     let half = world.split(world.rank() % 2, 0).await?;
    ///     assert_eq!(half.rank(), world.rank() / 2);
    ///     assert_eq!(half.all_reduce(1, |a, b| a + b).await?, half.size());
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Collective<Self> {
        Call::new(self, "calls `split`".into()).start(async move |call| {
            let own = call.rank_state.handle.rank;
            let mut all = call.merge(Ok(vec![(color, key, own)]), concatenate).await?;
            all.retain(|&(theirs, ..)| theirs == color);
            all.sort_by_key(|&(_, key, _)| key);
            let number = Rank(all.iter().take_while(|&&(.., rank)| rank != own).count());
            let members = Members::Some(all.iter().map(|&(.., rank)| rank).collect());
            let communicator = CommunicatorId(fingerprint((call.id, color)));
            let hosts = all.iter().map(|&(.., rank)| call.rank_state.handle.topology.host_of(rank));
            let topology = Topology::new(hosts).into();
            Ok(Self::new(call.rank_state.clone(), Membership { communicator, number, members, topology }))
        })
    }
}
