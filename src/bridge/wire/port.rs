//! The bridge's access to the transport: it sends pieces, counts them for quiescence, and wakes the progress loop.

use std::sync::Arc;
use std::task::Waker;

use serde::Serialize;

use super::frame::{Head, PieceKind};
use super::links::Links;
use crate::base::Rank;
use crate::bridge::codec::Parcel;
use crate::bridge::status::RankStatus;
use crate::bridge::waves::Counts;
use crate::transport::Transport;

/// Runs on the progress loop, once the bridge is no longer borrowed.
pub(crate) type Callback = Box<dyn FnOnce()>;

pub(crate) struct Port {
    pub status: Arc<RankStatus>,
    pub links: Links,
    pub counts: Counts,
    pub callbacks: Vec<Callback>,
    /// The waker of the progress loop, while the loop rests.
    pub sleeper: Option<Waker>,
    /// Whether [`Self::wake`] has been called since the loop last checked.
    is_woken: bool,
}

impl Port {
    pub fn new(status: Arc<RankStatus>, transport: Box<dyn Transport>) -> Self {
        let links = Links::new(status.rank, transport);
        Self { status, links, counts: Counts::default(), callbacks: Vec::new(), sleeper: None, is_woken: false }
    }

    /// Makes the progress loop run again soon.
    #[inline]
    pub fn wake(&mut self) {
        self.is_woken = true;
        if let Some(sleeper) = self.sleeper.take() {
            sleeper.wake();
        }
    }

    #[inline]
    pub fn take_wake(&mut self) -> bool {
        std::mem::take(&mut self.is_woken)
    }

    pub fn defer(&mut self, callback: Callback) {
        self.callbacks.push(callback);
        self.wake();
    }

    #[inline]
    pub fn send_piece(&mut self, to: Rank, head: Head, parcel: &mut Parcel) {
        if head.kind().is_counted() {
            self.counts.sent += parcel.record.len() as u64;
        }
        self.links.send(to, head, &parcel.record, parcel.attachments.take());
        self.wake();
    }

    /// Sends a control message, which needs no credit.
    pub fn send_control(&mut self, to: Rank, kind: PieceKind, subject: u64, message: &impl Serialize) {
        self.send_piece(to, Head::new(kind, subject), &mut Parcel::of_own(message));
    }
}
