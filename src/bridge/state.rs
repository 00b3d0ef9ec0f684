//! The bridge: its parts, and the dispatch of incoming frames to them.

use std::rc::Rc;
use std::sync::Arc;

use super::address::{ActorId, Address, CommunicatorId, FlowId, RequestId};
use super::codec::Parcel;
use super::collectives::CollectiveMessages;
use super::commands::CommandQueue;
use super::drain::Drain;
use super::inbound::Inbound;
use super::names::Claim;
use super::outbound::{Backpressure, Gate, OrderedQueue, Outbound, SenderKind};
use super::quiescence::Quiescence;
use super::waves::Waves;
use super::wire::{Channels, Head, PieceKind, Port, ReceivedFrame, pieces};
use crate::base::{Rank, Result, SeededRng};
use crate::observe::{Relevance, Wait};

/// One iteration of the progress loop receives at most this many frames, so that a flood cannot starve the actors.
const FRAMES_AN_ITERATION: usize = 32;
/// An iteration receives no further frame once it has this many bytes. An inbox whose actor keeps up then stays in the
/// cache, and within the capacity that it keeps while it is idle.
const BYTES_AN_ITERATION: usize = 32 << 10;

/// Each part owns its state, and is given the other parts that a call needs.
pub(crate) struct Bridge {
    pub outbound: Outbound,
    pub inbound: Inbound,
    pub channels: Channels,
    pub collectives: CollectiveMessages,
    pub quiescence: Quiescence,
    pub drain: Drain,
    pub(super) commands: Arc<CommandQueue<Self>>,
    start_built_in: fn(ActorId),
    /// Whether the last poll found a frame.
    is_streaming: bool,
    frame: ReceivedFrame,
}

impl Bridge {
    /// With `rng`, the bridge holds back messages now and then, so that others overtake them.
    pub fn new(
        port: Port,
        commands: Arc<CommandQueue<Self>>,
        rng: Option<SeededRng>,
        start_built_in: fn(ActorId),
    ) -> Self {
        let waves = || Waves::new(port.status.rank, &port.status.topology);
        Self {
            inbound: Inbound::new(port.status.clone()),
            channels: Channels::default(),
            collectives: CollectiveMessages::default(),
            quiescence: Quiescence::new(waves()),
            drain: Drain::new(waves(), Gate::new(rng)),
            outbound: Outbound::new(port),
            commands,
            start_built_in,
            is_streaming: false,
            frame: ReceivedFrame::default(),
        }
    }

    #[inline]
    pub fn port(&mut self) -> &mut Port {
        &mut self.outbound.port
    }

    /// Sends and receives all that is ready. Returns true if anything has happened since the last call.
    pub fn poll(&mut self) -> bool {
        self.poll_local() | self.poll_transport(false)
    }

    /// Does the work that originates on this rank: runs commands, sends batched frames, wakes the actors that yielded,
    /// and delivers the rank's messages to itself. Returns true if there was any such work.
    pub fn poll_local(&mut self) -> bool {
        self.run_commands();
        self.outbound.report_unsent();
        self.port().links.flush();
        if !self.port().take_wake() && !self.port().links.has_own() {
            return false;
        }
        self.inbound.wake_yielded();
        while let Some(mut frame) = self.port().links.receive_own() {
            self.receive(self.outbound.port.status.rank, &mut frame);
        }
        true
    }

    /// Runs the commands that other threads and destructors have queued. A command must not call this.
    #[inline(always)]
    pub fn run_commands(&mut self) {
        if self.commands.has_any() {
            self.commands.take().into_iter().for_each(|command| command(self));
            self.port().wake();
        }
    }

    /// Whether a hold or a queued command keeps the rank from being idle. A thread queues its commands before it
    /// releases its hold, so the holds must be read first.
    pub fn is_held(&self) -> bool {
        self.outbound.port.status.is_held() || self.commands.has_any()
    }

    /// Polls the transport up to this many times, and returns true as soon as anything has happened. A rank that
    /// `expects_frame` and has no transfer in flight looks only for frames, and so sees one sooner.
    #[inline(always)]
    pub fn spin(&mut self, polls: u32, expects_frame: bool) -> bool {
        let is_for_frames = expects_frame && self.port().links.transport().transferring().is_none();
        (0..polls).any(|_| self.poll_transport(is_for_frames && !self.outbound.port.links.awaits_attachments()))
    }

    /// Returns true if a transfer has ended or a frame has arrived.
    #[inline(always)]
    fn poll_transport(&mut self, only_frames: bool) -> bool {
        let has_finished = !only_frames && self.channels.poll(&mut self.outbound.port);
        let was_streaming = std::mem::take(&mut self.is_streaming);
        if let Some(from) = self.outbound.port.links.receive(&mut self.frame) {
            // A frame after a pause is probably alone, and looking for a second would delay its handler.
            self.receive_frames(from, if was_streaming { FRAMES_AN_ITERATION } else { 1 });
        }
        has_finished || self.is_streaming
    }

    fn receive_frames(&mut self, first: Rank, limit: usize) {
        let mut frame = std::mem::take(&mut self.frame);
        self.receive(first, &mut frame);
        let mut bytes = 0;
        for _ in 1..limit {
            bytes += frame.bytes.len();
            if bytes >= BYTES_AN_ITERATION {
                break;
            }
            let Some(from) = self.port().links.receive(&mut frame) else { break };
            self.receive(from, &mut frame);
        }
        self.frame = frame;
        self.is_streaming = true;
    }

    fn receive(&mut self, from: Rank, frame: &mut ReceivedFrame) {
        for (head, records) in pieces(&frame.bytes) {
            let attachments = frame.attachments.take_first(head.attachments as usize);
            if head.kind().is_counted() {
                self.port().counts.received += records.len() as u64;
            }
            if self.drain.is_active()
                && matches!(head.kind(), PieceKind::Messages | PieceKind::Reply | PieceKind::Refusal)
            {
                self.drain.thaw();
            }
            let flow = FlowId { sender: from, actor: ActorId(head.subject) };
            if head.kind() != PieceKind::Messages {
                self.receive_control(flow, head, Parcel { record: records.to_vec(), attachments });
            } else if self.inbound.receive(&mut self.outbound, flow, records, attachments) {
                let start = self.start_built_in;
                match flow.actor.is_named() {
                    true => self.fail_if_held_for_good(),
                    false => self.port().callbacks.push(Box::new(move || start(flow.actor))),
                }
            }
        }
    }

    fn receive_control(&mut self, flow: FlowId, head: Head, body: Parcel) {
        let Self { outbound, inbound, channels, collectives, quiescence, drain, .. } = self;
        let FlowId { sender, actor } = flow;
        let port = &mut outbound.port;
        match head.kind() {
            PieceKind::Messages => unreachable!("messages go to inboxes"),
            PieceKind::Reply => outbound.answer(RequestId(head.subject as u32), Ok(body)),
            PieceKind::Refusal => outbound.answer(RequestId(head.subject as u32), Err(body.decode_own())),
            PieceKind::Grant => outbound.receive_grant(Address::new(sender, actor), body.decode_own()),
            PieceKind::Recall => outbound.receive_recall(Address::new(sender, actor)),
            PieceKind::Gone => outbound.receive_gone(body.decode_own()),
            PieceKind::Pause => outbound.receive_pause(body.decode_own()),
            PieceKind::Release => inbound.receive_release(outbound, flow, body.decode_own()),
            PieceKind::Watch => inbound.handled(outbound, flow, 0),
            PieceKind::Lost => {
                let (method, count) = body.decode_own();
                inbound.count_lost(actor, method, count);
            }
            PieceKind::Channel => channels.receive_tag(port, sender, head.subject, body.decode_own()),
            PieceKind::Collective => collectives.receive_parcel(port, sender, head, body),
            PieceKind::Left => collectives.receive_leaving(sender, CommunicatorId(head.subject)),
            PieceKind::NameDeclaration => outbound.names.receive(port, &body.decode_own()),
            PieceKind::Wave => quiescence.receive(port, body.decode_own()),
            PieceKind::DrainWave => drain.receive(port, body.decode_own()),
            PieceKind::Gates => drain.set_gates(outbound, body.decode_own()),
            PieceKind::Stop => self.stop(Some(sender)),
        }
    }

    /// See [`Drain::must_hold`].
    #[inline(always)]
    pub fn must_hold(
        &mut self,
        queue: OrderedQueue,
        sender: impl FnOnce() -> SenderKind,
        backpressure: Backpressure,
    ) -> bool {
        self.drain.is_gated && self.drain.must_hold(&mut self.outbound, queue, sender(), backpressure)
    }

    /// Whether the flow has credit and its queue at the gate is not full. Fails if the rank does not exist, or the
    /// actor is known to have stopped.
    pub fn has_room(&mut self, to: Address) -> Result<bool> {
        Ok(self.outbound.has_room(to)? && !self.drain.gate.is_full(to))
    }

    /// Claims a name on this rank. If another rank of the communicator declares it with other traits, the job fails.
    pub fn claim(&mut self, communicator: CommunicatorId, name: String, traits: Vec<String>) -> Result<Rc<Claim>> {
        let Outbound { names, port, .. } = &mut self.outbound;
        let (claim, declaration) = names.claim(communicator, name, traits, port.status.rank)?;
        names.receive(port, &declaration);
        Ok(claim)
    }

    pub fn leave_communicator(&mut self, communicator: CommunicatorId, neighbours: Vec<Rank>) {
        // A closure that ends with an error drops its `World` first, and that error is the one to report.
        if !self.port().status.has_failed() {
            self.collectives.leave_communicator(&mut self.outbound.port, communicator, neighbours);
            self.commands.push(Box::new(|bridge| bridge.fail_if_held_for_good()));
        }
    }

    /// Fails the job if messages wait for a name that this rank can no longer create. Their senders may be waiting, and
    /// would keep the job from ever ending.
    fn fail_if_held_for_good(&self) {
        if self.collectives.has_left_all_communicators()
            && let Err(error) = self.check_nothing_is_held()
        {
            self.outbound.port.status.fail(error);
        }
    }

    pub fn check_nothing_is_held(&self) -> Result<()> {
        self.inbound.check_nothing_is_held(&self.outbound.names)
    }

    /// Asks the job to stop. The request spreads along the tree, and crosses each of its links once or twice.
    pub fn stop(&mut self, from: Option<Rank>) {
        let port = self.port();
        if port.status.stop_request.set(()).is_ok() {
            let status = port.status.clone();
            let others = status.topology.neighbours(status.rank).filter(|&rank| Some(rank) != from);
            others.for_each(|rank| port.send_control(rank, PieceKind::Stop, 0, &()));
        }
    }

    /// Takes the work that is unfinished at the end of a job. Dropping some of it borrows the bridge, so the caller
    /// must release the bridge first.
    pub fn abandon(&mut self) -> impl Sized + use<> {
        let held = std::mem::replace(&mut self.drain.gate, Gate::new(None));
        let due = (std::mem::take(&mut self.inbound.due), std::mem::take(&mut self.port().callbacks));
        (self.channels.abandon(), due, self.outbound.abandon(), held)
    }

    /// Sends all batched frames. After quiescence the progress loop may not run again, while this rank's children in
    /// the tree still wait for those frames.
    pub fn flush(&mut self) {
        self.port().links.flush_all();
    }

    /// Flushes and closes the transport, after the job's final quiescence.
    pub fn close(&mut self) {
        self.flush();
        self.port().links.transport().close();
    }

    /// Returns the waits that began no later than `latest`, a time on the rank's `WaitClock`, for stall reports.
    pub fn waits(&self, latest: u64) -> Vec<Wait> {
        let mut waits: Vec<_> = self.collectives.waits(latest).chain(self.channels.waits(latest)).collect();
        waits.extend(self.outbound.waits(latest));
        waits.extend(self.quiescence.waiting());
        waits.extend(self.drain.waiting(&self.outbound));
        waits.extend(self.inbound.waits(self.quiescence.blocking().or(self.drain.blocking())));
        waits.retain(|wait| wait.since <= latest);
        waits
    }

    /// Returns the reasons why a drain has not ended on this rank. Each completes the sentence "rank 3 ...".
    pub fn drain_obstacles(&self) -> Vec<String> {
        let work = self.inbound.waits(Some(0)).into_iter().filter(|wait| wait.relevance == Relevance::Cause);
        let traffic = self.drain.last_sent(&self.outbound).map(|last| format!("has actors that go on sending{last}"));
        work.map(|wait| wait.text).chain(traffic).collect()
    }

    /// Returns every wait, however recent or expected, for a rank that is known to be stuck.
    pub fn all_waits(&self) -> Vec<Wait> {
        let mut waits = self.waits(u64::MAX);
        waits.extend(self.outbound.watching());
        if waits.is_empty() {
            let text = "waits for something that is not ranktor's, such as a channel or a timer".into();
            waits.push(Wait { text, since: 0, relevance: Relevance::Cause });
        }
        waits
    }
}
