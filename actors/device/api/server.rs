//! The actor through which other ranks use this one's device. `client` explains the protocol.

use std::rc::Rc;

use actix::{Actor, Context, Handler, MessageResult, ResponseFuture};
use rustc_hash::{FxHashMap, FxHashSet};

use super::action::{Act, Read, poison};
use super::client::{Control, RemoteId, ServerMessage};
use super::device::{Describe, Device};
use super::event::{Await, Enqueued, Event};
use super::launch::LaunchKernel;
use super::raw_buffer::{Allocate, BufferState, ClientBuffers};
use crate::actors::device::backend::DeviceInfo;
use crate::actors::device::local::LocalDevice;
use crate::base::{Result, print_diagnostic};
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
            Control::Gate(id) => {
                let (event, gate) = Event::pending();
                self.gates.insert(id, gate);
                self.events.insert(id, event);
            }
            Control::Open(id, outcome) => {
                drop(self.gates.remove(&id).map(|gate| gate.set(outcome.map(|()| Vec::new()))))
            }
            Control::Forget(id) => drop((self.events.remove(&id), self.buffers.0.borrow_mut().remove(&id))),
            Control::Warn(warning) if self.warnings.insert(warning.clone()) => {
                print_diagnostic(format_args!("warning: {warning}"))
            }
            Control::Warn(_) => {}
        }
    }
}

impl Handler<Allocate> for DeviceServer {
    type Result = ();

    fn handle(&mut self, Allocate(id, info): Allocate, _: &mut Context<Self>) {
        self.buffers.0.borrow_mut().insert(id, BufferState::new(&self.device, info));
    }
}

impl Handler<Act> for DeviceServer {
    type Result = ();

    fn handle(&mut self, Act { event, after, action, line }: Act, _: &mut Context<Self>) {
        self.events.insert(event, action.enqueue(&self.device, &self.all(&after), line));
    }
}

impl Handler<LaunchKernel> for DeviceServer {
    type Result = ();

    fn handle(&mut self, launch: LaunchKernel, _: &mut Context<Self>) {
        let LaunchKernel { event, after, kernel, range, written, line } = launch;
        let launched = kernel.launch(&self.device, range, &self.all(&after), line.clone());
        self.events.insert(event, launched.unwrap_or_else(|cause| poison(&self.device, &written, cause, &line)));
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

    fn handle(&mut self, Await { event, finished }: Await, _: &mut Context<Self>) -> Self::Result {
        let event = self.events[&event].clone();
        Box::pin(async move { if finished { event.finished().await } else { event.enqueued().await } })
    }
}

impl Handler<Describe> for DeviceServer {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, _: Describe, _: &mut Context<Self>) -> Self::Result {
        MessageResult(
            LocalDevice::of(&self.device.rank_state).map(|local_device| DeviceInfo::clone(&local_device.info)),
        )
    }
}

macro_rules! serve {
    ($($message:ty),+) => {
        crate::remote!(DeviceServer: $($message),+);
        const _: () = { $(assert!(<DeviceServer as crate::Accepts<$message>>::METHOD == <$message as ServerMessage>::METHOD);)+ };
    };
}

serve!(Control, Await, Describe, Allocate, Act, Read, LaunchKernel);
