//! Kernels over buffers, and how they travel to another rank's device.

use std::any::{Any, TypeId, type_name};
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;
use std::sync::LazyLock;

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::action::poison;
use super::client::ServerMessage;
use super::device::{Device, DeviceLocation};
use super::event::{Event, Order};
use super::raw_buffer::{RawBuffer, span};
use crate::actors::device::backend::{Compiled, KernelCode, Queue, SweepOrigin};
use crate::actors::device::checked::{Encoder, Endpoint, Operation};
use crate::actors::device::store::Use;
use crate::actors::geometry::CellBox;
use crate::actors::kernel::{Kernel, Trace};
use crate::base::{Result, SourceLine, ensure, error, fingerprint};
use crate::bridge::Parcel;
use crate::remote::Bulk;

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
        let written = trace.operands.iter().filter(|traced| traced.is_written).map(|traced| &traced.owner);
        let written = written.chain(trace.reductions.iter().map(|reduced| &reduced.owner));
        let written = Vec::from_iter(written.flat_map(Self::buffer).cloned());
        let device = self.device.clone();
        let line = self.line.clone();
        self.start(trace, &written).unwrap_or_else(|cause| poison(&device, &written, cause, &line))
    }

    fn buffer(owner: &Rc<dyn Any>) -> Result<&RawBuffer> {
        let kernel = type_name::<K>();
        let advice = "run it with `Grid::apply`, or give it buffers";
        owner
            .downcast_ref()
            .ok_or_else(|| error!(Invalid, "the kernel `{kernel}` uses a field or a `Reduction`; {advice}"))
    }

    fn start(self, trace: Trace, written: &[RawBuffer]) -> Result<Event> {
        let buffers: Vec<_> = trace.operands.iter().map(|traced| Self::buffer(&traced.owner)).try_collect()?;
        let advice = "`get_fine` and `get_coarse` are for fields";
        ensure!(trace.is_plain(), Invalid, "the kernel `{}` runs on buffers, but {advice}", type_name::<K>());
        let targets: Vec<_> = trace.reductions.iter().map(|reduced| Self::buffer(&reduced.owner)).try_collect()?;
        let tables: Vec<_> = trace.tables.iter().map(|table| Self::buffer(&table.owner)).try_collect()?;
        tables.iter().try_for_each(|table| table.check_device(&self.device))?;
        targets.iter().try_for_each(|target| self.check_target(target, &[&buffers[..], &tables].concat()))?;
        let location = self.device.location()?;
        let (range, touched) = self.check(&trace, &buffers)?;
        let Self { device, kernel, after, line, .. } = self;
        match location {
            DeviceLocation::There(server) => {
                Ok(after.order(&device.rank_state, server, RemoteLaunch::new(&kernel, range, written)?, line))
            }
            DeviceLocation::Here(local_device) => {
                let mut uses =
                    Vec::from_iter(izip!(buffers, &trace.operands, touched).map(|(buffer, traced, bytes)| Use {
                        doubled: traced.is_doubled(),
                        ..buffer.usage(bytes, traced.is_read, traced.is_written)
                    }));
                uses.extend(targets.iter().map(|target| target.usage(0..target.bytes(), false, true)));
                uses.extend(tables.iter().map(|table| table.usage(0..table.bytes(), true, false)));
                let doubled: Vec<_> = uses.iter().filter(|used| used.doubled).cloned().collect();
                Ok(local_device.spawn(uses, after, line, async move |operation| {
                    let native = &Compiled::<K, 1>(&kernel);
                    let code =
                        KernelCode { name: type_name::<K>(), trace: &trace, native, first: SweepOrigin::default() };
                    run(operation, code, range, &doubled).await
                }))
            }
        }
    }

    fn check_target(&self, target: &RawBuffer, operands: &[&RawBuffer]) -> Result<()> {
        target.check_device(&self.device)?;
        let is_fit = target.length == 1 && operands.iter().all(|operand| operand.id() != target.id());
        let advice = "give it a buffer of one element, and use that for nothing else";
        ensure!(is_fit, Invalid, "the kernel `{}` reduces into {target}; {advice}", type_name::<K>());
        Ok(())
    }

    /// Returns the elements to run for, and the bytes that the kernel then touches in each operand.
    fn check(&self, trace: &Trace, buffers: &[&RawBuffer]) -> Result<(Range<usize>, Vec<Range<usize>>)> {
        let kernel = type_name::<K>();
        let whole = buffers.first().map_or(0, |buffer| buffer.length);
        let needs_range = |fault: String| error!(Invalid, "the kernel `{kernel}` {fault}; give it a `range`");
        if self.range.1 == Bound::Unbounded
            && let Some(other) = buffers.iter().find(|buffer| buffer.length != whole)
        {
            return Err(needs_range(format!("has buffers of {whole} and {} elements", other.length)));
        }
        trace.check(kernel, |operand| &buffers[operand].description().label)?;
        let range = span(self.range, whole);
        let touched = buffers.iter().zip(&trace.operands).map(|(buffer, traced)| {
            buffer.check_device(&self.device)?;
            let [low, high] = if range.is_empty() { [0; 2] } else { traced.reach[2] };
            let too_early = || needs_range(format!("reads before the start of {buffer}"));
            let start = range.start.checked_sub(low).ok_or_else(too_early)?;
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
    let boxes = [cells.clone()];
    let mut sweep = operation.prepare_sweep(kernel, cells.clone(), &boxes).await?;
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
        operation.compute(&[], |encoder| sweep.run(encoder, &tile, 0, 0)).await?;
    }
    for number in 0..kernel.trace.reductions.len() {
        operation.compute(&[], |encoder| sweep.store_reduction(encoder, number)).await?;
    }
    operation.flip();
    sweep.finish(false).await.map(drop)
}

impl Device {
    /// Prepares a kernel to run over buffers of this device. For another rank's device, list the kernel in
    /// [`remote_kernel!`](crate::remote_kernel!).
    #[track_caller]
    pub fn launch<K: Kernel<1> + 'static>(&self, kernel: K) -> Launch<K> {
        let range = (Bound::Unbounded, Bound::Unbounded);
        Launch { device: self.clone(), kernel, range, after: Event::all([]), line: SourceLine::caller() }
    }
}

/// Lists kernels that [`Device::launch`](crate::Device::launch) can send to another rank's device. They need serde's
/// `Serialize` and `Deserialize`.
///
/// ```
/// use ranktor::prelude::*;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Add(Buffer<u32>, u32);
///
/// impl Kernel<1> for Add {
///     fn apply(&self, c: &mut impl Cell<1>) {
///         c.set(&self.0, c.get(&self.0, [0]) + self.1);
///     }
/// }
///
/// remote_kernel!(Add);
///
/// ranktor::run(async |world| {
///     let numbers = Device::on(&world, world.size() - 1).alloc(2);
///     numbers.device().launch(Add(numbers.clone(), 7)).enqueue();
///     assert_eq!(*numbers.read(..).await?, [7, 7]);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[macro_export]
macro_rules! remote_kernel {
    ($($kernel:ty),+ $(,)?) => {$(
        $crate::__private::submit! { $crate::__private::Registered::of::<$kernel>() }
    )+};
}

#[doc(hidden)]
pub struct Registered {
    kernel: fn() -> TypeId,
    encode: fn(&dyn Any) -> Result<Parcel>,
    launch: fn(Parcel, &Device, Range<usize>, &Event, SourceLine) -> Result<Event>,
}

inventory::collect!(Registered);

static TABLE: LazyLock<FxHashMap<u64, &Registered>> =
    LazyLock::new(|| inventory::iter::<Registered>().map(|entry| (fingerprint((entry.kernel)()), entry)).collect());

impl Registered {
    pub const fn of<K: Kernel<1> + Serialize + DeserializeOwned + 'static>() -> Self {
        Self {
            kernel: TypeId::of::<K>,
            encode: |kernel| Parcel::of(kernel.downcast_ref::<K>().expect("it was found by its type")),
            launch: |kernel, device, range, after, line| {
                Ok(Launch { line, ..device.launch(kernel.decode::<K>()?) }.range(range).after(after).enqueue())
            },
        }
    }
}

/// A launch in a message. Its kernel is encoded separately, so that a failure to decode it fails only its event.
#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteLaunch {
    kernel: u64,
    record: Bulk<u8>,
    attachments: Vec<Bulk<u8>>,
    range: Range<usize>,
    written: Vec<RawBuffer>,
}

impl ServerMessage for Order<RemoteLaunch> {
    const METHOD: u16 = 5;
}

impl RemoteLaunch {
    fn new<K: 'static>(own: &K, range: Range<usize>, written: &[RawBuffer]) -> Result<Self> {
        let kernel = fingerprint(TypeId::of::<K>());
        let name = type_name::<K>();
        let unlisted =
            || error!(Invalid, "the kernel `{name}` cannot go to another rank's device; list it in `remote_kernel!`");
        let Parcel { record, attachments } = (TABLE.get(&kernel).ok_or_else(unlisted)?.encode)(own)?;
        let attachments = attachments.iter().cloned().map(Bulk::from_bytes).collect();
        Ok(Self { kernel, record: record.into(), attachments, range, written: written.into() })
    }

    pub fn enqueue(self, device: &Device, after: &Event, line: SourceLine) -> Event {
        let mut parcel = Parcel { record: self.record.to_vec(), ..Parcel::default() };
        self.attachments.into_iter().for_each(|bytes| parcel.attachments.push(bytes.into_bytes()));
        let launched = (TABLE[&self.kernel].launch)(parcel, device, self.range, after, line.clone());
        launched.unwrap_or_else(|cause| poison(device, &self.written, cause, &line))
    }
}
