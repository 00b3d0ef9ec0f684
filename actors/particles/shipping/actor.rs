//! The particle actor: it keeps the channels of the rank's shipments, halos and particles, and runs their transfers.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use actix::{Actor, Addr, Context, Handler, Message};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::base::{Rank, Result, Site};
use crate::rank::{Inlet, Outlet, RankState, label_transfer, transfer};
use crate::transport::Region;

/// Those of one courier, by their key and peer. Each is opened on first use.
#[derive(Default)]
struct Channels {
    inlets: FxHashMap<(u64, Rank), Rc<Inlet>>,
    outlets: FxHashMap<(u64, Rank), Rc<Outlet>>,
}

pub(super) struct ParticleActor {
    rank_state: Rc<RankState>,
    couriers: FxHashMap<u64, Channels>,
}

impl Actor for ParticleActor {
    type Context = Context<Self>;
}

impl ParticleActor {
    pub fn local(rank_state: &Rc<RankState>) -> Addr<Self> {
        rank_state.service(|| Self { rank_state: rank_state.clone(), couriers: FxHashMap::default() }.start())
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Carry {
    pub row_exchange: u64,
    /// Ranks that carry different things never exchange bytes.
    pub key: u64,
    pub action: String,
    pub site: Site,
    pub sends: Vec<(Rank, Region)>,
    pub receives: Vec<(Rank, Region)>,
    pub done: oneshot::Sender<Result<()>>,
}

/// A courier is gone.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Forget(pub u64);

impl Handler<Carry> for ParticleActor {
    type Result = ();

    fn handle(
        &mut self,
        Carry { row_exchange, key, action, site, sends, receives, done }: Carry,
        _: &mut Context<Self>,
    ) {
        let (rank_state, Channels { inlets, outlets }) =
            (&self.rank_state, self.couriers.entry(row_exchange).or_default());
        let inlet = |&(from, _): &(Rank, Region)| match inlets.entry((key, from)) {
            Entry::Occupied(open) => Ok(open.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(Rc::new(Inlet::open(rank_state, from, key)?)).clone()),
        };
        let inlets = match receives.iter().map(inlet).collect::<Result<Vec<_>>>() {
            Ok(inlets) => inlets,
            Err(error) => return drop(done.send(Err(error))),
        };
        let outlets = Vec::from_iter(sends.iter().map(|&(to, _)| {
            outlets.entry((key, to)).or_insert_with(|| Rc::new(Outlet::open(rank_state, to, key))).clone()
        }));
        let (purpose, kept) = (label_transfer(action, &outlets, &inlets), (inlets.clone(), outlets.clone()));
        transfer(
            rank_state,
            (purpose, site),
            inlets.iter().zip(receives).map(|(inlet, (_, region))| (&**inlet, region)),
            outlets.iter().zip(sends).map(|(outlet, (_, region))| (&**outlet, region)),
            Box::new(move || drop((kept, done.send(Ok(()))))),
        );
    }
}

impl Handler<Forget> for ParticleActor {
    type Result = ();

    fn handle(&mut self, Forget(row_exchange): Forget, _: &mut Context<Self>) {
        self.couriers.remove(&row_exchange);
    }
}
