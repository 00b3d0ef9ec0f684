//! One collective call: a sweep up the tree of ranks, and one down.
//!
//! Every kind of collective takes the same path, whatever its root. So ranks that disagree still meet: a parent sees
//! that its child's signature differs, and the error travels in place of the value, up and then down to all. The
//! ranks stay in step, and can go on.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::World;
use crate::bridge::{Caller, Leg, MailKey, Parcel, TeamId};
use crate::error::{Error, Result, error};
use crate::observe::{Site, Stopwatch};
use crate::rank::Rank;
use crate::runtime::{CLOSURE_SCOPE, Node, Seat, Team};

/// A value that can cross between ranks.
pub(super) trait Portable: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Portable for T {}

/// The result of a collective. It is under way whether or not this is awaited.
#[must_use = "await it to learn the result"]
pub struct Collective<T> {
    task: JoinHandle<Result<T>>,
    stopwatch: Stopwatch,
}

impl<T> Future for Collective<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let poll = Pin::new(&mut self.task).poll(cx);
        self.stopwatch.time(poll).map(|joined| joined.map_err(|_| Error::ended())?)
    }
}

#[derive(Serialize, Deserialize)]
struct Signature<'a> {
    /// Completes "rank 3 ...". All ranks must have the same.
    deed: &'a str,
    site: Option<(&'a str, u32)>,
}

impl std::fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.deed)?;
        self.site.map_or(Ok(()), |(file, line)| write!(f, " at {file}:{line}"))
    }
}

/// A [`Signature`] that has been checked, and is only skipped.
#[derive(Deserialize)]
#[expect(dead_code)]
struct Checked {
    deed: String,
    site: Option<(String, u32)>,
}

/// Ranks are numbered within the team here, and in the job when they meet the bridge or an error.
pub(super) struct Call {
    node: Rc<Node>,
    id: u64,
    seat: Seat,
    caller: Rc<Caller>,
    /// The rank does not leave its team in the middle of a call.
    _team: Option<Rc<Team>>,
}

/// The deed of a collective over values of type `T`.
pub(super) fn calls<T>(name: impl std::fmt::Display) -> String {
    format!("calls `{name}` on a `{}`", type_name::<T>())
}

impl Call {
    /// Takes the next place in the scope's order.
    #[track_caller]
    pub fn new(world: &World, deed: String) -> Self {
        Self::at(world, deed, Location::caller())
    }

    pub fn at(world: &World, deed: String, site: Site) -> Self {
        let (node, scope, team) = (world.node().clone(), world.scope_id(), world.team());
        // In the closure's scope a rank that leaves makes a last call, which meets this one.
        let needed = (scope != CLOSURE_SCOPE).then_some(team.seat.team);
        let caller = Rc::new(Caller { deed, stamp: Some(node.home.clock.stamp(site)), team: needed });
        Self { id: world.next_call(), node, seat: team.seat.clone(), caller, _team: Some(team.clone()) }
    }

    /// The call that a closure makes by returning.
    pub fn last(node: Rc<Node>) -> Self {
        let caller = Rc::new(Caller { deed: "has returned from its closure".into(), stamp: None, team: None });
        Self { id: node.calls.next(CLOSURE_SCOPE), seat: Seat::in_whole_job(&node.home), node, caller, _team: None }
    }

    /// A task of its own, so that the other ranks are not left waiting if this one drops the future.
    pub fn start<T: 'static>(self, steps: impl AsyncFnOnce(&Self) -> Result<T> + 'static) -> Collective<T> {
        let name = self.caller.stamp.map_or("the other ranks to finish", |_| &self.caller.deed);
        let stopwatch = Stopwatch::new(&self.node.home, name.trim_start_matches("calls "));
        Collective { task: actix::spawn(async move { steps(&self).await }), stopwatch }
    }

    /// The same on all its ranks, and for no other call.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn node(&self) -> &Rc<Node> {
        &self.node
    }

    pub fn rank(&self) -> Rank {
        self.seat.number
    }

    pub fn is_of_whole_job(&self) -> bool {
        self.seat.team == TeamId::JOB
    }

    pub fn check_rank(&self, rank: usize) -> Result<Rank> {
        Rank::checked(self.in_job(Rank(rank)).0, self.node.home.size).map(|_| Rank(rank))
    }

    fn in_job(&self, rank: Rank) -> Rank {
        self.seat.members.in_job(rank.0)
    }

    fn children(&self) -> impl DoubleEndedIterator<Item = Rank> + use<> {
        self.rank().children(self.seat.members.len())
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            deed: &self.caller.deed,
            site: self.caller.stamp.map(|stamp| (stamp.site.file(), stamp.site.line())),
        }
    }

    pub fn post(&self, leg: Leg, peer: Rank, letter: Parcel) {
        self.node.bridge().post(MailKey { call: self.id, leg, peer: self.in_job(peer) }, letter);
    }

    /// An error if the peer will never send it.
    pub async fn letter(&self, leg: Leg, peer: Rank) -> Result<Parcel> {
        let key = MailKey { call: self.id, leg, peer: self.in_job(peer) };
        let letter = self.node.bridge().expect_letter(key, &self.caller);
        letter.await.map_err(|_| Error::ended())?
    }

    pub fn take_letters(&self) -> Vec<Parcel> {
        self.node.bridge().take_letters(self.id)
    }

    pub async fn when_quiet(&self) -> Result<()> {
        let quiet = self.node.bridge().when_quiet(self.caller.clone());
        quiet.await.map_err(|_| Error::ended())
    }

    /// Merges the values of this rank's subtree in rank order, and passes that on. At the root it is the total.
    pub async fn up<U: Portable>(&self, own: Result<U>, mut merge: impl FnMut(U, U) -> U) -> Result<U> {
        let mut total = own;
        for child in self.children() {
            let theirs = self.letter(Leg::Up, child).await.and_then(|letter| self.open(child, letter));
            total = total.and_then(|total| Ok(merge(total, theirs?)));
        }
        if let Some(parent) = self.rank().parent() {
            self.post(Leg::Up, parent, self.signed(&total));
        }
        total
    }

    /// A letter for [`Self::open`].
    pub fn signed<U: Portable>(&self, value: &Result<U>) -> Parcel {
        let failed = |error| Parcel::of_own(&(self.signature(), Err::<(), _>(error)));
        Parcel::read_as::<(Checked, Result<U>)>(&(self.signature(), value)).unwrap_or_else(failed)
    }

    /// An error if its writer has made another call than this rank.
    pub fn open<U: Portable>(&self, writer: Rank, letter: Parcel) -> Result<U> {
        let (ours, theirs) = (self.signature(), letter.peek::<Signature>());
        if ours.deed == theirs.deed {
            return letter.decode::<(Checked, Result<U>)>()?.1;
        }
        Err(error!(
            Mismatch,
            "collectives do not match: rank {} {ours}, but rank {} {theirs}; make the same calls in the same \
             order on every rank",
            self.node.home.rank,
            self.in_job(writer)
        ))
    }

    /// Gives every rank the root's value.
    pub async fn down<D: Portable>(&self, at_root: Result<D>) -> Result<D> {
        let letter = match self.rank().parent() {
            Some(parent) => self.letter(Leg::Down, parent).await.unwrap_or_else(|error| seal::<()>(&Err(error))),
            None => seal(&at_root),
        };
        self.children().rev().for_each(|child| self.post(Leg::Down, child, letter.clone()));
        // The root decodes too, so that a type that cannot be carried fails alike on all ranks.
        letter.decode()?
    }

    /// Like [`Self::down`], but each rank works out what its children get. They are numbered from 0.
    pub async fn down_each<D: Portable>(&self, at_root: Result<D>, mut share: impl FnMut(&D, usize) -> D) -> Result<D> {
        let own = match self.rank().parent() {
            Some(parent) => self.letter(Leg::Down, parent).await.and_then(Parcel::decode).flatten(),
            None => at_root,
        };
        for (index, child) in self.children().enumerate() {
            self.post(Leg::Down, child, seal(&own.as_ref().map(|own| share(own, index)).map_err(Clone::clone)));
        }
        own
    }

    /// Both sweeps: every rank gets the merged value, or the first error in rank order.
    pub async fn merge<T: Portable>(&self, own: Result<T>, merge: impl FnMut(T, T) -> T) -> Result<T> {
        let total = self.up(own, merge).await;
        self.down(total).await
    }

    pub async fn meet(&self, own: Result<()>) -> Result<()> {
        self.merge(own, |(), ()| ()).await
    }
}

/// Encodes a result. If its value cannot be encoded, that becomes the result.
pub(super) fn seal<T: Portable>(result: &Result<T>) -> Parcel {
    Parcel::of(result).unwrap_or_else(|error| Parcel::of_own(&Err::<(), _>(error)))
}
