//! Carries the messages between the ranks of a task pool, through an actor on each rank.

use std::cell::RefCell;
use std::rc::Rc;

use actix::{Actor, Context, Handler, Message};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::stealing::Signal;
use crate::base::{Members, Rank};
use crate::bridge::{ActorId, Address, Parcel};
use crate::rank::{RankState, World};
use crate::remote::{ActorTask, BuiltIn, RemoteAddr};

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(super) struct PoolMessage {
    pool: u64,
    /// The sender's number in the pool's world.
    pub from: Rank,
    pub signal: Signal,
    pub tasks: Option<Parcel>,
}

/// The pools that run on this rank. The protocol bounds their queues: a rank has few signals under way to another.
#[derive(Clone, Default)]
struct RunningPools(Rc<RefCell<FxHashMap<u64, UnboundedSender<PoolMessage>>>>);

impl Actor for RunningPools {
    type Context = Context<Self>;
}

impl Handler<PoolMessage> for RunningPools {
    type Result = ();

    /// A pool that has ended needs none of the signals that were still in flight.
    fn handle(&mut self, message: PoolMessage, _: &mut Context<Self>) {
        if let Some(pool) = self.0.borrow().get(&message.pool) {
            let _listens_while_listed = pool.send(message);
        }
    }
}

crate::remote!(RunningPools: PoolMessage);

inventory::submit! {
    BuiltIn {
        actor: ActorId::TASKS,
        start: |rank_state| ActorTask::start(rank_state, ActorId::TASKS, rank_state.service(RunningPools::default)),
    }
}

/// One rank's end of a pool's messages. No rank may send before all have opened theirs.
pub(super) struct PoolChannel {
    pool: u64,
    number: Rank,
    members: Members,
    pools: RunningPools,
    pub messages: UnboundedReceiver<PoolMessage>,
}

impl PoolChannel {
    pub fn open(world: &World, pool: u64) -> Self {
        let (sender, messages) = unbounded_channel();
        let pools = world.rank_state().service(RunningPools::default);
        pools.0.borrow_mut().insert(pool, sender);
        let members = world.communicator().membership.members.clone();
        Self { pool, number: Rank(world.rank()), members, pools, messages }
    }

    /// The message leaves at once, since the next task may be long.
    pub fn send(&self, rank_state: &RankState, to: Rank, signal: Signal, tasks: Option<Parcel>) {
        let address = RemoteAddr::<RunningPools>::new(Address::new(self.members.in_job(to.0), ActorId::TASKS));
        address.recipient().forward(PoolMessage { pool: self.pool, from: self.number, signal, tasks });
        rank_state.bridge().flush();
    }
}

impl Drop for PoolChannel {
    fn drop(&mut self) {
        self.pools.0.borrow_mut().remove(&self.pool);
    }
}
