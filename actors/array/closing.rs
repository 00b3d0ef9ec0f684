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
use std::rc::Rc;
use std::time::Duration;

use super::handle::KnownArrays;
use super::moving::MoveRound;
use crate::actors::multicast::Sources;
use crate::base::Result;
use crate::bridge::ActorId;

/// A rank keeps the empty actors of this many closed arrays.
const KEPT: usize = 64;

/// While an element is busy, the time between two rounds doubles within this range.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

/// The closed arrays whose empty actors this rank keeps, oldest first.
#[derive(Default)]
struct Closed(RefCell<VecDeque<ActorId>>);

impl MoveRound<'_> {
    pub async fn close(&self) -> Result<()> {
        let common = &self.local_elements.common;
        let rank_state = &common.rank_state;
        let layout = &common.layout;
        common.closing.set(Some(rank_state.handle.clock.stamp(self.site)));
        let finished = self.finish_messages().await;
        common.closing.set(None);
        finished?;

        layout.is_closed.set(true);
        rank_state.bridge().outbound.note_closed(layout.actor);
        self.local_elements.elements.take().into_values().for_each(|mut element| element.stop());
        self.local_elements.claim.take();
        Sources::of(rank_state).forget(layout.actor);
        rank_state.service(KnownArrays::default).borrow_mut().remove(&layout.actor);

        let closed = rank_state.service(Rc::<Closed>::default);
        let oldest = {
            let mut closed = closed.0.borrow_mut();
            closed.push_back(layout.actor);
            let is_over = closed.len() > KEPT;
            closed.pop_front_if(|_| is_over)
        };
        oldest.inspect(|&oldest| rank_state.forget(oldest));
        Ok(())
    }

    async fn finish_messages(&self) -> Result<()> {
        let mut pause = PAUSES[0];
        loop {
            self.share::<()>("closes", Ok(Vec::new())).await?;
            self.drain(&[]).await?;
            let own = [self.local_elements.common.has_handed.take(), self.local_elements.common.is_at_work()];
            let any = self.world.all_reduce(own, |one, other| [one[0] | other[0], one[1] | other[1]]);
            match any.await? {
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
