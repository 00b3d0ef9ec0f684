//! The receiver's side of credit-based backpressure. `outbound/flow.rs` has the sender's side.
//!
//! A *flow* is the messages from one rank to one actor. Its *window* is the sender's credit, plus the bytes that are in
//! flight or unhandled, plus those that are *owed*: handled, but not yet granted back. Every window starts at
//! [`MIN_WINDOW`], which needs no control message from the receiver. Once a quarter of the window is owed, the receiver
//! *grants* it back. Each grant also doubles the window, up to [`LARGEST`], as far as the rank's pool allows. When the
//! pool runs low, the receiver sends idle flows a *recall*, and their senders *release* their credit above the floor.
//!
//! A sender stops when its credit is spent. Once all that it sent is handled, at least a whole window is owed, and a
//! quarter is enough for a grant. So a flow never stalls as long as its actor handles messages.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::base::Rank;
use crate::bridge::address::{ActorId, FlowId};

/// The initial and smallest window of a flow, in bytes.
pub(crate) const MIN_WINDOW: u64 = 32 << 10;
const LARGEST: u64 = 1 << 20;
/// The bytes that all windows of a rank together may have above their floors.
pub(crate) const POOL: u64 = 64 << 20;

/// One grant draws at most `1 / SHARE` of what is left in the pool, so that later flows find some.
const SHARE: u64 = 8;

/// Idle flows are recalled once in this many grants that the pool has cut short.
const RECALL_EVERY: u32 = 64;

struct Window {
    size: u64,
    owed: u64,
}

/// An action that the caller must take for a flow.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CreditMessage {
    Grant(u64),
    Recall,
    /// The flow now has a window, which is kept until its actor is [closed](Credits::close). Unlike the other variants,
    /// this one is not sent.
    Opened,
}

#[derive(Default)]
pub(crate) struct Credits {
    /// What the caller must act on after each call, in this order.
    pub outgoing: Vec<(FlowId, CreditMessage)>,
    windows: FxHashMap<FlowId, Window>,
    senders: FxHashMap<ActorId, Vec<Rank>>,
    /// The flows above the floor, and whether each has had a grant since the last round of recalls.
    drawing: BTreeMap<FlowId, bool>,
    free: u64,
    cut_short: u32,
}

impl Credits {
    pub fn new(pool: u64) -> Self {
        Self { free: pool, ..Self::default() }
    }

    /// Records that handlers have begun on messages of this total cost, or that the messages were refused.
    #[inline]
    pub fn handled(&mut self, flow: FlowId, cost: u64) {
        let Some(window) = self.windows.get_mut(&flow) else { return self.open(flow, cost) };
        window.owed += cost;
        if window.owed < window.size / 4 {
            return;
        }
        let wanted = window.size.min(LARGEST - window.size);
        let drawn = wanted.min(self.free / SHARE);
        self.free -= drawn;
        window.size += drawn;
        self.outgoing.push((flow, CreditMessage::Grant(std::mem::take(&mut window.owed) + drawn)));
        if window.size > MIN_WINDOW {
            self.drawing.insert(flow, true);
        }
        if drawn < wanted {
            self.cut_short += 1;
            if self.cut_short.is_multiple_of(RECALL_EVERY) {
                self.recall_idle();
            }
        }
    }

    #[cold]
    fn open(&mut self, flow: FlowId, cost: u64) {
        self.windows.insert(flow, Window { size: MIN_WINDOW, owed: 0 });
        self.senders.entry(flow.actor).or_default().push(flow.sender);
        self.handled(flow, cost);
        self.outgoing.push((flow, CreditMessage::Opened));
    }

    /// Forgets the flows to an actor that has stopped, and returns their senders.
    pub fn close(&mut self, actor: ActorId) -> Vec<Rank> {
        let senders = self.senders.remove(&actor).unwrap_or_default();
        for flow in senders.iter().map(|&sender| FlowId { sender, actor }) {
            self.free += self.windows.remove(&flow).map_or(0, |window| window.size - MIN_WINDOW);
            self.drawing.remove(&flow);
        }
        senders
    }

    fn recall_idle(&mut self) {
        self.drawing.retain(|&flow, busy| {
            if !*busy {
                self.outgoing.push((flow, CreditMessage::Recall));
            }
            std::mem::take(busy)
        });
    }

    /// Returns to the pool the credit that a sender has released after a recall.
    pub fn released(&mut self, flow: FlowId, amount: u64) {
        // A flow that was closed meanwhile has already returned all that it drew.
        let Some(window) = self.windows.get_mut(&flow) else { return };
        window.size -= amount;
        self.free += amount;
        // The bytes that are owed are still part of the window, so they return to the pool too.
        let returned = window.owed.min(window.size - MIN_WINDOW);
        window.owed -= returned;
        window.size -= returned;
        self.free += returned;
        if window.size > MIN_WINDOW {
            self.drawing.insert(flow, false);
        }
        self.handled(flow, 0);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    enum Up {
        Message(u64),
        Release(u64),
    }

    /// A sender, the two directions of its link, and its messages in the inbox.
    #[derive(Default)]
    struct Sender {
        spent: i64,
        unsent: VecDeque<u64>,
        up: VecDeque<Up>,
        down: VecDeque<CreditMessage>,
        inbox: VecDeque<u64>,
    }

    struct Model {
        credits: Credits,
        senders: Vec<Sender>,
    }

    fn flow(sender: usize) -> FlowId {
        FlowId { sender: Rank(sender), actor: ActorId(0) }
    }

    impl Model {
        fn new(pool: u64, senders: usize) -> Self {
            Self { credits: Credits::new(pool), senders: (0..senders).map(|_| Sender::default()).collect() }
        }

        /// Does one of the four things that can happen to a flow, if it can.
        fn step(&mut self, index: usize, action: u8) -> Option<()> {
            let sender = &mut self.senders[index];
            match action {
                0 => {
                    let cost = sender.unsent.pop_front_if(|_| sender.spent < MIN_WINDOW as i64)?;
                    sender.spent += cost as i64;
                    sender.up.push_back(Up::Message(cost));
                }
                1 => match sender.up.pop_front()? {
                    Up::Message(cost) => sender.inbox.push_back(cost),
                    Up::Release(amount) => self.credits.released(flow(index), amount),
                },
                2 => self.credits.handled(flow(index), sender.inbox.pop_front()?),
                _ => match sender.down.pop_front()? {
                    CreditMessage::Grant(amount) => sender.spent -= amount as i64,
                    CreditMessage::Opened => {}
                    CreditMessage::Recall => {
                        let spare = (-sender.spent).max(0);
                        sender.spent += spare;
                        sender.up.push_back(Up::Release(spare as u64));
                    }
                },
            }
            let controls = self.credits.outgoing.drain(..);
            controls.for_each(|(flow, control)| self.senders[flow.sender.0].down.push_back(control));
            Some(())
        }

        fn settle(&mut self) {
            let count = self.senders.len();
            while (0..4 * count).filter(|at| self.step(at / 4, (at % 4) as u8).is_some()).count() > 0 {}
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]
        #[test]
        fn every_message_gets_through_and_the_pool_is_never_overdrawn(
            costs in prop::collection::vec((0..4_usize, prop_oneof![30..20_000_u64, 30..3_000_000_u64]), 0..1500),
            steps in prop::collection::vec((0..4_usize, 0..4_u8), 0..6000),
            pool in 0..2_000_000_u64,
        ) {
            let mut model = Model::new(pool, 4);
            costs.iter().for_each(|&(index, cost)| model.senders[index].unsent.push_back(cost));
            for (index, action) in steps {
                model.step(index, action);
                let drawn: u64 = model.credits.windows.values().map(|window| window.size - MIN_WINDOW).sum();
                prop_assert_eq!(drawn + model.credits.free, pool);
                let before_last: u64 = model.senders[index].inbox.iter().rev().skip(1).sum();
                prop_assert!(before_last < LARGEST.min(MIN_WINDOW + pool));
            }
            model.settle();
            prop_assert!(model.senders.iter().all(|sender| sender.unsent.is_empty() && sender.inbox.is_empty()));
            model.credits.close(ActorId(0));
            prop_assert!(model.credits.free == pool && model.credits.windows.is_empty());
        }
    }

    #[test]
    fn idle_flows_return_their_credit_to_the_pool() {
        let mut model = Model::new(8 * LARGEST, 41);
        for index in 0..41 {
            model.senders[index].unsent.extend([10_000; 3000]);
            model.settle();
        }
        assert_eq!(model.credits.windows[&flow(40)].size, LARGEST);
        assert_eq!(model.credits.windows[&flow(0)].size, MIN_WINDOW);
    }
}
