//! The actor through which other ranks use this one's device. `client` explains the protocol.

use std::rc::Rc;

use actix::{Actor, Context, Handler, ResponseFuture};
use rustc_hash::{FxHashMap, FxHashSet};

use super::action::{BufferOperation, Read};
use super::client::{Control, RemoteId, ServerMessage};
use super::device::{Describe, Device};
use super::event::{Await, Enqueued, Event, Order};
use super::launch::RemoteLaunch;
use super::raw_buffer::{BufferState, ClientBuffers};
use crate::actors::device::backend::DeviceInfo;
use crate::actors::device::local::LocalDevice;
use crate::base::{Result, warn};
use crate::bridge::ActorId;
use crate::remote::{ActorTask, BuiltIn, Bulk};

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
            let server = DeviceServer { device: Device::of(rank_state), buffers: rank_state.service(ClientBuffers::default), events: Default::default(), gates: Default::default(), warnings: Default::default() };
            ActorTask::start(rank_state, ActorId::DEVICE, server);
        },
    }
}

impl DeviceServer {
    fn all(&self, events: &[RemoteId]) -> Event {
        Event::all(events.iter().map(|id| &self.events[id]))
    }
}

impl Handler<Control> for DeviceServer {
    type Result = ();

    fn handle(&mut self, control: Control, _: &mut Context<Self>) {
        match control {
            Control::Allocate(id, info) => {
                drop(self.buffers.borrow_mut().insert(id, BufferState::new(&self.device, info)))
            }
            Control::Gate(id) => {
                let (event, gate) = Event::pending();
                self.gates.insert(id, gate);
                self.events.insert(id, event);
            }
            Control::Open(id, outcome) => {
                drop(self.gates.remove(&id).map(|gate| gate.set(outcome.map(|()| Vec::new()))))
            }
            Control::Forget(id) => drop((self.events.remove(&id), self.buffers.borrow_mut().remove(&id))),
            Control::Warn(warning) if self.warnings.insert(warning.clone()) => warn(format_args!("{warning}")),
            Control::Warn(_) => {}
        }
    }
}

impl Handler<Order<BufferOperation>> for DeviceServer {
    type Result = ();

    fn handle(&mut self, Order { event, after, work, line }: Order<BufferOperation>, _: &mut Context<Self>) {
        self.events.insert(event, work.enqueue(&self.device, &self.all(&after), line));
    }
}

impl Handler<Order<RemoteLaunch>> for DeviceServer {
    type Result = ();

    fn handle(&mut self, Order { event, after, work, line }: Order<RemoteLaunch>, _: &mut Context<Self>) {
        self.events.insert(event, work.enqueue(&self.device, &self.all(&after), line));
    }
}

impl Handler<Read> for DeviceServer {
    type Result = ResponseFuture<Result<Bulk<u8>>>;

    fn handle(&mut self, Read { from, bytes }: Read, _: &mut Context<Self>) -> Self::Result {
        let read = from.read(Ok(bytes));
        Box::pin(async { read.await.map(Bulk::from_bytes) })
    }
}

impl Handler<Await> for DeviceServer {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, Await { event, stage }: Await, _: &mut Context<Self>) -> Self::Result {
        let event = self.events[&event].clone();
        Box::pin(async move { event.reached(stage).await })
    }
}

impl Handler<Describe> for DeviceServer {
    type Result = Result<DeviceInfo>;

    fn handle(&mut self, _: Describe, _: &mut Context<Self>) -> Self::Result {
        LocalDevice::of(&self.device.rank_state).map(|local_device| DeviceInfo::clone(&local_device.info))
    }
}

macro_rules! serve {
    ($($message:ty),+) => {
        crate::remote!(DeviceServer: $($message),+);
        const _: () = { $(assert!(<DeviceServer as crate::Accepts<$message>>::METHOD == <$message as ServerMessage>::METHOD);)+ };
    };
}

serve!(Control, Await, Describe, Order<BufferOperation>, Read, Order<RemoteLaunch>);
