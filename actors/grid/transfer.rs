//! Gets a pattern its turn from the device, and hands it to the grid actor.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::actor::{Leases, Start};
use super::handle::GridState;
use super::pattern::{Member, Pattern};
use crate::actors::device::{Event, Fence, passed};
use crate::base::{Error, Result, Site, SourceLine};
use crate::observe::Stopwatch;

type Ending = Pin<Box<dyn Future<Output = Result<()>>>>;

pub(crate) struct Transfer {
    pub grid: Rc<GridState>,
    pub pattern: Result<Pattern>,
    pub after: Option<Event>,
    pub site: Site,
}

impl Transfer {
    /// Takes its place now, and keeps its source to the end. The device passes the lease straight to the grid actor.
    pub fn whole(self) -> Ending {
        let Self { grid, pattern: Ok(pattern), after: None, site } = self else { return Box::pin(self.enqueue()) };
        let (stopwatch, actor) = (stopwatch(&grid, &pattern), pattern.first().actor.clone());
        let mut uses = Vec::new();
        pattern.0.iter().for_each(|member| member.add_uses(&mut uses));
        let (arrived, arrival) = oneshot::channel();
        grid.local_device.enqueue(uses, move |lease| {
            actor.do_send(Start { pattern, site, leases: lease.map(Leases::one), posted: None, arrived });
        });
        let ended = async { passed(outcome(arrival).await?).await };
        Box::pin(timed(stopwatch, async { ended.await.map_err(Error::awaited) }))
    }

    /// Takes two places now: one to read, which ends early, and one to write.
    pub fn enqueue(self) -> Arrival {
        let Self { grid, pattern, after, site } = self;
        let (line, handle) = (SourceLine::of(site), grid.world.rank_state().handle.clone());
        let pattern = match pattern {
            Ok(pattern) => pattern,
            Err(error) => {
                let failed = Event::failed(grid.world.rank_state(), error, &line);
                return Arrival::new(failed.clone(), failed, Stopwatch::default());
            }
        };
        let turn = |usage: fn(&Member) -> _| grid.local_device.operate(pattern.0.iter().map(usage).collect(), None);
        let (source, target, stopwatch) = (turn(Member::source), turn(Member::target), stopwatch(&grid, &pattern));
        let ((source_free, freed), (delivered, ended)) = (Event::pending(), Event::pending());
        actix::spawn(async move {
            let started = async {
                let leases = Leases { source: Some(source.await?), target: target.await?, has_row_ends: false };
                Event::all(&after).outcome().await?;
                start(pattern, leases, site).await
            };
            let failure = |error| handle.must_be_awaited(error, &line);
            let started = started.await.map_err(failure);
            let _set_only_here = freed.set(started.as_ref().map(|_| Vec::new()).map_err(Clone::clone));
            let _set_only_here = ended.set(async { outcome(started?).await }.await.map_err(failure));
        });
        Arrival::new(source_free, delivered, stopwatch)
    }
}

type Pending = oneshot::Receiver<Result<Vec<Fence>>>;

/// Returns when all is packed and posted.
async fn start(pattern: Pattern, leases: Leases, site: Site) -> Result<Pending> {
    let ((posted, posting), (arrived, arrival)) = (oneshot::channel(), oneshot::channel());
    let actor = pattern.first().actor.clone();
    actor.do_send(Start { pattern, site, leases: Ok(leases), posted: Some(posted), arrived });
    match posting.await {
        Ok(()) => Ok(arrival),
        Err(_) => outcome(arrival).await.and(Err(Error::ended())),
    }
}

/// The same on the host, as part of a longer operation whose lease allows it. The inner future is its arrival.
pub(crate) async fn start_under(
    grid: &GridState,
    leases: Leases,
    pattern: &Pattern,
    site: Site,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let arrival = start(pattern.clone(), leases, site).await?;
    Ok(timed(stopwatch(grid, pattern), async { outcome(arrival).await.map(drop) }))
}

async fn outcome(arrival: Pending) -> Result<Vec<Fence>> {
    arrival.await.map_err(|_| Error::ended())?
}

fn stopwatch(grid: &GridState, pattern: &Pattern) -> Stopwatch {
    Stopwatch::new(
        grid.world.rank_state().handle.recorder(),
        std::fmt::from_fn(|f| write!(f, "the halo of {}", pattern.label())),
    )
}

async fn timed(mut stopwatch: Stopwatch, work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|cx| stopwatch.time(work.as_mut().poll(cx))).await
}

/// An [`Exchange`](crate::Exchange) that is under way, and goes on if this is dropped. Awaiting it waits until it is
/// [delivered](Self::delivered).
pub struct Arrival {
    source_free: Event,
    delivered: Event,
    ending: Ending,
}

impl Arrival {
    fn new(source_free: Event, delivered: Event, stopwatch: Stopwatch) -> Self {
        Self { source_free, ending: Box::pin(timed(stopwatch, delivered.clone().into_future())), delivered }
    }

    /// All that this rank sends is packed, so those cells may be written again. It needs no other rank, unless an
    /// earlier exchange into the same cells is still under way.
    pub fn source_free(&self) -> &Event {
        &self.source_free
    }

    /// All that this rank receives is in its place, and all that it sends is on its way.
    pub fn delivered(&self) -> &Event {
        &self.delivered
    }
}

impl Future for Arrival {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.ending.as_mut().poll(cx)
    }
}
