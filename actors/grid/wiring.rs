//! A field's halo plan with its channels, which both back ends run many times.

use std::rc::Rc;

use super::field::Description;
use super::plan::{Geometry, Message, Plan};
use crate::bridge::{Inlet, Outlet, Purpose, fingerprint, transfer};
use crate::error::Result;
use crate::observe::Site;
use crate::runtime::Node;
use crate::transport::Region;

pub(super) struct Wiring {
    pub plan: Plan,
    purpose: Rc<Purpose>,
    inlets: Vec<Inlet>,
    outlets: Vec<Outlet>,
}

impl Description {
    /// See [`Geometry`] for the options.
    pub fn plan(&self, corners: bool, is_flat: bool) -> Plan {
        let Self { ref decomposition, halo, ends, .. } = *self;
        Geometry { decomposition, halo, ends, corners, is_flat }.plan(self.seat.number)
    }
}

impl Wiring {
    /// The peers hear of it once, so whatever else can fail or be dropped has to come first.
    pub fn new(node: &Rc<Node>, field: &Description, corners: bool, plan: Plan) -> Result<Self> {
        let peer = |message: &Message| field.seat.members.in_job(message.peer.0);
        let key = |message: &Message| fingerprint((field.fingerprint, corners, message.number));
        let inlets = plan.receives.iter().map(|message| Inlet::open(node, peer(message), key(message)));
        let inlets = inlets.collect::<Result<Vec<_>>>()?;
        let outlets: Vec<_> =
            plan.sends.iter().map(|message| Outlet::open(node, peer(message), key(message))).collect();
        Ok(Self {
            purpose: Purpose::new(format!("exchanges {}", field.store.label), &outlets, &inlets),
            plan,
            inlets,
            outlets,
        })
    }

    /// Starts all messages. `done` keeps this alive, and is called when the last has ended.
    pub fn post(&self, node: &Node, site: Site, region: impl Fn(&Message) -> Region, done: Box<dyn FnOnce()>) {
        let receives = self.inlets.iter().zip(self.plan.receives.iter().map(&region));
        let sends = self.outlets.iter().zip(self.plan.sends.iter().map(&region));
        transfer(node, (self.purpose.clone(), site), receives, sends, done);
    }
}
