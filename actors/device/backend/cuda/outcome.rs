//! What a kernel leaves on a GPU besides its operands: the partial results of its reductions, and a byte for each
//! operand that it indexes, which an index outside that operand sets.

use super::gpu::Gpu;
use super::partials::ThreadPartials;
use crate::actors::device::backend::interface::{Arguments, Backend, ReadOutcome, Stream, SweepOutcome};
use crate::actors::device::backend::memory::Memory;
use crate::actors::kernel::Reduced;
use crate::base::Result;

pub(super) struct DeviceOutcome {
    pub partials: Vec<ThreadPartials>,
    /// How many partial results this step has written so far, for each reduction. This is `None` until they are reset.
    threads: Option<usize>,
    flags: usize,
    misses: Option<Memory>,
    has_begun: bool,
    /// Receives the result of each reduction, and then the bytes of `misses`.
    on_host: Option<Memory>,
}

impl DeviceOutcome {
    /// `most` is the number of threads that one step has at most.
    pub async fn new(gpu: &Gpu, reductions: &[Reduced], most: usize, flags: usize) -> Result<Self> {
        let mut partials = Vec::new();
        for reduced in reductions {
            partials.push(ThreadPartials::new(gpu, reduced.fold, most).await?);
        }
        let misses = if flags > 0 { Some(gpu.scratch(flags).await?) } else { None };
        let bytes = partials.iter().map(|partials| partials.result(false).1.len()).sum::<usize>() + flags;
        let on_host = if bytes > 0 { Some(gpu.host_scratch(bytes).await?) } else { None };
        Ok(Self { partials, threads: None, flags, misses, has_begun: false, on_host })
    }

    pub fn begin_step(&mut self) {
        self.threads = None;
    }

    /// Resets what the first work of the sweep or of a step has to. Returns the number of partial results so far.
    pub fn begin_work(&mut self, stream: &mut dyn Stream) -> Result<usize> {
        if let Some(misses) = self.misses.as_ref().filter(|_| !std::mem::replace(&mut self.has_begun, true)) {
            // SAFETY: the flags are this value's own.
            unsafe { stream.clear(misses, 0..self.flags) }?;
        }
        if self.threads.is_none() {
            self.partials.iter().try_for_each(|partials| partials.reset(stream))?;
        }
        Ok(*self.threads.get_or_insert(0))
    }

    /// Appends the arguments of the reductions, for a launch of this many threads.
    pub fn push_partials(&mut self, stream: &mut dyn Stream, threads: usize, arguments: &mut Arguments) -> Result<()> {
        let first = self.begin_work(stream)?;
        for partials in &self.partials {
            partials.arguments(stream, first..first + threads).into_iter().for_each(|word| arguments.push(word));
        }
        self.threads = Some(first + threads);
        Ok(())
    }

    /// Returns the address of a flag.
    pub fn flag(&self, stream: &mut dyn Stream, number: usize) -> u64 {
        let misses = self.misses.as_ref().expect("the kernel has flags");
        stream.keep(misses);
        misses.at(number..number + 1) as u64
    }

    /// See [`Sweep::outcome`](crate::actors::device::backend::interface::Sweep::outcome).
    pub fn fetch(&mut self, stream: &mut dyn Stream, reduces: bool) -> Result<ReadOutcome> {
        let threads = self.begin_work(stream)?;
        let on_host = self.on_host.take().expect("the kernel has a reduction or a table");
        let mut results = Vec::new();
        let mut end = 0;
        for partials in self.partials.iter().filter(|_| reduces) {
            partials.fold(stream, threads)?;
            let (result, bytes) = partials.result(false);
            results.push((partials.fold, end..end + bytes.len()));
            // SAFETY: both memories are this value's own.
            unsafe { stream.copy(result, bytes.clone(), &on_host, end) }?;
            end += bytes.len();
        }
        let flags = self.flags;
        // SAFETY: as above.
        self.misses.iter().try_for_each(|misses| unsafe { stream.copy(misses, 0..flags, &on_host, end) })?;
        Ok(Box::new(move || {
            // SAFETY: the copies have ended, and nothing else has the memory.
            let bytes = unsafe { on_host.slice(0..end + flags) };
            let partials = results.into_iter().map(|(fold, range)| ThreadPartials::read(fold, &bytes[range])).collect();
            SweepOutcome { partials, missed_table: bytes[end..].iter().position(|&flag| flag != 0) }
        }))
    }
}
