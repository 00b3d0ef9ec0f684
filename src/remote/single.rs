//! The methods of [`World`] that create and end the address of a single actor.

use std::any::type_name;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Addr, Context};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::handle::Handle;
use super::host::{ActorTask, Mailbox, Published};
use super::send::{Origin, RemoteAddr, Reply, Target};
use super::spawner;
use super::traits::{Remote, actor_type};
use crate::bridge::{Backpressure, Bridge, UNPUBLISH};
use crate::rank::World;

/// The payload of the control message that [`World::unpublish`] sends.
#[derive(Serialize, Deserialize)]
struct Unpublish;

/// Single actors.
impl World {
    /// Returns an address that other ranks can use, for an actor that runs on this rank's thread or one of its
    /// arbiters. The actor is kept alive until it stops itself, it is [unpublished](Self::unpublish) or the job ends.
    pub fn publish<A: Remote>(&self, addr: Addr<A>) -> RemoteAddr<A> {
        let rank_state = self.rank_state();
        let address = rank_state.bridge().inbound.new_address(actor_type::<A>());
        let mailbox = Arc::new(Mailbox::published(rank_state, address.actor, actor_type::<A>()));
        let Bridge { inbound, outbound, .. } = &mut *rank_state.bridge();
        for mailbox in mailbox.urgent.clone().into_iter().chain([mailbox]) {
            let id = mailbox.responder.actor;
            let addr = addr.clone();
            let published = Rc::new(Published::new(mailbox, move |wake| A::wake(&addr, wake)));
            inbound.attach(&mut outbound.port, id, type_name::<A>(), published);
        }
        RemoteAddr::new(address)
    }

    /// Revokes an address, from any rank. The messages that this rank has already sent to it are handled first, and
    /// later requests fail. ranktor no longer keeps the actor alive, so actix's usual rules decide when it stops.
    pub fn unpublish<A>(&self, addr: RemoteAddr<A>) {
        let target = Target { address: addr.address, method: UNPUBLISH };
        target.do_send_or_fail(Origin::Here, &Unpublish, Backpressure::DoesNotWait);
    }

    /// Starts an actor on any rank of this world, and returns its address. The actor lives until it stops itself, it is
    /// [unpublished](Self::unpublish) or the job ends.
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
    ///     let counter = world.spawn_on(world.size() - 1, Counter(40)).await?;
    ///     assert_eq!(counter.send(Add(2)).await?, 42);
    ///     world.unpublish(counter);
    ///     Ok(counter.stopped().await?)
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn spawn_on<A>(&self, rank: usize, actor: A) -> Reply<RemoteAddr<A>>
    where
        A: Remote<Context = Context<A>> + Serialize + DeserializeOwned,
    {
        spawner::spawn(Origin::Here, self.communicator().membership.members.place(rank), &actor)
    }

    /// Starts an actor on this rank, and restarts it after a panic instead of ending the job.
    ///
    /// A panic fails the requests that the actor has begun, with an error of the kind
    /// [`Panic`](crate::ErrorKind::Panic). Then `factory` makes a new actor, which has the same address and receives
    /// the queued messages. An actor that stops itself is not restarted. The job fails if ten actors in a row panic as
    /// they start, or if `factory` panics.
    ///
    /// ```
    /// # use ranktor::prelude::*;
    /// # struct Divider;
    /// # impl Actor for Divider { type Context = Context<Self>; }
    /// # #[derive(Message, serde::Serialize, serde::Deserialize)]
    /// # #[rtype(result = "u64")]
    /// # struct Divide(u64, u64);
    /// # impl Handler<Divide> for Divider {
    /// #     type Result = u64;
    /// #     fn handle(&mut self, Divide(a, b): Divide, _: &mut Context<Self>) -> u64 { a / b }
    /// # }
    /// # remote!(Divider: Divide);
    /// ranktor::run(async |world| {
    ///     let divider = world.supervise(|| Divider);
    ///     let bad = divider.send(Divide(1, 0));
    ///     let good = divider.send(Divide(6, 3));
    ///     assert_eq!(bad.await.unwrap_err().kind(), ranktor::ErrorKind::Panic);
    ///     assert_eq!(good.await?, 2);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn supervise<A: Remote<Context = Context<A>>>(
        &self,
        mut factory: impl FnMut() -> A + 'static,
    ) -> RemoteAddr<A> {
        let address = self.rank_state().bridge().inbound.new_address(actor_type::<A>());
        let mailbox = Mailbox::new(self.rank_state(), address.actor, actor_type::<A>(), "");
        ActorTask::supervise(self.rank_state(), mailbox, move |_| (factory(), Context::new()));
        RemoteAddr::new(address)
    }

    /// Returns a handle through which other threads can send on behalf of this rank.
    pub fn handle(&self) -> Handle {
        Handle(self.rank_state().handle.clone())
    }
}
