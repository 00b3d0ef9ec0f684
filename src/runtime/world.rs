//! A rank's handle on its job.

use std::fmt;
use std::rc::Rc;

use super::node::Calls;
use super::{Hold, Node, Seat, Simd, Team, TransportKind};
use crate::bridge::{Claim, TeamId, fingerprint};
use crate::error::Result;
use crate::observe::Traffic;
use crate::transport::Host;

/// The scope of the `World` that a closure is given.
pub(crate) const CLOSURE_SCOPE: u64 = TeamId::JOB.0;

/// A rank's handle on its job. Clones are cheap, and stay on the rank's thread.
///
/// # Collectives
///
/// [`barrier`](Self::barrier) and the methods after it are called by all ranks, and are matched by the order of the
/// calls within a [scope](Self::scope). Each starts when it is called, and actors go on while it is awaited. If the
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
#[derive(Clone)]
pub struct World {
    node: Rc<Node>,
    team: Rc<Team>,
    scope: u64,
    /// A named thing counts its own collectives, so that nothing is left of them when it is dropped.
    calls: Option<Rc<Calls>>,
}

impl World {
    pub(crate) fn new(node: Rc<Node>, seat: Seat) -> Self {
        Self { scope: seat.team.0, team: Team::join(&node, seat), node, calls: None }
    }

    pub(super) fn of_whole_job(node: &Rc<Node>) -> Self {
        Self::new(node.clone(), Seat::in_whole_job(&node.home))
    }

    pub(crate) fn team(&self) -> &Rc<Team> {
        &self.team
    }

    /// Takes a name on this rank. If another rank of this world gives it other traits, the job fails.
    pub(crate) fn claim(&self, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        self.node.bridge().claim(self.team.seat.team, name, traits)
    }

    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        self.team.seat.team == other.team.seat.team
    }

    pub(crate) fn node(&self) -> &Rc<Node> {
        &self.node
    }

    pub(crate) fn scope_id(&self) -> u64 {
        self.scope
    }

    /// Names the next collective in its scope.
    pub(crate) fn next_call(&self) -> u64 {
        self.calls.as_deref().unwrap_or(&self.node.calls).next(self.scope)
    }

    /// A scope that no name that a user gives to [`Self::scope`] can be.
    pub(crate) fn scope_of(&self, fingerprint: u64) -> Self {
        Self { scope: fingerprint, ..self.clone() }
    }

    /// The same for a named thing, which asks for it once and keeps it.
    pub(crate) fn own_scope(&self, fingerprint: u64) -> Self {
        Self { calls: Some(Rc::default()), ..self.scope_of(fingerprint) }
    }

    /// This rank's number in this world, from 0.
    pub fn rank(&self) -> usize {
        self.team.seat.number.0
    }

    /// The number of ranks in this world.
    pub fn size(&self) -> usize {
        self.team.seat.members.len()
    }

    /// What carries the messages.
    pub fn transport(&self) -> TransportKind {
        self.node.home.job.transport
    }

    /// The machine that this rank runs on.
    pub fn host(&self) -> &Host {
        &self.node.home.job.host
    }

    /// The instructions that this rank's kernels use.
    pub fn simd(&self) -> Simd {
        self.node.home.job.settings.simd
    }

    /// The same ranks, with an order of collectives of its own. Give one to each actor or task that calls them.
    pub fn scope(&self, name: &str) -> Self {
        self.scope_of(fingerprint((self.scope, name)))
    }

    /// The [seed](crate::RuntimeBuilder::seed) that is set, or 0. A test can draw its input from it, and is replayed whole.
    pub fn seed(&self) -> u64 {
        self.node.home.job.settings.sim.seed.unwrap_or(0)
    }

    /// What this rank has sent to others so far.
    pub fn traffic(&self) -> Traffic {
        self.node.bridge().traffic()
    }

    /// How many messages were lost because an actor of this rank had stopped. Requests do not count: they get an error.
    pub fn lost_messages(&self) -> u64 {
        self.node.bridge().lost_messages()
    }

    /// Keeps the job from being [quiet](Self::quiet), for work that ranktor cannot see: timers, sockets and threads.
    #[track_caller]
    pub fn hold(&self) -> Hold {
        Hold::by_user(&self.node.home)
    }

    /// Asks the whole job to stop. It interrupts nothing: the ranks hear of it through [`stopping`](Self::stopping)
    /// and [`should_stop`](Self::should_stop), and the job ends as any other does.
    pub fn stop(&self) {
        self.handle().stop();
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
        self.node.home.stopping()
    }

    /// Moves messages and transfers on, from a long computation that does not await. Handlers run at the next await.
    pub fn poll(&self) {
        self.node.home.node().inspect(|running| running.poll());
    }

    /// For ranktor's own loops over rows.
    #[inline(always)]
    pub(crate) fn poll_at(&self, row: usize) {
        if row as u16 == u16::MAX {
            self.poll();
        }
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World: rank {} of {} on {}", self.rank(), self.size(), self.transport())
    }
}
