//! An inbox and whoever lives behind it, as the bridge keeps them.

use std::rc::Rc;
use std::sync::Arc;

use actix::Addr;

use super::{Inbox, Remote, Resident, Wake};

pub(crate) enum Tenant {
    /// The name has not been created yet.
    Expected,
    Resident(Rc<Resident>),
    /// It holds a strong `Addr`, which keeps the actor alive.
    Published(Box<dyn Fn(Wake)>),
    /// A named actor keeps its lodging, so that it is not taken for one still to come.
    Gone,
}

impl Tenant {
    pub fn published<A: Remote>(addr: Addr<A>) -> Self {
        Self::Published(Box::new(move |wake| A::wake(&addr, wake)))
    }
}

pub(crate) struct Lodging {
    pub inbox: Arc<Inbox>,
    pub tenant: Tenant,
}

impl Lodging {
    /// Has the actor drain its inbox. A resident is added to `due`, to be run once the bridge is free.
    #[inline]
    pub fn wake(&self, due: &mut Vec<Rc<Resident>>) {
        match &self.tenant {
            Tenant::Resident(resident) => due.push(resident.clone()),
            Tenant::Published(post) => post(Wake(Some(self.inbox.clone()))),
            Tenant::Expected | Tenant::Gone => {}
        }
    }
}
