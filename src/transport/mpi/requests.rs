//! Unfinished sends and receives, each with what keeps its memory alive.

use std::ffi::c_int;

use mpi::ffi;

use crate::base::Result;

#[derive_where::derive_where(Default)]
pub(super) struct Requests<Owner> {
    handles: Vec<ffi::MPI_Request>,
    owners: Vec<Owner>,
    indices: Vec<c_int>,
}

// SAFETY: a handle is valid on every thread, and only one thread calls MPI at a time.
unsafe impl<Owner: Send> Send for Requests<Owner> {}

impl<Owner> Requests<Owner> {
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// # Safety
    ///
    /// The request is live, and its memory stays valid for as long as `owner` is held here.
    pub unsafe fn push(&mut self, handle: ffi::MPI_Request, owner: Owner) {
        self.handles.push(handle);
        self.owners.push(owner);
    }

    /// Passes the owner of each completed request to `ended`. Open MPI tests the requests first and makes progress
    /// afterwards, so only a second test reports what the first has completed.
    #[inline]
    pub fn reap(&mut self, mut ended: impl FnMut(Owner)) -> Result<()> {
        for _ in 0..2 {
            if !self.is_empty() {
                self.test(&mut ended)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn test(&mut self, mut ended: impl FnMut(Owner)) -> Result<()> {
        self.indices.resize(self.handles.len(), 0);
        let length = self.handles.len() as c_int;
        let mut count = 0;
        let handles = self.handles.as_mut_ptr();
        let indices = self.indices.as_mut_ptr();
        // SAFETY: both arrays are this long, and every request is live.
        unsafe { try_call!(MPI_Testsome(length, handles, &mut count, indices, ffi::RSMPI_STATUSES_IGNORE))? };
        let indices = &mut self.indices[..count as usize];
        indices.sort_unstable();
        for &index in indices.iter().rev() {
            self.handles.swap_remove(index as usize);
            ended(self.owners.swap_remove(index as usize));
        }
        Ok(())
    }

    /// Like [`Self::reap`] after an error, for the requests that have ended in any way.
    pub fn reap_failed(&mut self, mut ended: impl FnMut(Owner)) {
        for index in (0..self.handles.len()).rev() {
            let mut done = 0;
            // SAFETY: the request is live, or MPI has set its handle to null, which counts as done.
            unsafe { ffi::MPI_Test(&mut self.handles[index], &mut done, ffi::RSMPI_STATUS_IGNORE) };
            if done != 0 {
                self.handles.swap_remove(index);
                ended(self.owners.swap_remove(index));
            }
        }
    }
}

impl<Owner> Drop for Requests<Owner> {
    /// MPI may use the memory of an unfinished request at any time, so that memory is leaked.
    fn drop(&mut self) {
        self.owners.drain(..).for_each(std::mem::forget);
    }
}
