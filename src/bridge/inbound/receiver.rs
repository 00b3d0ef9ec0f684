//! Frames on their way in: sorting the pieces, the inboxes, and what goes back to senders.

use std::rc::Rc;
use std::sync::Arc;

use super::credits::CreditMessage;
use crate::base::{Error, Rank, Result, error, lock};
use crate::bridge::codec::{Attachments, Parcel, records};
use crate::bridge::state::Bridge;
use crate::bridge::wire::{ActorId, Address, CommunicatorId, Head, PieceKind, ReceivedFrame, RequestId, pieces};
use crate::remote::{ActorTask, ActorType, BuiltIn, Inbox, Lodging, Tenant};

impl Bridge {
    pub(crate) fn receive(&mut self, from: Rank, arrival: &mut ReceivedFrame) {
        for (head, records) in pieces(&arrival.bytes) {
            let attachments = arrival.attachments.take_first(head.attachments as usize);
            if head.kind().is_counted() {
                self.counts.received += records.len() as u64;
            }
            if self.drain.is_active()
                && matches!(head.kind(), PieceKind::Messages | PieceKind::Reply | PieceKind::Refusal)
            {
                self.thaw();
            }
            if head.kind() != PieceKind::Messages {
                self.receive_control(from, head, Parcel { record: records.to_vec(), attachments });
                continue;
            }
            let actor = ActorId(head.subject);
            match self.lodgings.get(&actor) {
                None if self.has_released_actors => {}
                None if actor.is_named() => {
                    self.inbox(actor).push(from, records, attachments);
                    self.fail_if_held_for_good();
                }
                None if actor.may_come_late() => {
                    self.inbox(actor).push(from, records, attachments);
                    self.due.completions.push(Box::new(move || BuiltIn::start(actor)));
                }
                None | Some(Lodging { tenant: Tenant::Gone, .. }) => {
                    self.turn_away(Address { rank: from, actor }, records, &attachments);
                }
                Some(lodging) => {
                    if lodging.inbox.push(from, records, attachments) {
                        lodging.wake(&mut self.due.residents);
                    }
                }
            }
        }
    }

    fn receive_control(&mut self, from: Rank, head: Head, control: Parcel) {
        let flow = Address { rank: from, actor: ActorId(head.subject) };
        match head.kind() {
            PieceKind::Messages => unreachable!("messages go to inboxes"),
            PieceKind::Reply => self.answer(RequestId(head.subject as u32), Ok(control)),
            PieceKind::Refusal => self.answer(RequestId(head.subject as u32), Err(control.decode_own())),
            PieceKind::Grant => self.receive_grant(flow, control.decode_own()),
            PieceKind::Recall => self.receive_recall(flow),
            PieceKind::Release => {
                let mut controls = Vec::new();
                self.credits.released(flow, control.decode_own(), &mut controls);
                self.send_credit_messages(controls);
            }
            PieceKind::Channel => self.receive_tag(from, head.subject, control.decode_own()),
            PieceKind::Collective => self.receive_parcel(from, head, control),
            PieceKind::NameDeclaration => self.learn(&control.decode_own()),
            PieceKind::Wave => self.drive_waves(|waves, out| waves.receive(control.decode_own(), out)),
            PieceKind::Watch => self.handled(flow, 0),
            PieceKind::Gone => self.receive_gone(control.decode_own()),
            PieceKind::Lost => {
                let (method, count) = control.decode_own();
                self.count_lost(flow.actor, method, count);
            }
            PieceKind::DrainWave => self.drive_drain(|waves, out| waves.receive(control.decode_own(), out)),
            PieceKind::Gates => self.set_gates(control.decode_own()),
            PieceKind::Left => self.receive_leaving(from, CommunicatorId(head.subject)),
            PieceKind::Pause => self.receive_pause(control.decode_own()),
            PieceKind::Stop => self.stop(Some(from)),
        }
    }

    /// A named actor finds there what has come early.
    pub fn inbox(&mut self, actor: ActorId) -> &Arc<Inbox> {
        let vacant = || Lodging { inbox: Inbox::new(self.handle.clone(), actor), tenant: Tenant::Expected };
        &self.lodgings.entry(actor).or_insert_with(vacant).inbox
    }

    /// An address that no actor has had.
    pub fn new_address(&mut self, of: ActorType) -> Address {
        self.published += 1;
        let place = lock(&self.handle.actor_types).place_of(of);
        Address { rank: self.handle.rank, actor: ActorId::published(self.published, place) }
    }

    /// `None` if it has stopped, or is not one that ranktor hosts.
    pub fn resident(&self, actor: ActorId) -> Option<Rc<ActorTask>> {
        let Tenant::ActorTask(resident) = &self.lodgings.get(&actor)?.tenant else { return None };
        Some(resident.clone())
    }

    /// Drops all that is kept for an array that has been closed.
    pub fn forget(&mut self, array: ActorId) {
        self.evict(array);
        self.lodgings.remove(&array);
        self.reporters.remove(&array);
        self.forget_directory(array);
        lock(&self.handle.actor_types).forget(array);
    }

    pub fn lodge(&mut self, actor: ActorId, tenant: Tenant) {
        let inbox = self.inbox(actor).clone();
        if inbox.open() {
            self.resume_later(actor);
        }
        self.lodgings.insert(actor, Lodging { inbox, tenant });
        self.watch_tenant(actor);
    }

    /// Has a published actor tell when it stops.
    pub fn watch_tenant(&mut self, actor: ActorId) {
        self.lodgings.get_mut(&actor).into_iter().for_each(Lodging::watch);
    }

    /// The inbox has messages left, and its actor is to go on after the others have had their turn.
    pub fn resume_later(&mut self, actor: ActorId) {
        self.yielded.push(actor);
        self.wake();
    }

    /// The actor has stopped, or is unpublished.
    pub fn evict(&mut self, actor: ActorId) {
        let Some(Lodging { inbox, .. }) = self.lodgings.remove(&actor) else { return };
        inbox.shut(|rank, records, attachments| self.turn_away(Address { rank, actor }, records, &attachments));
        if actor.is_named() {
            self.lodgings.insert(actor, Lodging { inbox, tenant: Tenant::Gone });
        }
        self.close_flows(actor);
    }

    fn close_flows(&mut self, actor: ActorId) {
        let address = Address { rank: self.handle.rank, actor };
        self.credits.close(actor).into_iter().for_each(|sender| self.send_gone(sender, address));
    }

    fn is_gone(&self, actor: ActorId) -> bool {
        self.lodgings.get(&actor).map_or(!actor.may_come_late(), |lodging| matches!(lodging.tenant, Tenant::Gone))
    }

    /// Refuses the requests among these records, counts the others as lost, and returns their credit.
    fn turn_away(&mut self, flow: Address, bytes: &[u8], attachments: &Attachments) {
        let (address, mut cost) = (Address { rank: self.handle.rank, ..flow }, attachments.size());
        // A sender that has had a refusal knows that the actor has stopped.
        if records(bytes).any(|header| header.request().is_some()) {
            self.send_gone(flow.rank, address);
        }
        for header in records(bytes) {
            cost += header.cost();
            match header.request() {
                Some(request) => self.reply(flow.rank, request, Err(self.undelivered(address))),
                None => self.count_lost(flow.actor, header.method, 1),
            }
        }
        self.handled(flow, cost);
    }

    /// Why an actor of this rank has not answered.
    pub fn unanswered(&self, actor: ActorId) -> Error {
        let panic = self.lodgings.get(&actor).and_then(Lodging::last_panic);
        panic.unwrap_or_else(|| self.stopped(Address { rank: self.handle.rank, actor }))
    }

    pub fn reply(&mut self, to: Rank, request: RequestId, reply: Result<Parcel>) {
        match reply {
            _ if to == self.handle.rank => self.answer(request, reply),
            Ok(mut parcel) => self.send_piece(to, Head::new(PieceKind::Reply, request.0.into()), &mut parcel),
            Err(error) => self.send_control(to, PieceKind::Refusal, request.0.into(), &error),
        }
    }

    /// Messages of this flow have begun to be handled.
    #[inline]
    pub fn handled(&mut self, flow: Address, cost: u64) {
        let mut controls = Vec::new();
        self.credits.handled(flow, cost, &mut controls);
        if !controls.is_empty() {
            self.send_credit_messages(controls);
        }
    }

    fn send_credit_messages(&mut self, controls: Vec<(Address, CreditMessage)>) {
        for (flow, control) in controls {
            match control {
                CreditMessage::Grant(amount) => self.send_control(flow.rank, PieceKind::Grant, flow.actor.0, &amount),
                CreditMessage::Recall => self.send_control(flow.rank, PieceKind::Recall, flow.actor.0, &()),
                CreditMessage::Opened if self.is_gone(flow.actor) => self.close_flows(flow.actor),
                CreditMessage::Opened => {}
            }
        }
    }

    /// Their senders may be waiting, and would keep the job from ever ending.
    pub(crate) fn fail_if_held_for_good(&self) {
        if self.mail.has_left_all_communicators()
            && let Err(error) = self.check_nothing_is_held()
        {
            self.handle.fail(error);
        }
    }

    /// At the end of the job: fails if messages still wait for a name.
    pub fn check_nothing_is_held(&self) -> Result<()> {
        let held =
            self.lodgings.iter().filter_map(|(&actor, lodging)| Some((actor, lodging.inbox.first_held()?))).min();
        let Some((actor, sender)) = held else { return Ok(()) };
        let name = self.names.of_actor(actor).map_or("a group".into(), |description| description.name.clone());
        Err(error!(Mismatch, "rank {sender} sent messages to {name}, which this rank never created"))
    }

    /// Lets go of every actor, so that those which nobody else holds stop. They and timers may still send, and such a
    /// message is dropped: its name is not one still to come, and a refusal could fail a job that has succeeded.
    pub fn release_actors(&mut self) {
        self.has_released_actors = true;
        self.lodgings.clear();
        self.reporters.clear();
    }
}
