//! Submits a pattern's operations to the device actor, and hands the pattern to the exchange actor once they start.

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::field::FieldState;
use super::handle::GridState;
use super::pattern::{Member, Motion, Pattern};
use crate::actors::device::{Event, Fence, passed};
use crate::actors::exchange::{Permission, PlanSource, RunPlan};
use crate::base::{Error, Result, Site, SourceLine};
use crate::observe::Stopwatch;

type Ending = Pin<Box<dyn Future<Output = Result<()>>>>;

pub(crate) struct Transfer {
    pub grid: Rc<GridState>,
    pub pattern: Pattern,
    /// Why the transfer is invalid. It then fails without moving anything.
    pub mistake: Option<Error>,
    pub after: Option<Event>,
    pub site: Site,
}

impl Transfer {
    #[track_caller]
    pub fn new(field: &FieldState, motion: Motion) -> Self {
        let pattern = Pattern(vec![Member::new(&field.description, motion)]);
        Self { grid: field.grid.clone(), pattern, mistake: None, after: None, site: Location::caller() }
    }

    /// Submits one operation now, which holds the source until the exchange ends. The device actor passes the operation
    /// straight to the exchange actor. A transfer that waits for an event, or is invalid, uses [`Self::enqueue`].
    pub fn whole(self) -> Ending {
        let Self { grid, pattern, mistake: None, after: None, site } = self else { return Box::pin(self.enqueue()) };
        let stopwatch = stopwatch(&grid, &pattern);
        let actor = pattern.first().exchange.clone();
        let mut uses = Vec::new();
        pattern.0.iter().for_each(|member| member.add_uses(&mut uses));
        let (arrived, arrival) = oneshot::channel();
        grid.local_device.submit(uses, None, move |operation| {
            let permission = operation.and_then(|mut operation| {
                operation.admit(Ok(Vec::new()))?;
                Ok(Some(Permission { target: Arc::new(operation), source: None, stencil: None }))
            });
            actor.run(RunPlan { plan: PlanSource::Kept(Box::new(pattern)), site, permission, started: None, arrived });
        });
        let ended = async { passed(outcome(arrival).await?).await };
        Box::pin(timed(stopwatch, async { ended.await.map_err(Error::awaited) }))
    }

    /// Submits two operations now: one that reads the source and ends early, and one that writes the target.
    pub fn enqueue(self) -> Arrival {
        let Self { grid, pattern, mistake, after, site } = self;
        let line = SourceLine::of(site);
        let handle = grid.world.rank_state().handle.clone();
        if let Some(error) = mistake {
            let failed = Event::failed(grid.world.rank_state(), error, &line);
            return Arrival::new(failed.clone(), failed, Stopwatch::default());
        }
        let source = grid.local_device.acquire(pattern.0.iter().map(Member::source).collect(), None);
        let target = grid.local_device.acquire(pattern.0.iter().map(Member::target).collect(), after);
        let stopwatch = stopwatch(&grid, &pattern);
        let (source_free, freed) = Event::pending();
        let (delivered, ended) = Event::pending();
        actix::spawn(async move {
            let started = async {
                let source = Some(source.await?);
                start(pattern, Permission { source, target: Arc::new(target.await?), stencil: None }, site).await
            };
            let failure = |error| handle.must_be_awaited(error, &line);
            let started = started.await.map_err(failure);
            let _set_only_here = freed.set(started.as_ref().map(|_| Vec::new()).map_err(Clone::clone));
            let _set_only_here = ended.set(async { outcome(started?).await }.await.map_err(failure));
        });
        Arrival::new(source_free, delivered, stopwatch)
    }
}

type PendingArrival = oneshot::Receiver<Result<Vec<Fence>>>;

/// Returns once everything is packed and posted, or for a stencil as soon as the packing is enqueued.
async fn start(pattern: Pattern, permission: Permission, site: Site) -> Result<PendingArrival> {
    let (posted, posting) = oneshot::channel();
    let (arrived, arrival) = oneshot::channel();
    let actor = pattern.first().exchange.clone();
    let plan = PlanSource::Kept(Box::new(pattern));
    actor.run(RunPlan { plan, site, permission: Ok(Some(permission)), started: Some(posted), arrived });
    match posting.await {
        Ok(()) => Ok(arrival),
        Err(_) => outcome(arrival).await.and(Err(Error::ended())),
    }
}

/// Starts an exchange within a longer operation whose uses allow it. The inner future returns the fences after which
/// the halos are in place.
pub(crate) async fn start_under(
    grid: &GridState,
    permission: Permission,
    pattern: Pattern,
    site: Site,
) -> Result<impl Future<Output = Result<Vec<Fence>>> + use<>> {
    let stopwatch = stopwatch(grid, &pattern);
    Ok(timed(stopwatch, outcome(start(pattern, permission, site).await?)))
}

async fn outcome(arrival: PendingArrival) -> Result<Vec<Fence>> {
    arrival.await.map_err(|_| Error::ended())?
}

fn stopwatch(grid: &GridState, pattern: &Pattern) -> Stopwatch {
    let name = std::fmt::from_fn(|f| write!(f, "the halo of {}", pattern.label()));
    Stopwatch::new(grid.world.rank_state().handle.recorder(), name)
}

async fn timed<T>(mut stopwatch: Stopwatch, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|cx| stopwatch.time(work.as_mut().poll(cx))).await
}

/// An [`Exchange`](crate::Exchange) that is in flight. The exchange continues if this handle is dropped. Awaiting the
/// handle waits until the exchange is [delivered](Self::delivered).
pub struct Arrival {
    source_free: Event,
    delivered: Event,
    ending: Ending,
}

impl Arrival {
    fn new(source_free: Event, delivered: Event, stopwatch: Stopwatch) -> Self {
        Self { source_free, ending: Box::pin(timed(stopwatch, delivered.clone().into_future())), delivered }
    }

    /// Returns the event that everything this rank sends is packed, so those cells may be written again. The event
    /// depends on no other rank, unless an earlier exchange into the same cells is still in flight.
    pub fn source_free(&self) -> &Event {
        &self.source_free
    }

    /// Returns the event that everything this rank receives is in place, and everything it sends is on its way.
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
