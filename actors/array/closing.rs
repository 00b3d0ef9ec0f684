//! Ends an array and frees it. All its ranks take part.
//!
//! The ranks work in rounds. In each round they wait until all that they have sent to the array has arrived, and then
//! find out whether any element has taken a message since the previous round. When none has, and no element is busy,
//! all elements stop.
//!
//! An address may outlive its array. The array's ranks remember that it is closed. For senders on other ranks, the
//! empty `ArrayActor` stays to refuse their messages, until `KEPT` more arrays have been closed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::inbox::ArrayShared;
use super::moving::ArrayState;
use crate::actors::multicast::Sources;
use crate::base::{Result, Site};
use crate::bridge::ActorId;

/// A rank keeps the empty actors of this many closed arrays.
const KEPT: usize = 64;

/// While an element is busy, the time between two rounds doubles within this range.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

/// The arrays of this rank.
#[derive(Default)]
pub(crate) struct KnownArrays {
    /// The open arrays, for handles that are deserialised.
    pub open: RefCell<FxHashMap<ActorId, Weak<ArrayState>>>,
    /// The closed arrays whose empty actors this rank keeps, oldest first.
    closed: RefCell<VecDeque<ActorId>>,
}

impl ArrayState {
    pub async fn close(&self, site: Site) -> Result<()> {
        let ArrayShared { rank_state, layout, closing, .. } = &*self.local_elements.common;
        closing.set(Some(rank_state.handle.clock.stamp(site)));
        let finished = self.finish_messages(site).await;
        closing.set(None);
        finished?;

        layout.is_closed.set(true);
        rank_state.bridge().outbound.note_closed(layout.actor);
        self.local_elements.elements.take().into_values().for_each(|mut element| element.stop());
        self.local_elements.claim.take();
        Sources::of(rank_state).forget(layout.actor);
        let known = rank_state.service(Rc::<KnownArrays>::default);
        known.open.borrow_mut().remove(&layout.actor);
        known.closed.borrow_mut().push_back(layout.actor);
        let is_over = known.closed.borrow().len() > KEPT;
        let oldest = known.closed.borrow_mut().pop_front_if(|_| is_over);
        oldest.inspect(|&oldest| rank_state.forget(oldest));
        Ok(())
    }

    async fn finish_messages(&self, site: Site) -> Result<()> {
        let mut pause = PAUSES[0];
        loop {
            self.share::<()>("closes", site, Ok(Vec::new())).await?;
            self.drain(&[]).await?;
            let own = [self.local_elements.common.has_handed.take(), self.local_elements.common.is_at_work()];
            match self.world.all_reduce(own, |one, other| [one[0] | other[0], one[1] | other[1]]).await? {
                [false, false] => return Ok(()),
                [true, _] => pause = PAUSES[0],
                [false, true] => pause = (2 * pause).min(PAUSES[1]),
            }
            if pause > PAUSES[0] {
                tokio::time::sleep(pause).await;
            }
        }
    }
}
