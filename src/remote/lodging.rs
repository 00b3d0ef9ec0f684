//! An inbox and whoever lives behind it, as the bridge keeps them.

use std::any::type_name;
use std::rc::Rc;
use std::sync::Arc;

use actix::Addr;
use tokio::sync::oneshot;

use super::host::{ActorTask, Inbox, Wake};
use super::traits::Remote;
use crate::base::Error;

pub(crate) enum Tenant {
    /// The name has not been created yet.
    Expected,
    ActorTask(Rc<ActorTask>),
    Published {
        type_name: &'static str,
        /// It holds a strong `Addr`, which keeps the actor alive.
        post: Box<dyn Fn(Wake)>,
        /// Dropping it calls the actor's sentinel off.
        leash: Option<oneshot::Sender<()>>,
    },
    /// A named actor keeps its lodging, so that it is not taken for one still to come.
    Gone,
}

impl Tenant {
    pub fn published<A: Remote>(addr: Addr<A>) -> Self {
        Self::Published { type_name: type_name::<A>(), post: Box::new(move |wake| A::wake(&addr, wake)), leash: None }
    }

    pub fn type_name(&self) -> Option<&'static str> {
        match self {
            Self::ActorTask(resident) => Some(resident.type_name),
            Self::Published { type_name, .. } => Some(type_name),
            Self::Expected | Self::Gone => None,
        }
    }
}

pub(crate) struct Lodging {
    pub inbox: Arc<Inbox>,
    pub tenant: Tenant,
}

impl Lodging {
    /// Has the actor drain its inbox. A resident is added to `due`, to be run once the bridge is free.
    #[inline]
    pub fn wake(&self, due: &mut Vec<Rc<ActorTask>>) {
        match &self.tenant {
            Tenant::ActorTask(resident) => due.push(resident.clone()),
            Tenant::Published { post, .. } => post(Wake::to_drain(self.inbox.clone())),
            Tenant::Expected | Tenant::Gone => {}
        }
    }

    /// Sends a published actor a sentinel.
    pub fn watch(&mut self) {
        if let Tenant::Published { post, leash, .. } = &mut self.tenant {
            let (sender, receiver) = oneshot::channel();
            *leash = Some(sender);
            post(Wake::to_watch(self.inbox.clone(), receiver));
        }
    }

    pub fn last_panic(&self) -> Option<Error> {
        if let Tenant::ActorTask(resident) = &self.tenant { resident.last_panic() } else { None }
    }
}
