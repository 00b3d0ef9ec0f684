//! The two entry points for code that ranktor cannot check: CUDA C, and libraries that take pointers and a stream.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::rc::Rc;

use super::action::poison;
use super::buffer::Buffer;
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::raw_buffer::RawBuffer;
use super::workspace::Workspace;
use crate::actors::device::backend::{Arguments, Shape};
use crate::actors::device::checked::{Encoder, Operation, Scratch};
use crate::actors::device::store::Use;
use crate::actors::kernel::{BufferId, Element};
use crate::base::{BoxError, Error, Result, SourceLine, error};
use crate::rank::RankState;

enum Argument {
    Value(Vec<u8>),
    Reads(RawBuffer),
    Writes(RawBuffer),
    Table(Vec<RawBuffer>),
    /// A field, and the offset of its first owned cell.
    Cells(Use, usize),
}

impl Argument {
    /// Returns the argument's buffers, each with whether it is written.
    fn extents(&self) -> impl Iterator<Item = (&RawBuffer, bool)> {
        let extents = match self {
            Self::Value(_) | Self::Cells(..) => &[],
            Self::Reads(buffer) | Self::Writes(buffer) => std::slice::from_ref(buffer),
            Self::Table(extents) => &extents[..],
        };
        extents.iter().map(|buffer| (buffer, !matches!(self, Self::Reads(_))))
    }

    fn field(&self) -> Option<(&Use, usize)> {
        if let Self::Cells(used, offset) = self { Some((used, *offset)) } else { None }
    }
}

/// An operation of your own on raw memory, from [`Device::foreign`]. It is ordered with the device's other operations.
///
/// The arguments that you add declare which buffers it touches, and are also passed to a CUDA C kernel in that order.
///
/// ```
/// use ranktor::CudaC;
/// use ranktor::prelude::*;
///
/// const SOURCE: &str = r#"extern "C" __global__ void count(unsigned* to, unsigned length) {
///     unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
///     if (index < length) to[index] = index;
/// }"#;
///
/// ranktor::run(async |world| {
///     let numbers = Device::local(&world).alloc::<u32>(3);
///     let own = numbers.clone();
///     let kernel = CudaC::new(SOURCE, "count").threads(3).or_on_host(move |raw| {
///         // SAFETY: the buffer has three elements, and is listed as written.
///         (0..3).for_each(|index| unsafe { raw.pointer(&own).add(index).write(index as u32) });
///     });
///     // SAFETY: the arguments are the kernel's, and it stays within the buffer.
///     unsafe { numbers.device().foreign().writes(&numbers).value(3_u32).launch(kernel) };
///     assert_eq!(*numbers.read(..).await?, [0, 1, 2]);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[must_use = "an operation does nothing until it is launched or called"]
pub struct Foreign {
    device: Device,
    arguments: Vec<Argument>,
    after: Event,
    line: SourceLine,
}

impl Foreign {
    fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }

    /// Adds a `T` that is passed by value.
    pub fn value<T: Element>(self, value: T) -> Self {
        self.with(Argument::Value(bytemuck::bytes_of(&value).into()))
    }

    /// Adds a buffer that is only read, as a `const T*`.
    pub fn reads<T: Element>(self, buffer: &Buffer<T>) -> Self {
        self.with(Argument::Reads(RawBuffer::clone(&buffer.raw)))
    }

    /// Adds a buffer that is read and written, as a `T*`.
    pub fn writes<T: Element>(self, buffer: &Buffer<T>) -> Self {
        self.with(Argument::Writes(RawBuffer::clone(&buffer.raw)))
    }

    /// Adds all buffers of a workspace, to read and write, as a `void**`. The table lists them in the order in which
    /// they were first asked for.
    pub fn workspace(self, workspace: &Workspace) -> Self {
        self.with(Argument::Table(workspace.extents().cloned().collect()))
    }

    pub(crate) fn cells(self, (rank_state, used): (&Rc<RankState>, Use), offset: usize) -> Self {
        if Rc::ptr_eq(rank_state, &self.device.rank_state) {
            return self.with(Argument::Cells(used, offset));
        }
        let wrong_job = error!(Invalid, "{} is of another job", used.store.label);
        let refused = Event::failed(&self.device.rank_state, wrong_job, &self.line);
        self.after(&refused)
    }

    /// Makes the operation also wait for this event, and fail if the event does.
    pub fn after(self, event: &Event) -> Self {
        Self { after: Event::all([&self.after, event]), ..self }
    }

    /// Runs a CUDA C kernel, or its [fallback](CudaC::or_on_host) on a rank with no GPU.
    ///
    /// # Safety
    ///
    /// The arguments have the types of the kernel's parameters. The kernel and its fallback touch no memory but that of
    /// the buffers and fields listed, and write only those listed as written.
    pub unsafe fn launch(self, kernel: CudaC) -> Event {
        let CudaC { source, name, shape, fallback } = kernel;
        self.submit(async move |operation, arguments| {
            let Some(compiled) = operation.backend().compile(&source, &name) else {
                let fallback = fallback.ok_or_else(|| {
                    error!(Device, "the CUDA C kernel `{name}` needs a GPU, or a fallback for the host")
                })?;
                fallback(&RawAccess::new(operation, arguments, None));
                return Ok(());
            };
            let shape = shape.ok_or_else(|| {
                error!(Invalid, "the CUDA C kernel `{name}` needs a number of `threads` that a GPU can launch")
            })?;
            let kernel = compiled.await?;
            let address = |buffer: &RawBuffer| operation.address(buffer.id()) as u64;
            let mut values = Arguments::default();
            let mut tables = Vec::new();
            for argument in arguments {
                match argument {
                    Argument::Value(bytes) => values.push_bytes(bytes),
                    Argument::Reads(buffer) | Argument::Writes(buffer) => values.push(address(buffer)),
                    Argument::Cells(used, offset) => values.push((operation.address(used.store.id) + offset) as u64),
                    Argument::Table(extents) => {
                        let addresses = Vec::from_iter(extents.iter().map(address));
                        let table = Scratch::constants(operation.backend(), bytemuck::cast_slice(&addresses)).await?;
                        values.push(table.address() as u64);
                        tables.push(table);
                    }
                }
            }
            // SAFETY: the caller's promise.
            let launch =
                |encoder: &mut Encoder| unsafe { kernel.launch(encoder.for_foreign_code(&tables), shape, &values) };
            operation.compute(&[], launch).await
        })
    }

    /// Calls `work` when the operation starts, with the buffers' pointers and the stream, as cuBLAS and cuFFT want
    /// them. The GPU's primary context is current. An error of `work` becomes the event's error.
    ///
    /// # Safety
    ///
    /// `work` reads and writes the listed memory only as declared: on the host before it returns, and on a GPU through
    /// work that it puts in the stream. `work` calls nothing of ranktor's.
    pub unsafe fn call(self, work: impl FnOnce(&RawAccess) -> Result<(), BoxError> + 'static) -> Event {
        self.submit(async move |operation, arguments| {
            let call = |encoder: &mut Encoder| {
                let stream = encoder.for_foreign_code(&[]).raw();
                work(&RawAccess::new(operation, arguments, stream)).map_err(Error::application)
            };
            operation.compute(&[], call).await
        })
    }

    fn submit(self, work: impl AsyncFnOnce(&Operation, &[Argument]) -> Result<()> + 'static) -> Event {
        let Self { device, arguments, after, line } = self;
        let extents = || arguments.iter().flat_map(Argument::extents);
        let checked = extents().try_for_each(|(buffer, _)| buffer.check_device(&device));
        let cause = match checked.and_then(|()| device.location()) {
            Ok(DeviceLocation::Here(local_device)) => {
                let buffers = extents().map(|(buffer, writes)| buffer.usage(0..buffer.bytes(), true, writes));
                let fields = arguments.iter().filter_map(Argument::field).map(|(used, _)| used.clone());
                let uses = buffers.chain(fields).collect();
                return local_device.spawn(uses, after, line, async move |operation| work(operation, &arguments).await);
            }
            Ok(_) => error!(Invalid, "foreign code runs only on a rank's own device, and this is {device:?}"),
            Err(cause) => cause,
        };
        poison(&device, extents().filter_map(|(buffer, writes)| writes.then_some(buffer)), cause, &line)
    }
}

/// The memory and the stream of a [`Foreign`] operation.
pub struct RawAccess {
    addresses: Vec<(BufferId, usize)>,
    stream: Option<usize>,
}

impl RawAccess {
    fn new(operation: &Operation, arguments: &[Argument], stream: Option<usize>) -> Self {
        let buffers = arguments.iter().flat_map(Argument::extents).map(|(buffer, _)| (buffer.id(), 0));
        let fields = arguments.iter().filter_map(Argument::field).map(|(used, offset)| (used.store.id, offset));
        let addresses = buffers.chain(fields).map(|(store, offset)| (store, operation.address(store) + offset));
        Self { addresses: addresses.collect(), stream }
    }

    /// Returns the address of the buffer's first element on the device. The address may differ in another operation.
    ///
    /// # Panics
    ///
    /// If the buffer is not listed for this operation.
    pub fn pointer<T: Element>(&self, buffer: &Buffer<T>) -> *mut T {
        self.find(buffer.raw.id(), buffer)
    }

    pub(crate) fn find<T>(&self, store: BufferId, name: &dyn std::fmt::Debug) -> *mut T {
        match self.addresses.iter().find(|&&(id, _)| id == store) {
            Some(&(_, address)) => std::ptr::with_exposed_provenance_mut(address),
            None => panic!("{name:?} is not listed for this operation"),
        }
    }

    /// Returns the `CUstream`, which is also a `cudaStream_t`, or `None` on the host.
    pub fn stream(&self) -> Option<*mut c_void> {
        self.stream.map(std::ptr::with_exposed_provenance_mut)
    }
}

type Fallback = Box<dyn FnOnce(&RawAccess)>;

/// A kernel in CUDA C, for [`Foreign::launch`]. It is compiled on first use, with no headers and with `--fmad=false`.
#[must_use]
pub struct CudaC {
    source: String,
    name: String,
    shape: Option<Shape>,
    fallback: Option<Fallback>,
}

impl CudaC {
    /// Creates a kernel from the `extern "C" __global__` function `name` in `source`.
    pub fn new(source: &str, name: &str) -> Self {
        Self { source: source.into(), name: name.into(), shape: None, fallback: None }
    }

    /// Runs at least this many threads along x, in blocks of 256.
    pub fn threads(self, count: usize) -> Self {
        let blocks = i32::try_from(count.div_ceil(256)).ok();
        Self { shape: blocks.map(|blocks| Shape { blocks: [blocks as u32, 1, 1], threads: [256, 1, 1] }), ..self }
    }

    /// Sets the number of blocks, and of threads in each block, along x, y and z.
    pub fn blocks(self, blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { shape: Some(Shape { blocks, threads }), ..self }
    }

    /// Sets the fallback that runs in place of the kernel on a rank with no GPU.
    pub fn or_on_host(self, fallback: impl FnOnce(&RawAccess) + 'static) -> Self {
        Self { fallback: Some(Box::new(fallback)), ..self }
    }
}

impl Device {
    /// Begins an operation in CUDA C, or of another library, on this rank's own device.
    #[track_caller]
    pub fn foreign(&self) -> Foreign {
        Foreign { device: self.clone(), arguments: Vec::new(), after: Event::all([]), line: SourceLine::caller() }
    }
}
