//! Exchanging a field's halo by hand.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::actor::{Outcome, Start};
use super::field::{Core, HALO, OWNED};
use crate::actors::device::Lease;
use crate::error::{Error, Result};
use crate::observe::{Site, Stopwatch};

/// An exchange that has not started, from [`Field::exchange`](crate::Field::exchange). Awaiting it does all of it.
///
/// Every rank exchanges a field equally often, with the same options.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("ring", [40]).periodic([true]).build(&world)?;
///     let u = grid.field::<u32>("u").halo(2).build()?;
///     u.fill(|[x]| x as u32).await?;
///
///     let arrival = u.exchange().start().await?;
///     let own: u32 = u.owned().await?.sum(); // overlaps with the messages
///     arrival.await?;
///
///     if world.rank() == 0 {
///         assert_eq!(u.read().await?[0], 38);
///     }
///     assert_eq!(world.all_reduce(own, |a, b| a + b).await?, 780);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[must_use = "an exchange does nothing until it is started or awaited"]
pub struct Exchange {
    pub(super) field: Rc<Core>,
    pub(super) corners: bool,
    pub(super) site: Site,
}

impl Exchange {
    /// Only the faces are wanted. Halo cells that are outside along two or three axes may then hold anything.
    pub fn faces(self) -> Self {
        Self { corners: false, ..self }
    }

    /// Waits for earlier operations on the field, then packs and posts its messages.
    ///
    /// Until the halo has arrived the owned cells can be read. Whatever reads the halo or writes the field waits.
    pub async fn start(self) -> Result<Arrival> {
        let (posted, posting) = oneshot::channel();
        let arrival = self.enqueue(Some(posted));
        outcome(posting.await).map(|()| arrival)
    }

    /// On the host, the device passes the lease straight to the grid actor.
    fn enqueue(self, posted: Option<Outcome>) -> Arrival {
        let (Self { field: core, corners, site }, (arrived, arrival)) = (self, oneshot::channel());
        let uses = vec![core.usage(OWNED, HALO)];
        if let Some(halo) = core.on_gpu.clone() {
            let turn = core.grid.engine.operate(uses, None);
            actix::spawn(async move { halo.exchange(turn.await, corners, site, posted, arrived).await });
            return Arrival::new(&core, arrival);
        }
        let (actor, field) = (core.description.actor.clone(), core.description.clone());
        let start = move |lease| actor.do_send(Start { field, corners, site, lease, posted, arrived });
        core.grid.engine.enqueue(uses, start);
        Arrival::new(&core, arrival)
    }
}

impl IntoFuture for Exchange {
    type Output = Result<()>;
    type IntoFuture = Arrival;

    fn into_future(self) -> Arrival {
        self.enqueue(None)
    }
}

/// [`Exchange::start`] as part of a longer operation, whose lease allows it.
pub(super) async fn start_under(lease: &Arc<Lease>, core: &Core, corners: bool, site: Site) -> Result<Arrival> {
    let ((posted, posting), (arrived, arrival)) = (oneshot::channel(), oneshot::channel());
    let (field, lease) = (core.description.clone(), Ok(lease.clone()));
    core.description.actor.do_send(Start { field, corners, site, lease, posted: Some(posted), arrived });
    outcome(posting.await).map(|()| Arrival::new(core, arrival))
}

/// The end of an [`Exchange`] that has started. The exchange goes on if this is dropped.
pub struct Arrival {
    arrived: oneshot::Receiver<Result<()>>,
    stopwatch: Stopwatch,
}

impl Arrival {
    fn new(field: &Core, arrived: oneshot::Receiver<Result<()>>) -> Self {
        let stopwatch = Stopwatch::new(&field.world.node().home, format_args!("the halo of {}", field.label()));
        Self { arrived, stopwatch }
    }
}

impl Future for Arrival {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let poll = Pin::new(&mut self.arrived).poll(cx);
        self.stopwatch.time(poll).map(outcome)
    }
}

fn outcome(told: Result<Result<()>, oneshot::error::RecvError>) -> Result<()> {
    told.map_err(|_| Error::ended())?
}
