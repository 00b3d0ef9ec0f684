//! Scratch buffers that are kept from step to step.

use std::any::type_name;

use derive_more::Debug;

use super::buffer::Buffer;
use super::device::Device;
use super::event::Event;
use super::raw_buffer::RawBuffer;
use crate::actors::kernel::Element;
use crate::base::{Result, ensure};

/// Named scratch buffers and scalars on one device, each of its own type and length.
///
/// ```
/// use ranktor::Workspace;
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let mut scratch = Workspace::new(&Device::local(&world), "tree");
///     for nodes in [100, 250, 80] {
///         scratch.reset();
///         let masses = scratch.buffer::<f64>("masses", nodes)?;
///         let count = scratch.scalar::<u32>("count")?;
///         assert_eq!((masses.len(), count.read(..).await?[0]), (nodes, 0));
///         count.write(0, vec![7]);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Debug)]
#[debug("workspace {name:?}")]
pub struct Workspace {
    device: Device,
    name: String,
    /// The buffers in the order in which they were first asked for, each at its whole capacity.
    entries: Vec<(String, RawBuffer)>,
}

impl Workspace {
    /// Creates an empty workspace. Its name appears in errors.
    pub fn new(device: &Device, name: &str) -> Self {
        Self { device: device.clone(), name: name.into(), entries: Vec::new() }
    }

    /// Returns the buffer of this name, with this length. A new buffer is zero, and any other holds what was left in
    /// it.
    ///
    /// A buffer that has to grow is copied to new memory, which is at least half as large again. Earlier handles still
    /// refer to the old memory.
    pub fn buffer<T: Element>(&mut self, name: &str, length: usize) -> Result<Buffer<T>> {
        let origin = format_args!("named {name:?} in workspace {:?}", self.name);
        let make = |capacity| RawBuffer::new::<T>(&self.device, capacity, &origin);
        let Some(place) = self.entries.iter().position(|(known, _)| known == name) else {
            let new = make(length);
            self.entries.push((name.into(), new.clone()));
            return Ok(Buffer::new(new));
        };
        let old = &self.entries[place].1;
        ensure!(old.holds::<T>(), Invalid, "{old} was asked for with the type `{}`", type_name::<T>());
        if length > old.length {
            let grown = make(length.max(old.length.saturating_add(old.length / 2)));
            grown.copy_from(0, old, ..);
            self.entries[place].1 = grown;
        }
        Ok(Buffer::new(self.entries[place].1.with_length(length)))
    }

    /// Returns the buffer of this name, with one element.
    pub fn scalar<T: Element>(&mut self, name: &str) -> Result<Buffer<T>> {
        self.buffer(name, 1)
    }

    /// Sets every buffer to zero over its whole capacity, and keeps the memory.
    pub fn reset(&self) -> Event {
        Event::all(&self.extents().map(|buffer| buffer.clear(..)).collect::<Vec<_>>())
    }

    pub(crate) fn extents(&self) -> impl Iterator<Item = &RawBuffer> {
        self.entries.iter().map(|(_, buffer)| buffer)
    }
}
