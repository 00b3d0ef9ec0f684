//! An array's handle.

use std::any::type_name;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;

use super::layout::ArrayLayout;
use super::moving::ArrayState;
use crate::actors::multicast::{Collection, ElementAddresses, Homes, Recipients, SealedCollection};
use crate::base::{Error, Result, Site};
use crate::remote::RemoteAddr;

/// Many actors of one type under one name, spread over the ranks and reached by their index. Clones are cheap.
///
/// Every rank creates the array with the same arguments, and none waits for another. An element is an ordinary actix
/// actor, which lives until it stops itself, the array is [closed](Self::close) or the job ends. The handle implements
/// serde's traits, so that a movable element can keep it.
///
/// ```
/// # use ranktor::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Serialize, Deserialize)]
/// struct Counter(u64);
/// # impl Actor for Counter { type Context = Context<Self>; }
/// # #[derive(Message, Serialize, Deserialize)]
/// # #[rtype(result = "u64")]
/// # struct Add(u64);
/// # impl Handler<Add> for Counter {
/// #     type Result = u64;
/// #     fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 { self.0 += n; self.0 }
/// # }
/// remote!(Counter: Add);
///
/// ranktor::run(async |world| {
///     let counters = Array::movable(&world, "counters", 1000, |index| Counter(index as u64))?;
///     let last = counters.at(999);
///     last.do_send(Add(1));
///     counters.place(|_| 0).await?;
///     assert_eq!((last.send(Add(0)).await?, last.rank()), (999 + world.size() as u64, 0));
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{} of {} `{}`s", self.layout().label, self.len(), type_name::<A>())]
pub struct Array<A> {
    pub(crate) inner: Rc<ArrayState>,
    pub(crate) actor: PhantomData<fn() -> A>,
}

impl<A> Array<A> {
    pub(crate) fn layout(&self) -> &Rc<ArrayLayout> {
        self.inner.layout()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout().length
    }

    /// Whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns an element's address, which stays valid when the element migrates. If there is no such element, sending
    /// to it is an error.
    pub fn at(&self, index: usize) -> RemoteAddr<A> {
        RemoteAddr::new(self.layout().address(index))
    }

    /// Migrates elements from busy ranks to idle ones, and returns the number of moves. Every rank must call it.
    ///
    /// An element's load is the time that it has run since the last call, or in the simulator the number of its
    /// messages. Nothing moves unless a rank's load exceeds the mean by more than a tenth and, outside the simulator,
    /// by 1 ms. An element does not migrate while it has an unfinished handler, an actix `Addr` of it exists, or it has
    /// a future or a timer and the array does not [allow that](crate::ArrayBuilder::moves_with_timers). A migrating
    /// element is stopped on its old rank and started on its new one, with actix's usual calls.
    #[track_caller]
    pub fn balance(&self) -> impl Future<Output = Result<usize>> + use<A> {
        self.round(ArrayState::balance)
    }

    /// Migrates each element to the rank that `rank_of` returns for its index, and returns the number of moves. Every
    /// rank must call it. Elements that [`Self::balance`] could not migrate stay where they are, and a warning says
    /// why.
    #[track_caller]
    pub fn place<F: Fn(usize) -> usize + 'static>(
        &self,
        rank_of: F,
    ) -> impl Future<Output = Result<usize>> + use<A, F> {
        self.round(async |array, site| array.place(site, rank_of).await)
    }

    /// Stops all elements, and frees the array and its name. Every rank must call it.
    ///
    /// The elements first handle what the array's ranks have sent them, and what they send each other meanwhile. Then
    /// each gets actix's `stopped`. Later messages are treated as for any actor that has stopped.
    #[track_caller]
    pub fn close(self) -> impl Future<Output = Result<()>> + use<A> {
        self.round(async |array, site| array.close(site).await)
    }

    /// Runs `work` in a task of its own, so that no element is left frozen if the future is dropped.
    #[track_caller]
    fn round<T: 'static, F: AsyncFnOnce(&Rc<ArrayState>, Site) -> Result<T> + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<A, T, F> {
        let inner = self.inner.clone();
        let site = Location::caller();
        let task = actix::spawn(async move {
            let _guard = inner.round_lock.lock().await;
            inner.layout().check_open()?;
            work(&inner, site).await
        });
        async { task.await.map_err(|_| Error::ended())? }
    }
}

impl<A> Collection<A> for Array<A> {}

impl<A> SealedCollection for Array<A> {
    fn recipients(&self) -> Recipients {
        Recipients { actor: self.layout().actor, length: self.len(), homes: Homes::Array(self.layout().clone()) }
    }
}
