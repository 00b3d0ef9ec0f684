//! The actor through which other ranks use this one's device.
//!
//! A client names its buffers and events itself, so it never waits for an answer. Its orders keep their order, as all
//! messages do, and the agent makes of each the call that the client made.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use actix::{Actor, Context, Handler, Message, MessageResult, ResponseFuture};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::action::BufferOperation;
use super::buffer::{BufferInfo, BufferState, RawBuffer, poison};
use super::device::Device;
use super::event::{Enqueued, Event};
use super::registry::EncodedKernel;
use crate::actors::device::local::{DeviceInfo, LocalDevice};
use crate::base::{Rank, Result, SourceLine, say};
use crate::bridge::{ActorId, Address};
use crate::rank::{RankHandle, RankState};
use crate::remote::{ActorTask, BuiltIn, Bulk, RemoteAddr};

/// A client's name for a buffer or an event.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RemoteId(Rank, u64);

impl RemoteId {
    pub fn new(rank_state: &RankState) -> Self {
        #[derive(Clone, Default)]
        struct Made(Rc<Cell<u64>>);

        let Made(made) = rank_state.service(Made::default);
        Self(rank_state.handle.rank, made.replace(made.get() + 1))
    }
}

/// The clients' buffers. They are not in the agent, since deserialising has to find them.
#[derive(Clone, Default)]
pub(crate) struct ClientBuffers(Rc<RefCell<FxHashMap<RemoteId, Rc<BufferState>>>>);

impl ClientBuffers {
    pub fn buffer(key: RemoteId) -> Option<Rc<BufferState>> {
        RankState::current()?.service(Self::default).0.borrow().get(&key).cloned()
    }
}

pub(crate) struct DeviceServer {
    device: Device,
    buffers: ClientBuffers,
    events: FxHashMap<RemoteId, Event>,
    gates: FxHashMap<RemoteId, Rc<Enqueued>>,
    warnings: FxHashSet<String>,
}

impl Actor for DeviceServer {
    type Context = Context<Self>;
}

inventory::submit! {
    BuiltIn {
        actor: ActorId::DEVICE,
        start: |rank_state| {
            let (events, gates, warnings) = Default::default();
            let agent = DeviceServer { device: Device::of(rank_state), buffers: rank_state.service(ClientBuffers::default), events, gates, warnings };
            ActorTask::start(rank_state, ActorId::DEVICE, agent);
        },
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) enum DeviceCommand {
    Alloc(RemoteId, BufferInfo),
    Act {
        event: RemoteId,
        after: Vec<RemoteId>,
        action: BufferOperation,
        line: SourceLine,
    },
    Launch {
        event: RemoteId,
        after: Vec<RemoteId>,
        kernel: EncodedKernel,
        range: Range<usize>,
        written: Vec<RawBuffer>,
        line: SourceLine,
    },
    /// An event that stands for one of another device, until it is opened.
    Gate(RemoteId),
    Open(RemoteId, Result<()>),
    Forget(RemoteId),
    /// It is printed unless it has been before.
    Warn(String),
}

impl DeviceCommand {
    /// It may queue without limit, as an operation on the client's own device does.
    pub fn send(self, agent: RemoteAddr<DeviceServer>) {
        if RankState::current().is_some() {
            agent.send_unlimited(self);
        }
    }
}

/// The first rank of the host prints it, whichever ranks have cause to.
pub(crate) fn warn_once_on_host(handle: &RankHandle, warning: String) {
    DeviceCommand::Warn(warning).send(RemoteAddr::new(Address::new(handle.position_on_host().first, ActorId::DEVICE)));
}

impl Handler<DeviceCommand> for DeviceServer {
    type Result = ();

    fn handle(&mut self, order: DeviceCommand, _: &mut Context<Self>) {
        let all = |keys: &[RemoteId]| Event::all(keys.iter().map(|key| &self.events[key]));
        let (key, event) = match order {
            DeviceCommand::Alloc(key, description) => {
                let core = BufferState::new(&self.device, description);
                return drop(self.buffers.0.borrow_mut().insert(key, core));
            }
            DeviceCommand::Act { event, after, action, line } => {
                (event, action.enqueue(&self.device, &all(&after), line))
            }
            DeviceCommand::Launch { event, after, kernel, range, written, line } => {
                let launched = kernel.launch(&self.device, range, &all(&after), line.clone());
                (event, launched.unwrap_or_else(|cause| poison(&self.device, &written, cause, &line)))
            }
            DeviceCommand::Gate(key) => {
                let (event, gate) = Event::pending();
                self.gates.insert(key, gate);
                (key, event)
            }
            DeviceCommand::Open(key, outcome) => {
                return drop(self.gates.remove(&key).map(|gate| gate.set(outcome.map(|()| Vec::new()))));
            }
            DeviceCommand::Warn(warning) => {
                if self.warnings.insert(warning.clone()) {
                    say(format_args!("warning: {warning}"));
                }
                return;
            }
            DeviceCommand::Forget(key) => {
                return drop((self.events.remove(&key), self.buffers.0.borrow_mut().remove(&key)));
            }
        };
        self.events.insert(key, event);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<Bulk<u8>>")]
pub(crate) struct Read {
    pub from: RawBuffer,
    pub bytes: Range<usize>,
}

impl Handler<Read> for DeviceServer {
    type Result = ResponseFuture<Result<Bulk<u8>>>;

    fn handle(&mut self, Read { from, bytes }: Read, _: &mut Context<Self>) -> Self::Result {
        let read = from.read(Ok(bytes));
        Box::pin(async { read.await.map(Bulk::from_bytes) })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<()>")]
pub(crate) struct Await {
    pub event: RemoteId,
    pub finished: bool,
}

impl Handler<Await> for DeviceServer {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, Await { event, finished }: Await, _: &mut Context<Self>) -> Self::Result {
        let event = self.events[&event].clone();
        Box::pin(async move { if finished { event.finished().await } else { event.enqueued().await } })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<DeviceInfo>")]
pub(crate) struct Describe;

impl Handler<Describe> for DeviceServer {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, _: Describe, _: &mut Context<Self>) -> Self::Result {
        MessageResult(
            LocalDevice::of(&self.device.rank_state).map(|local_device| DeviceInfo::clone(&local_device.info)),
        )
    }
}

crate::remote!(DeviceServer: DeviceCommand, Read, Await, Describe);
