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
use crate::bridge::{Leg, MailKey, Parcel, fingerprint};
use crate::error::{Error, Result, error};
use crate::rank::Rank;
use crate::runtime::Node;

/// A value that can cross between ranks.
pub(super) trait Portable: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Portable for T {}

/// The result of a collective. It is under way whether or not this is awaited.
#[must_use = "await it to learn the result"]
pub struct Collective<T>(JoinHandle<Result<T>>);

impl<T> Future for Collective<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(cx).map(|joined| joined.map_err(|_| Error::ended())?)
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
type Checked = (String, Option<(String, u32)>);

pub(super) struct Call {
    node: Rc<Node>,
    id: u64,
    deed: String,
    site: Option<&'static Location<'static>>,
}

/// The deed of a collective over values of type `T`.
pub(super) fn calls<T>(name: impl std::fmt::Display) -> String {
    format!("calls `{name}` on a `{}`", type_name::<T>())
}

impl Call {
    /// Takes the next place in the scope's order.
    #[track_caller]
    pub fn new(world: &World, deed: String) -> Self {
        let (node, scope) = (world.node().clone(), world.scope_id());
        Self { id: fingerprint((scope, node.next_call(scope))), node, deed, site: Some(Location::caller()) }
    }

    pub fn without_site(self) -> Self {
        Self { site: None, ..self }
    }

    /// A task of its own, so that the other ranks are not left waiting if this one drops the future.
    pub fn start<T: 'static>(self, steps: impl AsyncFnOnce(Self) -> Result<T> + 'static) -> Collective<T> {
        Collective(actix::spawn(async move { steps(self).await }))
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn rank(&self) -> Rank {
        self.node.home.rank
    }

    pub fn check_rank(&self, rank: usize) -> Result<Rank> {
        Rank::checked(rank, self.node.home.size)
    }

    fn children(&self) -> impl DoubleEndedIterator<Item = Rank> + use<> {
        self.rank().children(self.node.home.size)
    }

    fn signature(&self) -> Signature<'_> {
        Signature { deed: &self.deed, site: self.site.map(|site| (site.file(), site.line())) }
    }

    pub fn post(&self, leg: Leg, peer: Rank, letter: Parcel) {
        self.node.bridge().post(MailKey { call: self.id, leg, peer }, letter);
    }

    pub async fn letter(&self, leg: Leg, peer: Rank) -> Result<Parcel> {
        let letter = self.node.bridge().expect_letter(MailKey { call: self.id, leg, peer });
        letter.await.map_err(|_| Error::ended())
    }

    pub fn take_letters(&self) -> Vec<(Rank, Parcel)> {
        self.node.bridge().take_letters(self.id)
    }

    /// Merges the values of this rank's subtree in rank order, and passes that on. At the root it is the total.
    pub async fn up<U: Portable>(&self, own: Result<U>, mut merge: impl FnMut(U, U) -> U) -> Result<U> {
        let mut total = own;
        for child in self.children() {
            let letter = self.letter(Leg::Up, child).await?;
            let theirs = self.compare(child, &letter).and_then(|()| letter.decode::<(Checked, Result<U>)>()?.1);
            total = total.and_then(|total| Ok(merge(total, theirs?)));
        }
        if let Some(parent) = self.rank().parent() {
            let failed = |error| Parcel::of_own(&(self.signature(), Err::<(), _>(error)));
            self.post(Leg::Up, parent, Parcel::of(&(self.signature(), &total)).unwrap_or_else(failed));
        }
        total
    }

    fn compare(&self, child: Rank, letter: &Parcel) -> Result<()> {
        let (ours, theirs) = (self.signature(), letter.peek::<Signature>());
        if ours.deed == theirs.deed {
            return Ok(());
        }
        Err(error!(
            Mismatch,
            "collectives do not match: rank {} {ours}, but rank {child} {theirs}; make the same calls in the same \
             order on every rank",
            self.rank()
        ))
    }

    /// Gives every rank the root's value.
    pub async fn down<D: Portable>(&self, at_root: Result<D>) -> Result<D> {
        let letter = match self.rank().parent() {
            Some(parent) => self.letter(Leg::Down, parent).await?,
            None => seal(&at_root),
        };
        self.children().rev().for_each(|child| self.post(Leg::Down, child, letter.clone()));
        // The root decodes too, so that a type that cannot be carried fails alike on all ranks.
        letter.decode()?
    }

    /// Like [`Self::down`], but each rank works out what its children get. They are numbered from 0.
    pub async fn down_each<D: Portable>(&self, at_root: Result<D>, mut share: impl FnMut(&D, usize) -> D) -> Result<D> {
        let own = match self.rank().parent() {
            Some(parent) => self.letter(Leg::Down, parent).await?.decode().flatten(),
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
pub(super) fn seal<T: Serialize>(result: &Result<T>) -> Parcel {
    Parcel::of(result).unwrap_or_else(|error| Parcel::of_own(&Err::<(), _>(error)))
}
