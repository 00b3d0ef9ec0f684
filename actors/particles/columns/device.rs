//! Columns whose values are buffers on the device.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::erased::{
    AnyColumn, ColumnInfo, ColumnKind, ColumnOf, DeviceLock, ErasedColumn, OpenColumn, RowOrder, SealedColumn,
    TakenValues, Typed, download,
};
use crate::actors::device::{Buffer, Device, RawBuffer, RowDirection, Rows, Slots, Workspace};
use crate::actors::kernel::{BufferId, Element};
use crate::base::{Result, Site};

/// One `T` for each of a rank's [`Particles`](crate::Particles), as [`Buffer`]s on its device. Clones are cheap, and
/// share the values.
///
/// The column has no synchronous views, so any operation of the device can use it. A new row is zero.
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{}", self.0.about.label)]
pub struct DeviceColumn<T>(Rc<DeviceValues<T>>, BufferId);

struct DeviceValues<T> {
    about: ColumnInfo,
    state: RefCell<DeviceBuffers>,
    default: Cell<Option<T>>,
}

struct DeviceBuffers {
    /// Two buffers. Rearranging the rows copies the values from the current one, which `side` selects, to the other.
    buffers: Workspace,
    side: bool,
    /// The rows from here on are cleared when the buffer is next used, so that a `push` needs no operation on the
    /// device.
    valid: usize,
    owned: usize,
    all: usize,
}

impl<T: Element> DeviceColumn<T> {
    pub(crate) fn new(device: &Device, set: &str, name: &str) -> Self {
        let about = ColumnInfo::new::<T>(set, name, ColumnKind::Device);
        let buffers = Workspace::new(device, &about.label);
        let state = DeviceBuffers { buffers, side: false, valid: 0, owned: 0, all: 0 };
        let id = about.id;
        Self(Rc::new(DeviceValues { about, state: RefCell::new(state), default: Cell::new(None) }), id)
    }

    /// Sets the value that every particle gets when it is restored from a checkpoint that lacks this column.
    #[must_use]
    pub fn default_on_restore(self, value: T) -> Self {
        self.0.default.set(Some(value));
        self
    }

    /// The values of this rank's own particles, for kernels, copies and views.
    ///
    /// The buffer belongs to the column only until the rows next change, so call this again after that.
    pub fn owned(&self) -> Buffer<T> {
        Buffer::new(self.0.extent().with_length(self.0.state.borrow().owned))
    }

    /// The values of this rank's own particles, followed by those of its ghosts. An operation that only reads the
    /// ghosts' values fails if they have been neither received nor written.
    pub fn all(&self) -> Buffer<T> {
        Buffer::new(self.0.extent())
    }
}

impl<T: Element> DeviceValues<T> {
    fn extent(&self) -> RawBuffer {
        let DeviceBuffers { buffers, side, valid, all, .. } = &mut *self.state.borrow_mut();
        let buffer = buffers.buffer::<T>(if *side { "odd" } else { "even" }, *all).expect("it has one type");
        if valid < all {
            buffer.raw.clear(std::mem::replace(valid, *all)..);
        }
        RawBuffer::clone(&buffer.raw)
    }
}

impl<T: Element> ErasedColumn for DeviceValues<T> {
    fn about(&self) -> &ColumnInfo {
        &self.about
    }

    fn check_free(&self) -> Result<()> {
        let viewed_at = self.state.borrow().buffers.extents().find_map(RawBuffer::viewed_at);
        viewed_at.map_or(Ok(()), |site| Err(self.about.conflict(site)))
    }

    fn open(&self, _: Site) -> Result<OpenColumn<'_>> {
        Ok(OpenColumn::Device(DeviceLock { buffer: self.extent(), _guard: None }))
    }

    fn resize(&self, kept: usize, owned: usize, all: usize) -> Result<()> {
        self.set_has_ghosts(true);
        let state = &mut *self.state.borrow_mut();
        state.valid = state.valid.min(kept).min(all);
        state.owned = owned;
        state.all = all;
        Ok(())
    }

    fn set_has_ghosts(&self, has_ghosts: bool) {
        if has_ghosts {
            self.state.borrow().buffers.extents().for_each(|extent| extent.refuse_reading(None));
        } else {
            let extent = self.extent();
            extent.refuse_reading(Some((self.state.borrow().owned, self.about.lacks_ghosts())));
        }
    }

    fn rearrange(&self, order: &RowOrder) {
        self.set_has_ghosts(true);
        let old = self.extent();
        let rows = order.len();
        let mut state = self.state.borrow_mut();
        state.side = !state.side;
        state.valid = rows;
        state.owned = rows;
        state.all = rows;
        drop(state);
        old.move_rows(&order.rows, &self.extent(), Slots::packed(size_of::<T>()), RowDirection::Pack);
    }

    fn has_default(&self) -> bool {
        self.default.get().is_some()
    }

    fn fill_with_default(&self, _: Site) -> Result<()> {
        let values = Buffer::<T>::new(self.extent());
        self.default.get().map(|value| values.write(0, vec![value; values.len()]));
        Ok(())
    }

    fn take(&self, rows: &Rows) -> TakenValues {
        download::<T>(&self.extent(), rows)
    }
}

impl<T: Element> AnyColumn for DeviceColumn<T> {}
impl<T: Element> ColumnOf<T> for DeviceColumn<T> {}
impl<T> Typed<T> for DeviceColumn<T> {}

impl<T: Element> SealedColumn for DeviceColumn<T> {
    #[inline(always)]
    fn id(&self) -> BufferId {
        self.1
    }

    fn stored(&self) -> Rc<dyn ErasedColumn> {
        self.0.clone()
    }
}
