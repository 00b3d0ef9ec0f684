//! The two ends of a channel, which close it when they are dropped.

use std::rc::Rc;

use super::state::RankState;
use crate::base::{Rank, Result, Site};
use crate::bridge::{Bridge, Callback, TransferLabel};
use crate::transport::{Region, Tag};

/// The receiving end.
pub(crate) struct Inlet {
    rank_state: Rc<RankState>,
    from: Rank,
    tag: Tag,
}

/// The sending end.
pub(crate) struct Outlet {
    rank_state: Rc<RankState>,
    to: Rank,
    key: u64,
}

impl Inlet {
    pub fn open(rank_state: &Rc<RankState>, from: Rank, key: u64) -> Result<Self> {
        let Bridge { channels, outbound, .. } = &mut *rank_state.bridge();
        let tag = channels.open_inlet(&mut outbound.port, from, key)?;
        Ok(Self { rank_state: rank_state.clone(), from, tag })
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.rank_state.bridge().channels.close_inlet(self.from, self.tag);
    }
}

impl Outlet {
    pub fn open(rank_state: &Rc<RankState>, to: Rank, key: u64) -> Self {
        Self { rank_state: rank_state.clone(), to, key }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.rank_state.bridge().channels.close_outlet(self.to, self.key);
    }
}

pub(crate) fn label_transfer(action: String, outlets: &[Rc<Outlet>], inlets: &[Rc<Inlet>]) -> Rc<TransferLabel> {
    let peers = outlets.iter().map(|outlet| outlet.to).chain(inlets.iter().map(|inlet| inlet.from)).collect();
    Rc::new(TransferLabel { action, peers })
}

/// Starts all these transfers, and calls `done` when the last is complete. The channels must stay open until then.
pub(crate) fn transfer<'a>(
    rank_state: &RankState,
    (label, site): (Rc<TransferLabel>, Site),
    receives: impl ExactSizeIterator<Item = (&'a Inlet, Region)>,
    sends: impl ExactSizeIterator<Item = (&'a Outlet, Region)>,
    done: Callback,
) {
    let Bridge { channels, outbound, .. } = &mut *rank_state.bridge();
    let receives = receives.map(|(inlet, region)| ((inlet.from, inlet.tag), region));
    let sends = sends.map(|(outlet, region)| ((outlet.to, outlet.key), region));
    channels.transfer(&mut outbound.port, label, site, receives, sends, done);
}
