//! Kernels over buffers.

use std::any::{TypeId, type_name};
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;

use actix::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::action::poison;
use super::client::{RemoteId, ServerMessage};
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::raw_buffer::{RawBuffer, span};
use super::registry::{EncodedKernel, Registered, encode_kernel};
use crate::actors::device::backend::{Compiled, KernelCode, Queue, SweepOrigin};
use crate::actors::device::checked::{Encoder, Endpoint, Operation};
use crate::actors::device::store::Use;
use crate::actors::geometry::CellBox;
use crate::actors::kernel::{Kernel, Trace, Traced};
use crate::base::{Result, SourceLine, error};
use crate::bridge::Parcel;

/// A back end that blocks the thread computes this many elements before it lets the rank's actors run.
const ELEMENTS_BETWEEN_YIELDS: usize = 1 << 16;

/// A kernel that is not enqueued yet, from [`Device::launch`].
#[must_use = "a kernel does nothing until it is enqueued"]
pub struct Launch<K> {
    device: Device,
    kernel: K,
    range: (Bound<usize>, Bound<usize>),
    after: Event,
    line: SourceLine,
}

impl<K: Kernel<1> + 'static> Launch<K> {
    pub(crate) fn new(device: Device, kernel: K, line: SourceLine) -> Self {
        Self { device, kernel, range: (Bound::Unbounded, Bound::Unbounded), after: Event::all([]), line }
    }

    /// Sets the elements to run the kernel for. What it reads at an offset from them must exist too. By default the
    /// kernel runs for all elements, and then its buffers must be equally long.
    pub fn range(self, elements: impl RangeBounds<usize>) -> Self {
        Self { range: (elements.start_bound().cloned(), elements.end_bound().cloned()), ..self }
    }

    /// Makes the kernel also wait for this event, of any device, and fail if the event does.
    pub fn after(self, event: &Event) -> Self {
        Self { after: Event::all([&self.after, event]), ..self }
    }

    /// Submits the kernel to the device, after the operations submitted so far.
    pub fn enqueue(self) -> Event {
        let trace = Trace::of(&self.kernel);
        let operands = trace.operands.iter().map(|traced| (&traced.owner, traced.is_written));
        let owners = operands.chain(trace.reductions.iter().map(|reduced| (&reduced.owner, true)));
        let buffers =
            Vec::from_iter(owners.map(|(owner, is_written)| (owner.clone().downcast::<RawBuffer>().ok(), is_written)));
        let written = buffers.iter().filter(|(_, is_written)| *is_written);
        let written: Vec<_> = written.filter_map(|(buffer, _)| buffer.as_deref().cloned()).collect();
        let buffers = buffers.into_iter().map(|(buffer, _)| buffer).collect::<Option<Vec<_>>>().ok_or_else(|| {
            error!(
                Invalid,
                "the kernel `{}` uses a field or a `Reduction`; run it with `Grid::apply`, or give it buffers",
                type_name::<K>()
            )
        });
        let device = self.device.clone();
        let line = self.line.clone();
        let started = buffers.and_then(|buffers| self.start(trace, &buffers, &written));
        started.unwrap_or_else(|cause| poison(&device, &written, cause, &line))
    }

    /// `buffers` has the operands first, and then the targets of the reductions.
    fn start(self, trace: Trace, buffers: &[Rc<RawBuffer>], written: &[RawBuffer]) -> Result<Event> {
        let (buffers, targets) = buffers.split_at(trace.operands.len());
        self.check_targets(buffers, targets)?;
        let location = self.device.location()?;
        let (range, touched) = self.check(&trace, buffers)?;
        let Self { device, kernel, after, line, .. } = self;
        match location {
            DeviceLocation::There(server) => {
                let kernel = encode_kernel(&kernel)?;
                let (after, _kept) = after.keys(&device.rank_state, server);
                Ok(device.order(server, |event| LaunchKernel {
                    event,
                    after,
                    kernel,
                    range,
                    written: written.into(),
                    line,
                }))
            }
            DeviceLocation::Here(local_device) => {
                let usage = |((buffer, traced), bytes): ((&Rc<RawBuffer>, &Traced), _)| Use {
                    doubled: traced.is_doubled(),
                    ..buffer.usage(bytes, traced.is_read, traced.is_written)
                };
                let mut uses: Vec<_> = buffers.iter().zip(&trace.operands).zip(touched).map(usage).collect();
                uses.extend(targets.iter().map(|target| target.usage(0..target.bytes(), false, true)));
                let doubled: Vec<_> = uses.iter().filter(|used| used.doubled).cloned().collect();
                Ok(local_device.spawn(uses, after, line, async move |operation| {
                    let native = &Compiled::<K, 1>(&kernel);
                    run(operation, KernelCode { name: type_name::<K>(), trace: &trace, native }, range, &doubled).await
                }))
            }
        }
    }

    fn check_targets(&self, operands: &[Rc<RawBuffer>], targets: &[Rc<RawBuffer>]) -> Result<()> {
        for target in targets {
            target.check_device(&self.device)?;
            if target.length != 1 || operands.iter().any(|operand| operand.id() == target.id()) {
                return Err(error!(
                    Invalid,
                    "the kernel `{}` reduces into {}; give it a buffer of one element, and use that for nothing else",
                    type_name::<K>(),
                    target.description().label
                ));
            }
        }
        Ok(())
    }

    /// Returns the elements to run for, and the bytes that the kernel then touches in each operand.
    fn check(&self, trace: &Trace, buffers: &[Rc<RawBuffer>]) -> Result<(Range<usize>, Vec<Range<usize>>)> {
        let kernel = type_name::<K>();
        let whole = buffers.first().map_or(0, |buffer| buffer.length);
        if let Some(other) =
            buffers.iter().find(|buffer| buffer.length != whole).filter(|_| self.range.1 == Bound::Unbounded)
        {
            let length = other.length;
            return Err(error!(
                Invalid,
                "the kernel `{kernel}` has buffers of {whole} and {length} elements; give it a `range`"
            ));
        }
        trace.check(kernel, |operand| &buffers[operand].description().label)?;
        let range = span(self.range, whole);
        let touched = buffers.iter().zip(&trace.operands).map(|(buffer, traced)| {
            buffer.check_device(&self.device)?;
            let label = &buffer.description().label;
            let [low, high] = if range.is_empty() { [0; 2] } else { traced.reach[2] };
            let Some(start) = range.start.checked_sub(low) else {
                return Err(error!(
                    Invalid,
                    "the kernel `{kernel}` reads before the start of {label}; give it a `range`"
                ));
            };
            let bytes = buffer.locate(start..range.end.saturating_add(high));
            let bytes = bytes.map_err(|cause| cause.and(format_args!(", where the kernel `{kernel}` would go")))?;
            // The two copies are swapped whole.
            Ok(if traced.is_doubled() { 0..buffer.with_length(buffer.description().capacity).bytes() } else { bytes })
        });
        touched.collect::<Result<_>>().map(|touched| (range, touched))
    }
}

async fn run(operation: &Operation, kernel: KernelCode<'_>, range: Range<usize>, doubled: &[Use]) -> Result<()> {
    let cells = CellBox([0..1, 0..1, range.start as isize..range.end as isize]);
    let mut sweep = operation.prepare_sweep(kernel, cells.clone(), vec![cells.clone()]).await?;
    for Use { store, .. } in doubled {
        let [front, back] = [Endpoint::Front(store.id), Endpoint::Back(store.id)];
        let copy = |encoder: &mut Encoder, piece: Range<usize>| encoder.copy(&front, piece.clone(), &back, piece.start);
        operation.in_pieces(Queue::Compute, 0..store.bytes, copy).await?;
    }
    sweep.begin_step();
    let length =
        if operation.backend().properties().blocks_thread { ELEMENTS_BETWEEN_YIELDS } else { range.len().max(1) };
    for (number, tile) in cells.tiles([1, 1, length]).enumerate() {
        if number > 0 {
            operation.yield_now().await;
        }
        operation.compute(&[], |encoder| sweep.run(encoder, &tile, SweepOrigin::default(), 0)).await?;
    }
    for (number, reduced) in kernel.trace.reductions.iter().enumerate() {
        operation
            .compute(&[], |encoder| sweep.store_reduction(encoder, number, &Endpoint::Front(reduced.buffer), 0))
            .await?;
    }
    operation.flip();
    Ok(())
}

impl Device {
    /// Prepares a kernel to run over buffers of this device. For another rank's device, list the kernel in
    /// [`remote_kernel!`](crate::remote_kernel!).
    #[track_caller]
    pub fn launch<K: Kernel<1> + 'static>(&self, kernel: K) -> Launch<K> {
        Launch::new(self.clone(), kernel, SourceLine::caller())
    }
}

impl Registered {
    pub const fn of<K: Kernel<1> + Serialize + DeserializeOwned + 'static>() -> Self {
        Self {
            kernel: TypeId::of::<K>,
            encode: |kernel| Parcel::of(kernel.downcast_ref::<K>().expect("it was found by its type")),
            launch: |kernel, device, range, after, line| {
                Ok(Launch::new(device.clone(), kernel.decode::<K>()?, line).range(range).after(after).enqueue())
            },
        }
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct LaunchKernel {
    pub event: RemoteId,
    pub after: Vec<RemoteId>,
    pub kernel: EncodedKernel,
    pub range: Range<usize>,
    pub written: Vec<RawBuffer>,
    pub line: SourceLine,
}

impl ServerMessage for LaunchKernel {
    const METHOD: u16 = 6;
}
