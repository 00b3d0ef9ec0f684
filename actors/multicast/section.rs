//! A subset of a group or an array, and the ways to send to it.

use std::any::type_name;
use std::marker::PhantomData;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::members::{Homes, Recipients};
use super::route::Route;
use super::stream::{MulticastStream, Payload, ReplySource, Sources, Waiting};
use crate::base::{Error, Result, error};
use crate::bridge::{Backpressure, Parcel};
use crate::rank::RankState;
use crate::remote::{Accepts, Combine, Group, Remote, RemoteMessage};

pub(crate) trait SealedCollection {
    fn recipients(&self) -> Recipients;
}

/// A set of actors from which a [`Section`] can be taken: a [`Group`], whose members are numbered by their ranks, or an
/// [`Array`](crate::Array).
#[expect(private_bounds, reason = "it is sealed")]
pub trait Collection<A>: SealedCollection {}

impl<A: Remote> Collection<A> for Group<A> {}

impl<A: Remote> SealedCollection for Group<A> {
    fn recipients(&self) -> Recipients {
        Recipients { actor: self.actor, length: self.members.len(), homes: Homes::Group(self.members.clone()) }
    }
}

/// A subset of a group or an array, as the target of multicasts and reductions. Clones are cheap.
///
/// A payload is sent to each rank once, however many members live there. Each member handles the multicasts from one
/// rank to one set of members exactly once, and in the order of sending. There is no order between different sections,
/// or between multicasts and point-to-point messages.
///
/// ```
/// # use ranktor::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// struct Account(u64);
/// # impl Actor for Account { type Context = Context<Self>; }
///
/// #[derive(Message, Serialize, Deserialize)]
/// #[rtype(result = "Sum<u64>")]
/// struct Pay(u64);
///
/// impl Handler<Pay> for Account {
///     type Result = Sum<u64>;
///     fn handle(&mut self, Pay(amount): Pay, _: &mut Context<Self>) -> Sum<u64> {
///         self.0 += amount;
///         Sum(self.0)
///     }
/// }
///
/// remote!(Account: Pay);
///
/// ranktor::run(async |world| {
///     let accounts = Array::new(&world, "accounts", 100, |_| Account(0))?;
///     if world.rank() == 0 {
///         let even = Section::of(&accounts, (0..100).step_by(2));
///         even.multicast(Pay(3))?;
///         assert_eq!(even.reduce(Pay(1)).await?, Sum(200));
///     }
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Section<{}> of {}", type_name::<A>(), self.len())]
pub struct Section<A> {
    rank_state: Rc<RankState>,
    stream: Result<Rc<MulticastStream>>,
    route: Route,
    actor: PhantomData<fn() -> A>,
}

impl<A> Section<A> {
    /// Creates a section of these members, which may be in any order. A member that is named twice counts once. If a
    /// member does not exist, sending is an error.
    ///
    /// The call is not collective, and the calling rank does not need to have a member.
    pub fn of(collection: &impl Collection<A>, members: impl IntoIterator<Item = usize>) -> Self {
        let whole = collection.recipients();
        let rank_state = RankState::current().expect("a group or an array is on its rank's thread");
        let length = whole.length;
        let missing =
            |member| error!(Invalid, "a section cannot have member {member} of only {length} `{}`s", type_name::<A>());
        let checked = members.into_iter().map(|member| if member < length { Ok(member) } else { Err(missing(member)) });
        let stream =
            checked.collect::<Result<_>>().map(|members| Sources::of(&rank_state).stream(&rank_state, whole, members));
        Self { rank_state, stream, route: Route::Auto, actor: PhantomData }
    }

    /// Sets the route of multicasts, which is [`Route::Auto`] by default. The route does not affect their order.
    pub fn route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.members.len())
    }

    /// Whether the section has no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sends to all members, without waiting. The message is queued while the members are far behind, and refused once
    /// the queue exceeds the [queue limit](crate::RuntimeBuilder::queue_limit).
    pub fn multicast<M: RemoteMessage>(&self, message: M) -> Result<()>
    where
        A: Accepts<M>,
    {
        self.send(A::METHOD, &message, Waiting::Nobody)
    }

    /// Sends to all members, and waits until the message has left. A loop of these runs at the slowest member's pace.
    pub fn feed<M: RemoteMessage>(&self, message: M) -> impl Future<Output = Result<()>> + use<A, M>
    where
        A: Accepts<M>,
    {
        let (sender, receiver) = oneshot::channel();
        let sent = self.send(A::METHOD, &message, Waiting::ToLeave(sender));
        async {
            sent?;
            receiver.await.map_err(|_| Error::ended())
        }
    }

    /// Sends to all members, and combines their replies on the way back. The message is sent whether or not the future
    /// is awaited.
    ///
    /// The replies combine in a fixed order: this rank's, those of the ranks above it, and those from the lowest rank
    /// up; within a rank by index. If a member has stopped, the error names it. An empty section is an error too.
    pub fn reduce<M>(&self, message: M) -> impl Future<Output = Result<M::Result>> + use<A, M>
    where
        A: Accepts<M>,
        M: RemoteMessage<Result: Combine>,
    {
        let encoded = self.encode(A::METHOD, &message, Backpressure::Waits);
        let asked =
            encoded.and_then(|(stream, parcel)| stream.reduce(&self.rank_state, parcel, self.route, type_name::<M>()));
        let empty = || error!(Invalid, "a section with no members has no reply to `{}`", type_name::<M>());
        async move {
            let mut replies = asked?;
            let mut each = loop {
                match replies {
                    ReplySource::Queued(receiver) => replies = receiver.await.map_err(|_| Error::ended())?,
                    ReplySource::Each(each) => break each,
                    ReplySource::Combined(reply) => {
                        return reply.await.map_err(Error::of_one_member)?.ok_or_else(empty)?.decode();
                    }
                }
            };
            let add = |total: Result<Option<M::Result>>, reply: Result<Result<Parcel>, _>| {
                let total = total?;
                let later = reply.map_err(|_| Error::ended())?.map_err(Error::of_one_member)?.decode()?;
                Ok(if let Some(total) = total { total.combine(later) } else { later })
            };
            // The last reply is awaited first, since this rank's comes early and would wake the task for nothing. All
            // replies are awaited, even after an error.
            let last = each.pop().ok_or_else(empty)?.await;
            let mut total = Ok(None);
            for reply in each {
                total = add(total, reply.await).map(Some);
            }
            add(total, last)
        }
    }

    fn send<M: RemoteMessage>(&self, method: u16, message: &M, waiting: Waiting) -> Result<()> {
        let backpressure = if let Waiting::Nobody = waiting { Backpressure::DoesNotWait } else { Backpressure::Waits };
        let (stream, parcel) = self.encode(method, message, backpressure)?;
        stream.send(&self.rank_state, Payload { parcel, route: self.route, waiting }, type_name::<M>())
    }

    fn encode(
        &self,
        method: u16,
        message: &impl RemoteMessage,
        backpressure: Backpressure,
    ) -> Result<(&Rc<MulticastStream>, Parcel)> {
        let stream = self.stream.as_ref().map_err(Clone::clone)?;
        let mut parcel = Parcel::roomy();
        parcel.encode(method, message)?;
        stream.pass_gate(&self.rank_state, backpressure).map(|()| (stream, parcel))
    }
}
