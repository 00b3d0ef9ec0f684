//! Checkpoints in a folder that all ranks share. Only rank 0 manages the `folder` itself.

mod calls;
mod checksums;
mod folder;
mod folder_lock;

pub(super) use calls::OnDisk;
