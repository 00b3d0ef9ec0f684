//! The bridge's state, and one turn of its work.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use serde::Serialize;
use slab::Slab;
use tokio::sync::oneshot;

use super::codec::Parcel;
use super::collectives::{Caller, CollectiveMessages};
use super::dead_letters::DeadLetters;
use super::drain::Drain;
use super::inbound::{Credits, POOL};
use super::names::{Claim, NameDeclaration, NameRegistry};
use super::outbound::{Directory, Flow, Gate, Request};
use super::progress::Due;
use super::quiescence::{Counts, Wave, Waves};
use super::waits::Reporter;
use super::wire::{
    ActorId, Address, Channels, CommunicatorId, Completion, Head, Links, PieceKind, ReceivedFrame, RecentMap,
};
use crate::base::{Error, Rank, Result};
use crate::observe::Traffic;
use crate::rank::RankHandle;
use crate::remote::Lodging;
use crate::transport::Transport;

/// Frames taken in one turn, so that a flood cannot keep the actors from running.
const FRAMES_A_TURN: usize = 32;

pub(crate) struct Bridge {
    pub(crate) handle: Arc<RankHandle>,
    pub(crate) links: Links,
    pub(crate) flows: RecentMap<Address, Flow>,
    pub(crate) requests: Slab<Request>,
    pub(crate) credits: Credits,
    pub(crate) directories: FxHashMap<ActorId, Directory>,
    pub(crate) lodgings: FxHashMap<ActorId, Lodging>,
    pub(crate) has_released_actors: bool,
    /// Actors that have had their share, and go on in the next turn.
    pub(crate) yielded: Vec<ActorId>,
    pub(crate) due: Due,
    pub(crate) published: u64,
    pub(crate) names: NameRegistry,
    pub(crate) mail: CollectiveMessages,
    pub(crate) channels: Channels,
    pub(crate) counts: Counts,
    pub(crate) waves: Waves,
    pub(crate) awaiting_quiet: VecDeque<(Rc<Caller>, oneshot::Sender<()>)>,
    /// When the waves last moved here, on the clock of waits.
    pub(crate) wave_moved: u64,
    pub(crate) is_recorded: bool,
    pub(crate) gate: Gate,
    /// Whether the gate may hold anything back.
    pub(crate) is_gated: bool,
    pub(crate) drain: Drain,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) reporters: BTreeMap<ActorId, Reporter>,
    /// The progress loop, while it rests.
    pub(crate) sleeper: Option<Waker>,
    /// Whether the rank has asked for anything since the last turn.
    is_woken: bool,
    /// Whether the last turn found a frame.
    streaming: bool,
    arrival: ReceivedFrame,
}

impl Bridge {
    pub fn new(handle: Arc<RankHandle>, transport: Box<dyn Transport>) -> Self {
        let gate = Gate::new(handle.rng("messages"));
        Self {
            is_gated: gate.reorders(),
            gate,
            drain: Drain::new(handle.rank, handle.size),
            dead_letters: DeadLetters::default(),
            reporters: BTreeMap::new(),
            links: Links::new(handle.rank, transport),
            flows: RecentMap::default(),
            requests: Slab::new(),
            credits: Credits::new(POOL),
            directories: FxHashMap::default(),
            lodgings: FxHashMap::default(),
            has_released_actors: false,
            yielded: Vec::new(),
            due: Due::default(),
            published: 0,
            names: NameRegistry::default(),
            mail: CollectiveMessages::default(),
            channels: Channels::default(),
            counts: Counts::default(),
            waves: Waves::new(handle.rank, handle.size),
            awaiting_quiet: VecDeque::new(),
            wave_moved: 0,
            is_recorded: handle.recorder().is_some(),
            sleeper: None,
            is_woken: false,
            streaming: false,
            arrival: ReceivedFrame::default(),
            handle,
        }
    }

    /// Moves what can be moved. True if anything has happened since the last turn.
    pub fn turn(&mut self) -> bool {
        self.catch_up() | self.listen()
    }

    /// The part of a turn that does what the rank has asked for. True if it had asked for anything.
    pub(crate) fn catch_up(&mut self) -> bool {
        self.run_commands();
        self.report_unsent();
        self.links.flush();
        if !std::mem::take(&mut self.is_woken) && !self.links.has_own() {
            return false;
        }
        while let Some(actor) = self.yielded.pop() {
            self.lodgings.get(&actor).into_iter().for_each(|lodging| lodging.wake(&mut self.due.residents));
        }
        while let Some(mut arrival) = self.links.receive_own() {
            self.receive(self.handle.rank, &mut arrival);
        }
        true
    }

    /// Does what the rank's other threads have asked for. An errand must not call this.
    #[inline(always)]
    pub fn run_commands(&mut self) {
        if self.handle.has_commands() {
            self.handle.take_commands().into_iter().for_each(|command| command(self));
            self.wake();
        }
    }

    /// The part of a turn that looks at the transport. True if it had news.
    #[inline(always)]
    pub(crate) fn listen(&mut self) -> bool {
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
    pub fn wake(&mut self) {
        self.is_woken = true;
        if let Some(sleeper) = self.sleeper.take() {
            sleeper.wake();
        }
    }

    #[inline]
    pub(crate) fn send_piece(&mut self, to: Rank, head: Head, parcel: &mut Parcel) {
        if head.kind().is_counted() {
            self.counts.sent += parcel.record.len() as u64;
        }
        self.links.send(to, head, &parcel.record, parcel.attachments.take());
        self.wake();
    }

    /// Sends a piece of the bridge's own.
    pub(crate) fn send_control(&mut self, to: Rank, kind: PieceKind, subject: u64, control: &impl Serialize) {
        self.send_piece(to, Head::new(kind, subject), &mut Parcel::of_own(control));
    }

    pub fn claim(&mut self, communicator: CommunicatorId, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        let (claim, description) = self.names.claim(communicator, name, traits, self.handle.rank)?;
        self.learn(&description);
        Ok(claim)
    }

    pub(crate) fn learn(&mut self, description: &NameDeclaration) {
        match (self.names.learn(description), self.handle.rank.parent()) {
            (Ok(true), Some(parent)) => self.send_control(parent, PieceKind::NameDeclaration, 0, description),
            (Ok(_), _) => {}
            (Err(mismatch), _) => self.handle.fail(mismatch),
        }
    }

    /// Asks the job to stop. The word spreads along the tree, and crosses each of its links once or twice.
    pub fn stop(&mut self, from: Option<Rank>) {
        if self.handle.stop.raise() {
            let others = self.handle.rank.neighbours(self.handle.size).filter(|&rank| Some(rank) != from);
            others.for_each(|rank| self.send_control(rank, PieceKind::Stop, 0, &()));
        }
    }

    /// Has the progress loop do this once the bridge is no longer in use.
    pub fn when_free(&mut self, work: Completion) {
        self.due.completions.push(work);
        self.wake();
    }

    /// Ends the job.
    pub fn fail(&self, error: Error) {
        self.handle.fail(error);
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
        self.wave_moved = self.handle.clock.now();
        self.waves.ask();
        self.wake();
        receiver
    }

    pub(crate) fn drive_waves(&mut self, step: impl FnOnce(&mut Waves, &mut Vec<(Rank, Wave)>) -> bool) {
        let mut out = Vec::new();
        let quiet = step(&mut self.waves, &mut out);
        out.into_iter().for_each(|(to, wave)| self.send_control(to, PieceKind::Wave, 0, &wave));
        // A borrowed thread goes back to its program now, and the ranks below poll until they have the verdict.
        if quiet && self.handle.job.borrowed_thread.is_some() {
            self.links.flush_all();
            self.handle.rank.children(self.handle.size).for_each(|child| self.links.transport().push_through(child));
        }
        self.wave_moved = self.handle.clock.now();
        if let Some((_, waiter)) = self.awaiting_quiet.pop_front_if(|_| quiet) {
            let _may_have_left = waiter.send(());
        }
        self.wake();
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
