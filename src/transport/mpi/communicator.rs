//! A communicator of ranktor's own, with the collectives that start and end an attempt.
//!
//! If a rank is lost, an ordinary collective fails on some ranks and may block on the others. So a rank that sees a
//! failure revokes the communicator, which releases them. A new communicator may likewise exist on only some ranks,
//! where the others could not revoke it, so the ranks agree on its creation. Agreements match by their order, so after
//! a failure every survivor takes part in exactly one that fails, and then shrinks the communicator.
//!
//! Open MPI 5.0 can crash if it learns of a loss while it creates a communicator. So a recovery creates only one.

use std::cell::Cell;
use std::ffi::c_int;

use bytemuck::Pod;
use mpi::ffi;

use super::check;
use super::ulfm::Ulfm;
use crate::base::{Error, Rank, Result, ensure};

/// The communicator is live until it is freed. Its methods are collective unless they say otherwise.
pub(super) struct MpiCommunicator {
    pub raw: ffi::MPI_Comm,
    /// `Some` in a job that survives losses.
    pub ulfm: Option<&'static Ulfm>,
    has_agreed_on_loss: Cell<bool>,
}

// SAFETY: a handle is valid on every thread, and the `MpiLock` with the launch order keeps calls from overlapping.
unsafe impl Send for MpiCommunicator {}

impl MpiCommunicator {
    /// # Safety
    ///
    /// The handle is live.
    unsafe fn new(raw: ffi::MPI_Comm, ulfm: Option<&'static Ulfm>) -> Self {
        // SAFETY: by the contract.
        unsafe { call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN)) };
        Self { raw, ulfm, has_agreed_on_loss: false.into() }
    }

    /// Returns a communicator of the original's ranks, or with `ulfm` of those that are left.
    ///
    /// # Safety
    ///
    /// The original is live.
    pub unsafe fn of(original: ffi::MPI_Comm, ulfm: Option<&'static Ulfm>) -> Result<Self> {
        // SAFETY: by the contract.
        unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            match ulfm {
                Some(ulfm) => check("MPIX_Comm_shrink", || (ulfm.shrink)(original, &mut raw))?,
                None => try_call!(MPI_Comm_dup(original, &mut raw))?,
            }
            Ok(Self::new(raw, ulfm))
        }
    }

    /// Returns this rank's number and the number of ranks. The call is not collective.
    pub fn position(&self) -> (Rank, usize) {
        // SAFETY: the communicator is live.
        unsafe { (Rank(output_of!(MPI_Comm_rank(self.raw)) as usize), output_of!(MPI_Comm_size(self.raw)) as usize) }
    }

    /// Returns a communicator for the transport. In a job that survives losses that is this one, and the tags keep
    /// their messages apart.
    pub fn for_transport(&self) -> Result<Self> {
        // SAFETY: the communicator is live, and is never freed if it has `ulfm`.
        unsafe { if self.ulfm.is_some() { Ok(Self::new(self.raw, self.ulfm)) } else { Self::of(self.raw, None) } }
    }

    /// Returns the communicator of the ranks on this host, which keep their order.
    pub fn split_by_host(&self) -> Result<Self> {
        // SAFETY: the communicator is live, and so is the new one.
        unsafe {
            let raw =
                try_output_of!(MPI_Comm_split_type(self.raw, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL));
            self.confirm(raw).map(|raw| Self::new(raw, self.ulfm))
        }
    }

    /// Overwrites `bytes` with those of rank 0. They must be equally long on all ranks.
    pub fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        let length = bytes.len() as c_int;
        // SAFETY: the buffer has the length given.
        let outcome =
            unsafe { try_call!(MPI_Bcast(bytes.as_mut_ptr().cast(), length, ffi::RSMPI_UINT8_T, 0, self.raw)) };
        outcome.inspect_err(|_| self.revoke())
    }

    /// Returns the value of each rank, in rank order.
    pub fn all_gather<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let length = size_of::<T>() as c_int;
        let mut all = vec![own; self.position().1];
        // SAFETY: the vector has room for each rank's value, and any bytes are a valid `T`.
        let outcome = unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            let target = all.as_mut_ptr().cast();
            try_call!(MPI_Allgather((&raw const own).cast(), length, byte, target, length, byte, self.raw))
        };
        outcome.inspect_err(|_| self.revoke()).map(|()| all)
    }

    /// Makes the communicator's operations fail on all ranks, in a job that survives losses. The call is not
    /// collective.
    pub fn revoke(&self) {
        if let Some(ulfm) = self.ulfm {
            // SAFETY: the communicator is live.
            let _it_is_revoked_already = check("MPIX_Comm_revoke", || unsafe { (ulfm.revoke)(self.raw) });
        }
    }

    /// In a job that survives losses, makes a step fail on all ranks if it has failed on one or a rank is lost.
    pub fn confirm<T>(&self, own: Result<T>) -> Result<T> {
        let Some(ulfm) = self.ulfm else { return own };
        let own = own.inspect_err(|_| self.revoke());
        let mut has_succeeded = c_int::from(own.is_ok());
        // SAFETY: the communicator is live.
        let agreed = check("MPIX_Comm_agree", || unsafe { (ulfm.agree)(self.raw, &mut has_succeeded) });
        self.has_agreed_on_loss.set(agreed.is_err() || has_succeeded == 0);
        let value = own?;
        agreed?;
        ensure!(has_succeeded != 0, Lost, "another rank has found that a rank is lost");
        Ok(value)
    }

    /// Returns the communicator of the survivors, and the ranks that are lost. Call this after any failure.
    pub fn shrink(&self, loss: Error) -> Result<(Self, Vec<Rank>)> {
        if self.ulfm.is_none() {
            return Err(loss);
        }
        if !self.has_agreed_on_loss.get() {
            let _fails_on_all_ranks = self.confirm::<()>(Err(loss.clone()));
        }
        let size = self.position().1;
        let old = Vec::from_iter(0..size as c_int);
        let mut new = vec![0; size];
        // SAFETY: both communicators are live, and both arrays have an entry for each rank of the old one.
        let survivors = unsafe {
            let survivors = Self::of(self.raw, self.ulfm)?;
            let mut groups = [self.raw, survivors.raw].map(|raw| output_of!(MPI_Comm_group(raw)));
            call!(MPI_Group_translate_ranks(groups[0], size as c_int, old.as_ptr(), groups[1], new.as_mut_ptr()));
            groups.iter_mut().for_each(|group| call!(MPI_Group_free(group)));
            survivors
        };
        let lost = Vec::from_iter((0..size).filter(|&rank| new[rank] < 0).map(Rank));
        // With no rank lost, another attempt would fail in the same way.
        if lost.is_empty() { Err(loss) } else { Ok((survivors, lost)) }
    }

    /// A job that survives losses frees no communicator, so MPI cannot deliver late messages to a new one.
    pub fn free(mut self) {
        if self.ulfm.is_none() {
            // SAFETY: the communicator is live, and cannot be used again.
            let _a_loss_changes_nothing = unsafe { ffi::MPI_Comm_free(&mut self.raw) };
        }
    }
}
