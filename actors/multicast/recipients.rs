//! The group or the array from which a section is taken.

use std::rc::Rc;

use super::elements::ElementAddresses;
use crate::base::Members;
use crate::bridge::ActorId;

#[derive(Clone)]
pub(crate) enum Recipients {
    Group(ActorId, Members),
    Array(Rc<dyn ElementAddresses>),
}

impl Recipients {
    pub(crate) fn actor(&self) -> ActorId {
        match self {
            Self::Group(actor, _) => *actor,
            Self::Array(layout) => layout.actor(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Group(_, members) => members.len(),
            Self::Array(layout) => layout.len(),
        }
    }
}
