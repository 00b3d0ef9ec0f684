//! Kernels over buffers.

use std::any::type_name;
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;

use super::action::copy_on_host;
use super::buffer::{RawBuffer, poison, span};
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::operation::{Turn, submit};
use super::registry;
use super::server::DeviceCommand;
use crate::actors::device::backend::{CudaStream, CudaSweep, HostSweep, Placed, SweepOrigin};
use crate::actors::device::lease::Memory;
use crate::actors::device::store::Use;
use crate::actors::geometry::{CellBox, Strided};
use crate::actors::kernel::{Kernel, Trace, Traced};
use crate::base::{Result, SourceLine, error};
use crate::observe::Activity;

/// The host computes this many elements before it lets the rank's actors run.
const ELEMENTS_A_BREATH: usize = 1 << 16;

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

    /// The elements to run it for. What it reads at an offset from them must exist too. By default it runs for all, and
    /// then its buffers must be equally long.
    pub fn range(self, elements: impl RangeBounds<usize>) -> Self {
        Self { range: (elements.start_bound().cloned(), elements.end_bound().cloned()), ..self }
    }

    /// It also waits for this event, of any device, and fails if that does.
    pub fn after(self, event: &Event) -> Self {
        Self { after: Event::all([&self.after, event]), ..self }
    }

    /// Takes its place in the device's order.
    pub fn enqueue(self) -> Event {
        let trace = Trace::of(&self.kernel);
        let operands = trace.operands.iter().map(|traced| (&traced.owner, traced.is_written));
        let owners = operands.chain(trace.reductions.iter().map(|reduced| (&reduced.owner, true)));
        let extents =
            Vec::from_iter(owners.map(|(owner, is_written)| (owner.clone().downcast::<RawBuffer>().ok(), is_written)));
        let written = extents.iter().filter(|(_, is_written)| *is_written);
        let written: Vec<_> = written.filter_map(|(extent, _)| extent.as_deref().cloned()).collect();
        let extents = extents.into_iter().map(|(extent, _)| extent).collect::<Option<Vec<_>>>().ok_or_else(|| {
            error!(
                Invalid,
                "the kernel `{}` uses a field or a `Reduction`; run it with `Grid::apply`, or give it buffers",
                type_name::<K>()
            )
        });
        let (device, line) = (self.device.clone(), self.line.clone());
        let started = extents.and_then(|extents| self.start(trace, &extents, &written));
        started.unwrap_or_else(|cause| poison(&device, &written, cause, &line))
    }

    /// `extents` are those of the operands, and then those of the reductions.
    fn start(self, trace: Trace, extents: &[Rc<RawBuffer>], written: &[RawBuffer]) -> Result<Event> {
        let (extents, targets) = extents.split_at(trace.operands.len());
        self.check_targets(extents, targets)?;
        let (location, (range, touched)) = (self.device.location()?, self.check(&trace, extents)?);
        let Self { device, kernel, after, line, .. } = self;
        match location {
            DeviceLocation::There(agent) => {
                let (kernel, (after, _kept)) = (registry::encode(&kernel)?, after.keys(&device, agent));
                Ok(device.order(agent, |event| DeviceCommand::Launch {
                    event,
                    after,
                    kernel,
                    range,
                    written: written.into(),
                    line,
                }))
            }
            DeviceLocation::Here(local_device) => {
                let usage = |((extent, traced), bytes): ((&Rc<RawBuffer>, &Traced), _)| Use {
                    doubled: traced.is_doubled(),
                    ..extent.usage(bytes, traced.is_read, traced.is_written)
                };
                let mut uses: Vec<_> = extents.iter().zip(&trace.operands).zip(touched).map(usage).collect();
                uses.extend(targets.iter().map(|target| target.usage(0..target.bytes(), false, true)));
                let doubled: Vec<_> = uses.iter().filter(|used| used.doubled).cloned().collect();
                Ok(submit(&device.rank_state, &local_device, uses, (after, line), async move |turn| {
                    run(turn, &kernel, &trace, range, &doubled).await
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

    /// Gives the elements to run for, and the bytes that this touches of each operand.
    fn check(&self, trace: &Trace, extents: &[Rc<RawBuffer>]) -> Result<(Range<usize>, Vec<Range<usize>>)> {
        let (kernel, whole) = (type_name::<K>(), extents.first().map_or(0, |extent| extent.length));
        if let Some(other) =
            extents.iter().find(|extent| extent.length != whole).filter(|_| self.range.1 == Bound::Unbounded)
        {
            let length = other.length;
            return Err(error!(
                Invalid,
                "the kernel `{kernel}` has buffers of {whole} and {length} elements; give it a `range`"
            ));
        }
        trace.check(kernel, |operand| &extents[operand].description().label)?;
        let range = span(self.range, whole);
        let touched = extents.iter().zip(&trace.operands).map(|(extent, traced)| {
            extent.check_device(&self.device)?;
            let label = &extent.description().label;
            let [low, high] = if range.is_empty() { [0; 2] } else { traced.reach[2] };
            let Some(start) = range.start.checked_sub(low) else {
                return Err(error!(
                    Invalid,
                    "the kernel `{kernel}` reads before the start of {label}; give it a `range`"
                ));
            };
            let bytes = extent.locate(start..range.end.saturating_add(high));
            let bytes = bytes.map_err(|cause| cause.and(format_args!(", where the kernel `{kernel}` would go")))?;
            // The two copies change places as wholes.
            Ok(if traced.is_doubled() { 0..extent.with_length(extent.description().capacity).bytes() } else { bytes })
        });
        touched.collect::<Result<_>>().map(|touched| (range, touched))
    }
}

async fn run<K: Kernel<1>>(turn: &Turn, kernel: &K, trace: &Trace, range: Range<usize>, doubled: &[Use]) -> Result<()> {
    let (lease, handle, cells) =
        (&turn.lease, &turn.rank_state.handle, CellBox([0..1, 0..1, range.start as isize..range.end as isize]));
    let sides = doubled.iter().map(|used| (lease.front(used.store.id), lease.back(used.store.id), 0..used.store.bytes));
    if let Some(gpu) = &turn.gpu {
        let mut sweep = CudaSweep::new(gpu, trace, [&cells]).await?;
        let enqueue = |stream: &mut CudaStream| {
            sides.clone().try_for_each(|(front, back, bytes)| stream.copy(front.gpu(), bytes, back.gpu(), 0))?;
            sweep.run(stream, &placed(turn, trace, Memory::gpu), &cells)?;
            sweep.finish(stream, |number| (lease.front(trace.reductions[number].buffer).gpu(), 0))
        };
        turn.compute(gpu, enqueue).await?;
    } else {
        for (front, back, bytes) in sides {
            copy_on_host(turn, front.host(), bytes, back.host(), 0).await;
        }
        let (mut sweep, operands) =
            (HostSweep::new(kernel, trace, handle.job.settings.simd), placed(turn, trace, Memory::host));
        sweep.begin(SweepOrigin::default());
        for (number, tile) in cells.tiles([1, 1, ELEMENTS_A_BREATH]).enumerate() {
            if number > 0 {
                turn.rank_state.yield_now().await;
            }
            let start = handle.start_span();
            sweep.run(&operands, tile);
            handle.end_span(start, Activity::Kernel, type_name::<K>());
        }
        for (reduced, total) in trace.reductions.iter().zip(sweep.totals) {
            lease.front(reduced.buffer).host().write(0, &total.to_le_bytes()[..reduced.fold.of.size]);
        }
    }
    lease.flip();
    Ok(())
}

fn placed<'a, M>(turn: &'a Turn, trace: &Trace, side: fn(&Memory) -> &M) -> Vec<Placed<'a, M>> {
    let origin = Strided { first: 0, strides: [0, 0, 1] };
    trace.operands.iter().map(|traced| turn.lease.placed(traced.buffer, origin, side)).collect()
}
