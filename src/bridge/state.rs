//! The bridge's state, and one turn of its work.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use serde::Serialize;
use slab::Slab;
use tokio::sync::oneshot;

use super::channel::Channels;
use super::codec::Parcel;
use super::credits::{self, Credits};
use super::flow::Flow;
use super::frame::{ActorId, Address, Head, Kind};
use super::links::{Arrival, Links};
use super::mail::Mail;
use super::names::{Claim, Description, Names};
use super::quiescence::{Counts, Wave, Waves};
use super::sending::Answer;
use crate::error::Result;
use crate::rank::Rank;
use crate::remote::Inbox;
use crate::runtime::Home;
use crate::transport::Transport;

/// Frames taken in one turn, so that a flood cannot keep the actors from running.
const FRAMES_A_TURN: usize = 32;

pub(crate) struct Bridge {
    pub(super) home: Arc<Home>,
    pub(super) links: Links,
    pub(super) flows: FxHashMap<Address, Flow>,
    pub(super) requests: Slab<Answer>,
    pub(super) credits: Credits,
    pub(super) inboxes: FxHashMap<ActorId, Arc<Inbox>>,
    /// Inboxes whose actors have had their share, and go on in the next turn.
    pub(super) yielded: Vec<Arc<Inbox>>,
    pub(super) published: u64,
    pub(super) names: Names,
    pub(super) mail: Mail,
    pub(super) channels: Channels,
    pub(super) counts: Counts,
    pub(super) waves: Waves,
    awaiting_quiet: VecDeque<oneshot::Sender<()>>,
    /// The progress loop, while it rests.
    pub(super) sleeper: Option<Waker>,
    /// Whether the rank has asked for anything since the last turn.
    roused: bool,
    /// Whether the last turn found a frame.
    streaming: bool,
    arrival: Arrival,
}

impl Bridge {
    pub fn new(home: Arc<Home>, transport: Box<dyn Transport>) -> Self {
        Self {
            links: Links::new(home.rank, transport),
            flows: FxHashMap::default(),
            requests: Slab::new(),
            credits: Credits::new(credits::POOL),
            inboxes: FxHashMap::default(),
            yielded: Vec::new(),
            published: 0,
            names: Names::default(),
            mail: Mail::default(),
            channels: Channels::default(),
            counts: Counts::default(),
            waves: Waves::new(home.rank, home.size),
            awaiting_quiet: VecDeque::new(),
            sleeper: None,
            roused: false,
            streaming: false,
            arrival: Arrival::default(),
            home,
        }
    }

    /// Moves what can be moved. True if anything has happened since the last turn.
    pub fn turn(&mut self) -> bool {
        for errand in self.home.take_errands() {
            errand(self);
        }
        while let Some(inbox) = self.yielded.pop() {
            inbox.wake();
        }
        self.links.flush();
        let mut news = self.finish_transfers();
        while let Some(mut arrival) = self.links.receive_own() {
            self.receive(self.home.rank, &mut arrival);
            news = true;
        }
        // A frame out of the blue is probably alone, and looking for a second would delay its handler.
        let limit = if std::mem::take(&mut self.streaming) { FRAMES_A_TURN } else { 1 };
        let mut arrival = std::mem::take(&mut self.arrival);
        for _ in 0..limit {
            let Some(from) = self.links.receive(&mut arrival) else { break };
            self.receive(from, &mut arrival);
            self.streaming = true;
        }
        self.arrival = arrival;
        news | self.streaming | std::mem::take(&mut self.roused)
    }

    /// Has the progress loop take another turn soon.
    #[inline]
    pub fn rouse(&mut self) {
        self.roused = true;
        if let Some(sleeper) = self.sleeper.take() {
            sleeper.wake();
        }
    }

    #[inline]
    pub(super) fn send_piece(&mut self, to: Rank, head: Head, parcel: &mut Parcel) {
        if head.kind() != Kind::Wave {
            self.counts.sent += parcel.record.len() as u64;
        }
        self.links.send(to, head, &parcel.record, &mut parcel.attachments);
        self.rouse();
    }

    /// Sends a piece of the bridge's own.
    pub(super) fn send_word(&mut self, to: Rank, kind: Kind, subject: u64, word: &impl Serialize) {
        self.send_piece(to, Head::new(kind, subject), &mut Parcel::of_own(word));
    }

    /// Takes a name on this rank. If another rank gives it other traits, the job fails.
    pub fn claim(&mut self, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        let (claim, description) = self.names.claim(name, traits, self.home.rank)?;
        self.learn(&description);
        Ok(claim)
    }

    pub(super) fn learn(&mut self, description: &Description) {
        match (self.names.learn(description), self.home.rank.parent()) {
            (Ok(true), Some(parent)) => self.send_word(parent, Kind::Description, 0, description),
            (Ok(_), _) => {}
            (Err(mismatch), _) => self.home.fail(mismatch),
        }
    }

    /// Joins the next round of waves. All ranks do so equally often.
    pub fn when_quiet(&mut self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.awaiting_quiet.push_back(sender);
        self.waves.ask();
        self.rouse();
        receiver
    }

    pub(super) fn drive_waves(&mut self, step: impl FnOnce(&mut Waves, &mut Vec<(Rank, Wave)>) -> bool) {
        let mut out = Vec::new();
        let quiet = step(&mut self.waves, &mut out);
        out.into_iter().for_each(|(to, wave)| self.send_word(to, Kind::Wave, 0, &wave));
        if let Some(waiter) = self.awaiting_quiet.pop_front_if(|_| quiet) {
            let _may_have_left = waiter.send(());
        }
        self.rouse();
    }

    /// After the last quiet: sends what is left, which the ranks below still wait for, and closes the transport.
    pub fn close(&mut self) {
        while !self.links.is_flushed() {
            self.finish_transfers();
            self.links.flush();
        }
        self.links.transport().close();
    }
}
