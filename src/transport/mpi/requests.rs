//! Unfinished sends and receives, each with what keeps its memory alive.
//!
//! When Open MPI 5.0 tests a request whose peer is lost, it frees the request although fragments may still be on their
//! way, and aborts the job if one then arrives. So a job that survives losses tests only requests that are complete,
//! and never touches those of a lost peer again. The posted receives tell it of the loss.

use std::ffi::c_int;

use mpi::ffi;

use crate::base::{Rank, Result};

pub(super) struct Requests<Owner> {
    handles: Vec<ffi::MPI_Request>,
    owners: Vec<(Rank, Owner)>,
    indices: Vec<c_int>,
    survives: bool,
}

// SAFETY: a handle is valid on every thread, and only one thread calls MPI at a time.
unsafe impl<Owner: Send> Send for Requests<Owner> {}

impl<Owner> Requests<Owner> {
    pub fn new(survives: bool) -> Self {
        Self { handles: Vec::new(), owners: Vec::new(), indices: Vec::new(), survives }
    }

    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// # Safety
    ///
    /// The request is live, and its memory stays valid for as long as `owner` is held here.
    pub unsafe fn push(&mut self, handle: ffi::MPI_Request, peer: Rank, owner: Owner) {
        self.handles.push(handle);
        self.owners.push((peer, owner));
    }

    /// Returns the owner of the request that was pushed last, if that has completed.
    #[inline]
    pub fn reap_last(&mut self) -> Result<Option<Owner>> {
        let last = self.handles.len() - 1;
        Ok(self.has_completed(last)?.then(|| self.remove(last).1))
    }

    #[inline]
    fn has_completed(&mut self, index: usize) -> Result<bool> {
        let handle = &mut self.handles[index];
        let mut done = 1;
        // SAFETY: the request is live.
        unsafe {
            if self.survives {
                try_call!(MPI_Request_get_status(*handle, &mut done, ffi::RSMPI_STATUS_IGNORE))?;
            }
            if done != 0 {
                try_call!(MPI_Test(handle, &mut done, ffi::RSMPI_STATUS_IGNORE))?;
            }
        }
        Ok(done != 0)
    }

    fn remove(&mut self, index: usize) -> (Rank, Owner) {
        self.handles.swap_remove(index);
        self.owners.swap_remove(index)
    }

    /// Passes the peer and the owner of each completed request to `ended`. Open MPI tests the requests first and makes
    /// progress afterwards, so only a second test reports what the first has completed.
    #[inline]
    pub fn reap(&mut self, mut ended: impl FnMut((Rank, Owner))) -> Result<()> {
        for _ in 0..2 - usize::from(self.survives) {
            if !self.is_empty() {
                self.test(&mut ended)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn test(&mut self, mut ended: impl FnMut((Rank, Owner))) -> Result<()> {
        if self.survives {
            for index in (0..self.handles.len()).rev() {
                if self.has_completed(index)? {
                    ended(self.remove(index));
                }
            }
            return Ok(());
        }
        self.indices.resize(self.handles.len(), 0);
        let length = self.handles.len() as c_int;
        let mut count = 0;
        let handles = self.handles.as_mut_ptr();
        let indices = self.indices.as_mut_ptr();
        // SAFETY: both arrays are this long, and every request is live.
        unsafe { try_call!(MPI_Testsome(length, handles, &mut count, indices, ffi::RSMPI_STATUSES_IGNORE))? };
        self.indices[..count as usize].sort_unstable();
        (0..count as usize).rev().for_each(|number| ended(self.remove(self.indices[number] as usize)));
        Ok(())
    }

    /// Like [`Self::reap`] on a revoked communicator, for the requests that have ended in any way or whose peer is
    /// lost.
    pub fn reap_failed(&mut self, lost: &[Rank], mut ended: impl FnMut(Owner)) {
        for index in (0..self.handles.len()).rev() {
            let mut done = c_int::from(lost.contains(&self.owners[index].0));
            if done == 0 {
                // SAFETY: the request is live, or MPI has set its handle to null, which counts as done.
                let _has_failed =
                    unsafe { try_call!(MPI_Test(&mut self.handles[index], &mut done, ffi::RSMPI_STATUS_IGNORE)) };
            }
            if done != 0 {
                ended(self.remove(index).1);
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
