//! Columns hold one value for each particle. Those in `host` have synchronous views, and those in `device` have
//! buffers. The `table` of a set handles all its columns alike, through `ErasedColumn`.

mod device;
mod erased;
mod host;
mod pairs;
mod storage;
mod table;

pub use device::DeviceColumn;
pub use erased::{AnyColumn, ColumnOf};
pub(crate) use erased::{ColumnInfo, ColumnKind, DeviceLock, Encoded, ErasedColumn, OpenColumn, SealedColumn};
pub use host::{Column, ColumnView, ColumnViewMut};
pub use pairs::PairColumn;
pub(super) use table::ColumnTable;
