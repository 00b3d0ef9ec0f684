//! The particle actor: it keeps the channels of the rank's shipments, halos and particles, and runs their transfers.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use actix::{Actor, Addr, Context, Handler, Message};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::bridge::{Inlet, Outlet, Purpose, transfer};
use crate::error::Result;
use crate::observe::Site;
use crate::rank::Rank;
use crate::runtime::Node;
use crate::transport::Region;

/// Those of one courier, by their key and peer. Each is opened on first use.
#[derive(Default)]
struct Channels {
    inlets: FxHashMap<(u64, Rank), Rc<Inlet>>,
    outlets: FxHashMap<(u64, Rank), Rc<Outlet>>,
}

pub(super) struct ParticleActor {
    node: Rc<Node>,
    couriers: FxHashMap<u64, Channels>,
}

impl Actor for ParticleActor {
    type Context = Context<Self>;
}

impl ParticleActor {
    pub fn local(node: &Rc<Node>) -> Addr<Self> {
        node.service(|| Self { node: node.clone(), couriers: FxHashMap::default() }.start())
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Carry {
    pub courier: u64,
    /// Ranks that carry different things never exchange bytes.
    pub key: u64,
    pub deed: String,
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

    fn handle(&mut self, Carry { courier, key, deed, site, sends, receives, done }: Carry, _: &mut Context<Self>) {
        let (node, Channels { inlets, outlets }) = (&self.node, self.couriers.entry(courier).or_default());
        let inlet = |&(from, _): &(Rank, Region)| match inlets.entry((key, from)) {
            Entry::Occupied(open) => Ok(open.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(Rc::new(Inlet::open(node, from, key)?)).clone()),
        };
        let inlets = match receives.iter().map(inlet).collect::<Result<Vec<_>>>() {
            Ok(inlets) => inlets,
            Err(error) => return drop(done.send(Err(error))),
        };
        let outlets =
            Vec::from_iter(sends.iter().map(|&(to, _)| {
                outlets.entry((key, to)).or_insert_with(|| Rc::new(Outlet::open(node, to, key))).clone()
            }));
        let (purpose, kept) = (Purpose::new(deed, &outlets, &inlets), (inlets.clone(), outlets.clone()));
        transfer(
            node,
            (purpose, site),
            inlets.iter().zip(receives).map(|(inlet, (_, region))| (&**inlet, region)),
            outlets.iter().zip(sends).map(|(outlet, (_, region))| (&**outlet, region)),
            Box::new(move || drop((kept, done.send(Ok(()))))),
        );
    }
}

impl Handler<Forget> for ParticleActor {
    type Result = ();

    fn handle(&mut self, Forget(courier): Forget, _: &mut Context<Self>) {
        self.couriers.remove(&courier);
    }
}
