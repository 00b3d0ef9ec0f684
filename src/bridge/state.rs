//! The bridge's state, and one turn of its work.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use serde::Serialize;
use slab::Slab;
use tokio::sync::oneshot;

use super::channel::{Channels, Completion};
use super::codec::Parcel;
use super::credits::{self, Credits};
use super::dead_letters::DeadLetters;
use super::directory::Directory;
use super::drain::Drain;
use super::flow::Flow;
use super::frame::{ActorId, Address, Head, Kind, TeamId};
use super::gate::Gate;
use super::links::{Arrival, Links};
use super::mail::{Caller, Mail};
use super::names::{Claim, Description, Names};
use super::progress::Due;
use super::quiescence::{Counts, Wave, Waves};
use super::recent::RecentMap;
use super::sending::Request;
use super::waits::Reporter;
use crate::error::{Error, Result};
use crate::observe::Traffic;
use crate::rank::Rank;
use crate::remote::Lodging;
use crate::runtime::Home;
use crate::transport::Transport;

/// Frames taken in one turn, so that a flood cannot keep the actors from running.
const FRAMES_A_TURN: usize = 32;

pub(crate) struct Bridge {
    pub(super) home: Arc<Home>,
    pub(super) links: Links,
    pub(super) flows: RecentMap<Address, Flow>,
    pub(super) requests: Slab<Request>,
    pub(super) credits: Credits,
    pub(super) directories: FxHashMap<ActorId, Directory>,
    pub(super) lodgings: FxHashMap<ActorId, Lodging>,
    pub(super) has_released_actors: bool,
    /// Actors that have had their share, and go on in the next turn.
    pub(super) yielded: Vec<ActorId>,
    pub(super) due: Due,
    pub(super) published: u64,
    pub(super) names: Names,
    pub(super) mail: Mail,
    pub(super) channels: Channels,
    pub(super) counts: Counts,
    pub(super) waves: Waves,
    pub(super) awaiting_quiet: VecDeque<(Rc<Caller>, oneshot::Sender<()>)>,
    /// When the waves last moved here, on the clock of waits.
    pub(super) wave_moved: u64,
    pub(super) is_recorded: bool,
    pub(super) gate: Gate,
    /// Whether the gate may hold anything back.
    pub(super) is_gated: bool,
    pub(super) drain: Drain,
    pub(super) dead_letters: DeadLetters,
    pub(super) reporters: BTreeMap<ActorId, Reporter>,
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
        let gate = Gate::new(home.dice("messages"));
        Self {
            is_gated: gate.reorders(),
            gate,
            drain: Drain::new(home.rank, home.size),
            dead_letters: DeadLetters::default(),
            reporters: BTreeMap::new(),
            links: Links::new(home.rank, transport),
            flows: RecentMap::default(),
            requests: Slab::new(),
            credits: Credits::new(credits::POOL),
            directories: FxHashMap::default(),
            lodgings: FxHashMap::default(),
            has_released_actors: false,
            yielded: Vec::new(),
            due: Due::default(),
            published: 0,
            names: Names::default(),
            mail: Mail::default(),
            channels: Channels::default(),
            counts: Counts::default(),
            waves: Waves::new(home.rank, home.size),
            awaiting_quiet: VecDeque::new(),
            wave_moved: 0,
            is_recorded: home.recorder().is_some(),
            sleeper: None,
            roused: false,
            streaming: false,
            arrival: Arrival::default(),
            home,
        }
    }

    /// Moves what can be moved. True if anything has happened since the last turn.
    pub fn turn(&mut self) -> bool {
        self.catch_up() | self.listen()
    }

    /// The part of a turn that does what the rank has asked for. True if it had asked for anything.
    pub(super) fn catch_up(&mut self) -> bool {
        self.run_errands();
        self.report_unsent();
        self.links.flush();
        if !std::mem::take(&mut self.roused) && !self.links.has_own() {
            return false;
        }
        while let Some(actor) = self.yielded.pop() {
            self.lodgings.get(&actor).into_iter().for_each(|lodging| lodging.wake(&mut self.due.residents));
        }
        while let Some(mut arrival) = self.links.receive_own() {
            self.receive(self.home.rank, &mut arrival);
        }
        true
    }

    /// Does what the rank's other threads have asked for. An errand must not call this.
    #[inline(always)]
    pub fn run_errands(&mut self) {
        if self.home.has_errands() {
            self.home.take_errands().into_iter().for_each(|errand| errand(self));
            self.rouse();
        }
    }

    /// The part of a turn that looks at the transport. True if it had news.
    #[inline(always)]
    pub(super) fn listen(&mut self) -> bool {
        let finished = self.finish_transfers();
        let was_streaming = std::mem::take(&mut self.streaming);
        if let Some(from) = self.links.receive(&mut self.arrival) {
            // A frame out of the blue is probably alone, and looking for a second would delay its handler.
            self.receive_frames(from, if was_streaming { FRAMES_A_TURN } else { 1 });
        }
        finished || self.streaming
    }

    fn receive_frames(&mut self, first: Rank, most: usize) {
        let mut arrival = std::mem::take(&mut self.arrival);
        self.receive(first, &mut arrival);
        for _ in 1..most {
            let Some(from) = self.links.receive(&mut arrival) else { break };
            self.receive(from, &mut arrival);
        }
        (self.arrival, self.streaming) = (arrival, true);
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
        if head.kind().is_counted() {
            self.counts.sent += parcel.record.len() as u64;
        }
        self.links.send(to, head, &parcel.record, parcel.attachments.take());
        self.rouse();
    }

    /// Sends a piece of the bridge's own.
    pub(super) fn send_word(&mut self, to: Rank, kind: Kind, subject: u64, word: &impl Serialize) {
        self.send_piece(to, Head::new(kind, subject), &mut Parcel::of_own(word));
    }

    pub fn claim(&mut self, team: TeamId, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        let (claim, description) = self.names.claim(team, name, traits, self.home.rank)?;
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

    /// Asks the job to stop. The word spreads along the tree, and crosses each of its links once or twice.
    pub fn stop(&mut self, from: Option<Rank>) {
        if self.home.stop.raise() {
            let others = self.home.rank.neighbours(self.home.size).filter(|&rank| Some(rank) != from);
            others.for_each(|rank| self.send_word(rank, Kind::Stop, 0, &()));
        }
    }

    /// Has the progress loop do this once the bridge is no longer in use.
    pub fn when_free(&mut self, work: Completion) {
        self.due.completions.push(work);
        self.rouse();
    }

    /// Ends the job.
    pub fn fail(&self, error: Error) {
        self.home.fail(error);
    }

    /// See `Transport::takes_gpu_memory`.
    pub fn takes_gpu_memory(&mut self, is_asked_for: bool) -> bool {
        self.links.transport().takes_gpu_memory(is_asked_for)
    }

    pub fn traffic(&self) -> Traffic {
        self.links.traffic()
    }

    /// Joins the next round of waves. All ranks do so equally often.
    pub fn when_quiet(&mut self, caller: Rc<Caller>) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.awaiting_quiet.push_back((caller, sender));
        self.wave_moved = self.home.clock.now();
        self.waves.ask();
        self.rouse();
        receiver
    }

    pub(super) fn drive_waves(&mut self, step: impl FnOnce(&mut Waves, &mut Vec<(Rank, Wave)>) -> bool) {
        let mut out = Vec::new();
        let quiet = step(&mut self.waves, &mut out);
        out.into_iter().for_each(|(to, wave)| self.send_word(to, Kind::Wave, 0, &wave));
        // A borrowed thread goes back to its program now, and the ranks below poll until they have the verdict.
        if quiet && self.home.job.borrowed_thread.is_some() {
            self.links.flush_all();
            self.home.rank.children(self.home.size).for_each(|child| self.links.transport().push_through(child));
        }
        self.wave_moved = self.home.clock.now();
        if let Some((_, waiter)) = self.awaiting_quiet.pop_front_if(|_| quiet) {
            let _may_have_left = waiter.send(());
        }
        self.rouse();
    }

    /// What a job leaves under way. Some of it refers to the rank, and dropping it uses the bridge. Dropping the rest
    /// tells other threads that their waits are in vain.
    pub fn abandon(&mut self) -> impl Sized + use<> {
        use std::mem::take;
        let held = std::mem::replace(&mut self.gate, Gate::new(None));
        (self.channels.abandon(), take(&mut self.due), take(&mut self.requests), take(&mut self.flows), held)
    }

    /// After a quiet, if the loop may not turn again: sends what is left, which the ranks below still wait for.
    pub fn flush(&mut self) {
        self.links.flush_all();
    }

    /// After the last quiet.
    pub fn close(&mut self) {
        self.flush();
        self.links.transport().close();
    }
}
