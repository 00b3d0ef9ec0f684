//! A rank's handle on its job, and the communicator that its clones and its scopes share.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::handle::{Hold, RankHandle};
use super::settings::TransportKind;
use super::simd::Simd;
use super::state::{Calls, RankState};
use crate::base::{Members, Rank, Result, Topology, fingerprint};
use crate::bridge::{Claim, CommunicatorId};
use crate::observe::Traffic;
use crate::transport::Host;

/// The scope of the `World` that a closure is given.
pub(crate) const CLOSURE_SCOPE: u64 = CommunicatorId::JOB.0;

/// A rank's membership of a communicator.
#[derive(Clone)]
pub(crate) struct Membership {
    pub communicator: CommunicatorId,
    /// This rank's number within the communicator.
    pub number: Rank,
    pub members: Members,
    /// The hosts of the members, by their numbers within the communicator.
    pub topology: Arc<Topology>,
}

impl Membership {
    pub fn in_whole_job(handle: &RankHandle) -> Self {
        let topology = handle.topology.clone();
        Self { communicator: CommunicatorId::JOB, number: handle.rank, members: Members::All(handle.size), topology }
    }

    /// Returns this rank's neighbours in the communicator's tree, as ranks of the job.
    pub fn neighbours(&self) -> Vec<Rank> {
        self.topology.neighbours(self.number).map(|member| self.members.in_job(member.0)).collect()
    }
}

/// Everything that can call a collective or create a named object holds this value. So once it is dropped, this rank is
/// known never to do either again in this communicator.
pub(crate) struct Communicator {
    pub membership: Membership,
    /// `None` in a `World` that was made after the rank had left the communicator.
    handle: Option<Arc<RankHandle>>,
}

impl Communicator {
    pub fn has_left(&self) -> bool {
        self.handle.is_none()
    }
}

/// The rank's communicator of the whole job.
#[derive(Clone, Default)]
struct WholeJob(Rc<RefCell<Weak<Communicator>>>);

impl Drop for Communicator {
    fn drop(&mut self) {
        let Some(handle) = &self.handle else { return };
        let communicator = self.membership.communicator;
        let neighbours = self.membership.neighbours();
        // The bridge may be borrowed during a drop, so this goes through a command.
        handle.send_command(Box::new(move |bridge| bridge.leave_communicator(communicator, neighbours)));
    }
}

/// A rank's handle on its job. Clones are cheap, and stay on the rank's thread.
///
/// # Collectives
///
/// All ranks call [`barrier`](Self::barrier) and the other collectives, which are matched by the order of the calls
/// within a [scope](Self::scope). Each starts when it is called, and actors keep running while it is awaited. If the
/// ranks differ in the kind of call, its root or its type, all get an error that names two of the call sites.
///
/// ```
/// ranktor::run(async |world| {
///     let cells = 10 + world.rank();
///     let end = world.scan(cells, |a, b| a + b).await?;
///     let total = world.all_reduce(cells, |a, b| a + b).await?;
///     println!("rank {} has cells {} to {end} of {total}", world.rank(), end - cells);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("World: rank {} of {} on {}", self.rank(), self.size(), self.transport())]
pub struct World {
    rank_state: Rc<RankState>,
    communicator: Rc<Communicator>,
    scope: u64,
    /// A named object counts its own collectives, so that the counter is freed when the object is dropped.
    calls: Option<Rc<Calls>>,
}

impl World {
    pub(crate) fn new(rank_state: Rc<RankState>, membership: Membership) -> Self {
        let scope = membership.communicator.0;
        rank_state.bridge().collectives.join_communicator();
        let communicator = Rc::new(Communicator { membership, handle: Some(rank_state.handle.clone()) });
        Self { rank_state, communicator, scope, calls: None }
    }

    pub(crate) fn of_whole_job(rank_state: &Rc<RankState>) -> Self {
        let world = Self::new(rank_state.clone(), Membership::in_whole_job(&rank_state.handle));
        rank_state.service(WholeJob::default).0.replace(Rc::downgrade(&world.communicator));
        world
    }

    /// Returns the world of the whole job, to any actor or task on a rank's thread. On other threads the result is
    /// `None`.
    ///
    /// Once the rank's closure has returned and all its worlds are dropped, the other ranks no longer wait for it in
    /// collectives. A world from this call then does everything but those.
    pub fn current() -> Option<Self> {
        let rank_state = RankState::current()?;
        let communicator = rank_state.service(WholeJob::default).0.borrow().upgrade();
        let left = || Rc::new(Communicator { membership: Membership::in_whole_job(&rank_state.handle), handle: None });
        Some(Self { communicator: communicator.unwrap_or_else(left), rank_state, scope: CLOSURE_SCOPE, calls: None })
    }

    pub(crate) fn communicator(&self) -> &Rc<Communicator> {
        &self.communicator
    }

    /// Claims a name on this rank. If another rank of this world declares it with other traits, the job fails.
    pub(crate) fn claim(&self, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        self.rank_state.bridge().claim(self.communicator.membership.communicator, name, traits)
    }

    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        self.communicator.membership.communicator == other.communicator.membership.communicator
    }

    pub(crate) fn rank_state(&self) -> &Rc<RankState> {
        &self.rank_state
    }

    pub(crate) fn scope_id(&self) -> u64 {
        self.scope
    }

    /// Returns the id of the next collective in this scope.
    pub(crate) fn next_call(&self) -> u64 {
        self.calls.as_deref().unwrap_or(&self.rank_state.calls).next(self.scope)
    }

    /// Returns a world with an internal scope, which cannot collide with a name that a user passes to [`Self::scope`].
    pub(crate) fn scope_of(&self, fingerprint: u64) -> Self {
        Self { scope: fingerprint, ..self.clone() }
    }

    /// Like [`Self::scope_of`], with a call counter of its own. A named object calls this once and keeps the result.
    pub(crate) fn own_scope(&self, fingerprint: u64) -> Self {
        Self { calls: Some(Rc::default()), ..self.scope_of(fingerprint) }
    }

    /// This rank's number in this world, from 0.
    pub fn rank(&self) -> usize {
        self.communicator.membership.number.0
    }

    /// The number of ranks in this world.
    pub fn size(&self) -> usize {
        self.communicator.membership.members.len()
    }

    /// The number of ranks that the whole job started with. The job has fewer once it has
    /// [survived](crate::RuntimeBuilder::survive) a loss.
    pub fn initial_size(&self) -> usize {
        self.rank_state.handle.job.attempt.initial_size
    }

    /// Whether a job that is launched like this one can [survive](crate::RuntimeBuilder::survive) a loss in place.
    pub fn is_fault_tolerant(&self) -> bool {
        self.rank_state.handle.job.attempt.has_ulfm || self.transport() == TransportKind::Sim
    }

    /// The transport that carries messages between ranks.
    pub fn transport(&self) -> TransportKind {
        self.rank_state.handle.job.transport
    }

    /// The machine that this rank runs on.
    pub fn host(&self) -> &Host {
        &self.rank_state.handle.job.host
    }

    /// The instruction set that this rank's kernels use.
    pub fn simd(&self) -> Simd {
        self.rank_state.handle.job.settings.simd
    }

    /// Returns a world of the same ranks with a separate sequence of collectives. Give one to each actor or task that
    /// calls collectives.
    pub fn scope(&self, name: &str) -> Self {
        self.scope_of(fingerprint((self.scope, name)))
    }

    /// The configured [seed](crate::RuntimeBuilder::seed), or 0. A test that derives its input from the seed can be
    /// replayed exactly.
    pub fn seed(&self) -> u64 {
        self.rank_state.handle.job.settings.sim.seed.unwrap_or(0)
    }

    /// What this rank has sent to others so far.
    pub fn traffic(&self) -> Traffic {
        self.rank_state.bridge().port().links.traffic()
    }

    /// The number of messages that were lost because an actor of this rank had stopped, or an entity could not be
    /// loaded or saved. Requests do not count, because their callers get an error.
    pub fn lost_messages(&self) -> u64 {
        self.rank_state.bridge().inbound.lost_messages().values().sum()
    }

    /// Keeps the job from being [quiet](Self::quiet), for work that ranktor cannot see: timers, sockets and threads.
    #[track_caller]
    pub fn hold(&self) -> Hold {
        Hold::by_user(&self.rank_state.handle)
    }

    /// Asks the whole job to stop. Nothing is interrupted: the ranks learn of the request through
    /// [`stopping`](Self::stopping) and [`should_stop`](Self::should_stop), and the job ends normally. It fails if
    /// that takes longer than the [stop timeout](crate::RuntimeBuilder::stop_timeout).
    pub fn stop(&self) {
        self.rank_state.handle.with_bridge(|bridge| bridge.stop(None));
    }

    /// Waits until some rank, or a [signal](crate::RuntimeBuilder::stop_on_signals), has asked the job to stop.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     if world.rank() == world.size() - 1 {
    ///         world.stop();
    ///     }
    ///     world.stopping().await;
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.rank_state.handle.stopping()
    }

    /// Makes progress on messages and transfers during a long computation that does not await. Handlers run at the next
    /// await.
    pub fn poll(&self) {
        self.rank_state.handle.rank_state().inspect(|running| running.poll());
    }

    /// Polls once in 65,536 rows, for ranktor's own loops.
    #[inline(always)]
    pub(crate) fn poll_at(&self, row: usize) {
        if row as u16 == u16::MAX {
            self.poll();
        }
    }
}
