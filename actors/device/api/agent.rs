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

use super::action::Action;
use super::buffer::{Core, Description, Extent, spoil};
use super::event::Enqueued;
use super::registry::Encoded;
use super::{Device, Event};
use crate::actors::device::{DeviceInfo, Engine};
use crate::bridge::{ActorId, Address};
use crate::error::{Result, say};
use crate::rank::Rank;
use crate::remote::{BuiltIn, Resident};
use crate::runtime::{Home, Line, Node};
use crate::{Bulk, RemoteAddr};

/// A client's name for a buffer or an event.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Key(Rank, u64);

impl Key {
    pub fn new(node: &Node) -> Self {
        #[derive(Clone, Default)]
        struct Made(Rc<Cell<u64>>);

        let Made(made) = node.service(Made::default);
        Self(node.home.rank, made.replace(made.get() + 1))
    }
}

/// The clients' buffers. They are not in the agent, since deserialising has to find them.
#[derive(Clone, Default)]
pub(super) struct Guests(Rc<RefCell<FxHashMap<Key, Rc<Core>>>>);

impl Guests {
    pub fn buffer(key: Key) -> Option<Rc<Core>> {
        Node::current()?.service(Self::default).0.borrow().get(&key).cloned()
    }
}

pub(super) struct Agent {
    device: Device,
    buffers: Guests,
    events: FxHashMap<Key, Event>,
    gates: FxHashMap<Key, Rc<Enqueued>>,
    warnings: FxHashSet<String>,
}

impl Actor for Agent {
    type Context = Context<Self>;
}

inventory::submit! {
    BuiltIn {
        actor: ActorId::DEVICE,
        start: |node| {
            let (events, gates, warnings) = Default::default();
            let agent = Agent { device: Device::of(node), buffers: node.service(Guests::default), events, gates, warnings };
            Resident::start(node, ActorId::DEVICE, agent, Context::new());
        },
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(super) enum Order {
    Alloc(Key, Description),
    Act {
        event: Key,
        after: Vec<Key>,
        action: Action,
        line: Line,
    },
    Launch {
        event: Key,
        after: Vec<Key>,
        kernel: Encoded,
        range: Range<usize>,
        written: Vec<Extent>,
        line: Line,
    },
    /// An event that stands for one of another device, until it is opened.
    Gate(Key),
    Open(Key, Result<()>),
    Forget(Key),
    /// It is printed unless it has been before.
    Warn(String),
}

impl Order {
    /// It may queue without limit, as an operation on the client's own device does.
    pub fn send(self, agent: RemoteAddr<Agent>) {
        if Node::current().is_some() {
            agent.send_unlimited(self);
        }
    }
}

/// The first rank of the host prints it, whichever ranks have cause to.
pub(in crate::actors::device) fn warn_once_on_host(home: &Home, warning: String) {
    Order::Warn(warning).send(RemoteAddr::new(Address { rank: home.place_on_host().first, actor: ActorId::DEVICE }));
}

impl Handler<Order> for Agent {
    type Result = ();

    fn handle(&mut self, order: Order, _: &mut Context<Self>) {
        let all = |keys: &[Key]| Event::all(keys.iter().map(|key| &self.events[key]));
        let (key, event) = match order {
            Order::Alloc(key, description) => {
                let core = Core::new(&self.device, description);
                return drop(self.buffers.0.borrow_mut().insert(key, core));
            }
            Order::Act { event, after, action, line } => (event, action.enqueue(&self.device, &all(&after), line)),
            Order::Launch { event, after, kernel, range, written, line } => {
                let launched = kernel.launch(&self.device, range, &all(&after), line.clone());
                (event, launched.unwrap_or_else(|cause| spoil(&self.device, &written, cause, &line)))
            }
            Order::Gate(key) => {
                let (event, gate) = Event::pending();
                self.gates.insert(key, gate);
                (key, event)
            }
            Order::Open(key, outcome) => {
                return drop(self.gates.remove(&key).map(|gate| gate.set(outcome.map(|()| Vec::new()))));
            }
            Order::Warn(warning) => {
                if self.warnings.insert(warning.clone()) {
                    say(format_args!("warning: {warning}"));
                }
                return;
            }
            Order::Forget(key) => return drop((self.events.remove(&key), self.buffers.0.borrow_mut().remove(&key))),
        };
        self.events.insert(key, event);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<Bulk<u8>>")]
pub(super) struct Read {
    pub from: Extent,
    pub bytes: Range<usize>,
}

impl Handler<Read> for Agent {
    type Result = ResponseFuture<Result<Bulk<u8>>>;

    fn handle(&mut self, Read { from, bytes }: Read, _: &mut Context<Self>) -> Self::Result {
        let read = from.read(Ok(bytes));
        Box::pin(async { read.await.map(Bulk::from_bytes) })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<()>")]
pub(super) struct Await {
    pub event: Key,
    pub finished: bool,
}

impl Handler<Await> for Agent {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, Await { event, finished }: Await, _: &mut Context<Self>) -> Self::Result {
        let event = self.events[&event].clone();
        Box::pin(async move { if finished { event.finished().await } else { event.enqueued().await } })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<DeviceInfo>")]
pub(super) struct Describe;

impl Handler<Describe> for Agent {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, _: Describe, _: &mut Context<Self>) -> Self::Result {
        MessageResult(Engine::of(&self.device.node).map(|engine| DeviceInfo::clone(&engine.info)))
    }
}

crate::remote!(Agent: Order, Read, Await, Describe);
