//! A growing array on this rank's device that the host can also access synchronously.

use std::fmt::Display;

use super::device::Device;
use super::raw_buffer::RawBuffer;
use crate::actors::device::backend::Queue;
use crate::actors::device::checked::{Endpoint, HostCopy};
use crate::actors::kernel::Element;
use crate::base::{Result, Site};

/// The host keeps its access from one view to the next, until the device needs the rows again. Every operation on the
/// buffer has to have ended before the host accesses it, or before it grows.
pub(crate) struct ResidentRows {
    label: String,
    /// The buffer at its whole capacity.
    buffer: RawBuffer,
    allocate: fn(&Device, usize, &dyn Display) -> RawBuffer,
    on_host: Option<HostCopy>,
    /// The rows from here on are cleared when they are next used.
    valid: usize,
    length: usize,
}

impl ResidentRows {
    pub fn new<T: Element>(device: &Device, label: &str) -> Self {
        let label = format!("for {label}");
        let buffer = RawBuffer::new::<T>(device, 0, &label);
        Self { label, buffer, allocate: RawBuffer::new::<T>, on_host: None, valid: 0, length: 0 }
    }

    fn bytes_of(&self, rows: usize) -> usize {
        rows * self.buffer.description().element_size
    }

    /// Sets the number of rows, of which those from `kept` on become zero.
    pub fn resize(&mut self, kept: usize, length: usize) -> Result<()> {
        self.valid = self.valid.min(kept).min(length);
        self.length = self.valid;
        if length > self.buffer.length {
            self.release_host()?;
            let capacity = length.max(self.buffer.length + self.buffer.length / 2).max(8);
            let grown = (self.allocate)(self.buffer.device(), capacity, &self.label);
            let bytes = 0..self.bytes_of(self.valid);
            let uses = vec![self.buffer.usage(bytes.clone(), true, false), grown.usage(bytes.clone(), false, true)];
            let [from, to] = [&self.buffer, &grown].map(|buffer| Endpoint::Front(buffer.id()));
            let operation = grown.local_device()?.acquire_now(uses, None, &self.buffer)?;
            operation.enqueue(Queue::Compute, &[], |encoder| encoder.copy(&from, bytes, &to, 0))?;
            self.buffer = grown;
        }
        self.length = length;
        Ok(())
    }

    fn release_host(&mut self) -> Result<()> {
        self.on_host.take().map_or(Ok(()), |copy| copy.write_back(self.bytes_of(self.valid)))
    }

    /// Returns the rows for operations on the device.
    pub fn on_device(&mut self) -> Result<RawBuffer> {
        self.release_host()?;
        if self.valid < self.length {
            let bytes = self.bytes_of(self.valid)..self.bytes_of(self.length);
            let uses = vec![self.buffer.usage(bytes.clone(), false, true)];
            let operation = self.buffer.local_device()?.acquire_now(uses, None, &self.buffer)?;
            operation.enqueue(Queue::Compute, &[], |encoder| encoder.clear(self.buffer.id(), bytes))?;
            self.valid = self.length;
        }
        Ok(self.buffer.with_length(self.length))
    }

    /// Brings the rows to the host, unless they are there.
    pub fn fetch(&mut self, site: Site) -> Result<()> {
        let blank = self.bytes_of(self.valid)..self.bytes_of(self.length);
        if self.on_host.is_none() && self.length > 0 {
            let uses = vec![self.buffer.usage(0..self.buffer.bytes(), true, true)];
            let operation = self.buffer.local_device()?.acquire_now(uses, Some(site), &self.buffer)?;
            self.on_host = Some(operation.into_host_copy(self.buffer.id(), blank.start)?);
        }
        if !blank.is_empty() {
            self.bytes_mut()[blank].fill(0);
            self.valid = self.length;
        }
        Ok(())
    }

    /// The rows must have been [fetched](Self::fetch).
    pub fn bytes(&self) -> &[u8] {
        self.on_host.as_ref().map_or(&[], |copy| &copy.bytes()[..self.bytes_of(self.length)])
    }

    /// The rows must have been [fetched](Self::fetch).
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let bytes = self.bytes_of(self.length);
        self.on_host.as_mut().map_or(&mut [], |copy| &mut copy.bytes_mut()[..bytes])
    }
}
