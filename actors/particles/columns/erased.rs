//! What all kinds of column have in common.

use std::any::{Any, type_name};
use std::cell::{Cell, RefMut};
use std::pin::Pin;
use std::rc::Rc;

use crate::actors::device::{Buffer, RawBuffer, RowDirection, Rows, Slots};
use crate::actors::kernel::{BufferId, Element};
use crate::base::{Error, Result, Site, error, line_of};
use crate::bridge::Parcel;
use crate::remote::AddressNames;

pub(crate) struct ColumnInfo {
    pub name: String,
    /// The column as errors name it: `column "velocity" of particles "atoms"`.
    pub label: String,
    pub type_name: &'static str,
    pub size: usize,
    pub alignment: usize,
    pub kind: ColumnKind,
    /// Identifies the column in kernels. Its buffer changes as it grows.
    pub id: BufferId,
    pub is_read_only: bool,
    /// Counts the accesses that may have changed the values. Those through a [`ColumnKind::Device`]'s buffers are
    /// missing.
    pub changes: Cell<u64>,
    /// The version of the table, and the number of changes, when the values were last sent to the ghosts.
    pub sent: Cell<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnKind {
    Plain,
    Serde,
    Device,
}

impl ColumnInfo {
    pub(super) fn new<T>(set: &str, name: &str, kind: ColumnKind) -> Self {
        let label = format!("column {name:?} of {set}");
        let type_name = type_name::<T>();
        Self {
            name: name.into(),
            label,
            type_name,
            size: size_of::<T>(),
            alignment: align_of::<T>(),
            kind,
            id: BufferId::new(),
            is_read_only: false,
            changes: Cell::new(0),
            sent: Cell::new((0, 0)),
        }
    }

    pub fn note_change(&self) {
        self.changes.update(|changes| changes + 1);
    }

    /// Whether the values may have changed since `changes` had this count.
    pub fn has_changed_since(&self, changes: u64) -> bool {
        self.kind == ColumnKind::Device || self.changes.get() != changes
    }

    pub(super) fn lacks_ghosts(&self) -> Error {
        let remedy = "name it in `build_ghosts`, write them, or read only what is `owned`";
        error!(Invalid, "the ghosts have no values in {}; {remedy}", self.label)
    }

    pub(super) fn conflict(&self, site: Site) -> Error {
        let label = &self.label;
        let line = line_of(site);
        error!(Conflict, "{label} is in use by the view or the operation at {line}; drop or await that first")
    }
}

/// The rows that stay, in their new order.
#[derive(Default)]
pub(crate) struct RowOrder {
    pub(super) rows: Rows,
    /// Applies the order in place: for each n from 0 up, row n is swapped with row `swaps[n]`.
    pub(super) swaps: Vec<u32>,
    /// The current position of each row while the swaps are computed.
    places: Vec<u32>,
}

impl RowOrder {
    /// Sets the order. No row may be listed twice.
    pub fn refill(&mut self, rows: impl IntoIterator<Item = u32>) {
        let Self { rows: kept, swaps, places } = self;
        kept.refill(rows);
        // From index `place` on, `swaps` holds the row that is currently at each position.
        for list in [&mut *swaps, &mut *places] {
            list.clear();
            list.extend(0..kept.end() as u32);
        }
        for place in 0..kept.len() {
            let from = places[kept.at(place)];
            let displaced = swaps[place];
            swaps[from as usize] = displaced;
            places[displaced as usize] = from;
            swaps[place] = from;
        }
        swaps.truncate(kept.len());
    }

    pub fn len(&self) -> usize {
        self.swaps.len()
    }
}

/// The values of a column, opened for exclusive access.
pub(crate) enum OpenColumn<'a> {
    Serde(Box<dyn Encoded + 'a>),
    Device(DeviceLock<'a>),
}

/// All rows of a column on the device. No view of the column can be taken while this value lives.
pub(crate) struct DeviceLock<'a> {
    pub buffer: RawBuffer,
    pub(super) _guard: Option<RefMut<'a, dyn Any>>,
}

impl DeviceLock<'_> {
    pub fn typed<T: Element>(&self) -> Buffer<T> {
        Buffer::new(self.buffer.clone())
    }
}

/// Copies some rows of a buffer to the host.
pub(super) fn download<T: Element>(values: &RawBuffer, rows: &Rows) -> TakenValues {
    let taken = values.device().alloc::<T>(rows.len());
    values.move_rows(rows, &taken.raw, Slots::packed(size_of::<T>()), RowDirection::Pack);
    let read = taken.read(..);
    Box::pin(async { Ok(Box::new(read.await?.to_vec()) as _) })
}

pub(crate) trait Encoded {
    fn encode(&self, rows: &mut dyn Iterator<Item = usize>) -> Result<Parcel>;

    /// Overwrites the rows from `start` on.
    fn decode(&mut self, start: usize, values: Parcel) -> Result<()>;

    /// Encodes one row as a record of a checkpoint.
    fn save(&self, row: usize, address_names: &AddressNames) -> Result<Vec<u8>>;
    fn restore(&mut self, row: usize, record: &[u8], address_names: &AddressNames) -> Result<()>;
}

/// A future that returns a `Vec` of a column's value type.
pub(crate) type TakenValues = Pin<Box<dyn Future<Output = Result<Box<dyn Any>>>>>;

/// A column with its value type erased. Methods that return no `Result` require that no view of the column is alive.
pub(crate) trait ErasedColumn {
    fn about(&self) -> &ColumnInfo;

    /// Fails if a view of the column is alive.
    fn check_free(&self) -> Result<()>;

    fn open(&self, site: Site) -> Result<OpenColumn<'_>>;

    /// Resizes the column to `all` rows, of which those from `kept` on are blank. The only failure is lack of memory.
    fn resize(&self, kept: usize, owned: usize, all: usize) -> Result<()>;

    /// Fails if the ghosts' rows hold no values. A [`ColumnKind::Device`] leaves that to the operation that reads them.
    fn check_has_ghosts(&self) -> Result<()> {
        Ok(())
    }

    /// Sets whether the ghosts' rows hold values. If not, reading them is an error until they are written or resized.
    fn set_has_ghosts(&self, has_ghosts: bool);

    /// Prepares for [`Self::rearrange`].
    fn fetch(&self, _: Site) -> Result<()> {
        Ok(())
    }

    /// Moves the rows of `order` to the front. The column has to be resized next.
    fn rearrange(&self, order: &RowOrder);

    /// Whether a checkpoint may lack the column.
    fn has_default(&self) -> bool;

    /// Sets all rows to the default, if there is one.
    fn fill_with_default(&self, site: Site) -> Result<()>;

    /// Returns a `Vec` of the values in these rows. Those of a serde column are moved out, and must not be used again.
    fn take(&self, rows: &Rows) -> TakenValues;
}

impl dyn ErasedColumn {
    /// Opens a column for kernels and other work on the device.
    pub fn on_device(&self, site: Site) -> Result<DeviceLock<'_>> {
        match self.open(site)? {
            OpenColumn::Device(lock) => Ok(lock),
            OpenColumn::Serde(_) => {
                Err(error!(Invalid, "{} goes through serde, and only plain data can be used here", self.about().label))
            }
        }
    }
}

pub(crate) trait SealedColumn {
    /// The id is stored in the handle itself, where the compiler can see that a kernel's writes do not change it.
    fn id(&self) -> BufferId;

    fn stored(&self) -> Rc<dyn ErasedColumn>;
}

/// A [`Column`](crate::Column) or a [`DeviceColumn`](crate::DeviceColumn) of any value type, for use in lists of
/// columns.
#[expect(private_bounds, reason = "it is sealed")]
pub trait AnyColumn: SealedColumn {}

pub trait Typed<T> {
    /// Returns the values of a serde column's rows and ghosts, and `None` for any other column.
    fn serde_values(&self, _: Site) -> Option<Result<RefMut<'_, [T]>>> {
        None
    }
}

/// A [`Column`](crate::Column) or a [`DeviceColumn`](crate::DeviceColumn) of `T`s.
pub trait ColumnOf<T>: AnyColumn + Typed<T> {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn the_swaps_give_the_order(rows in Just(Vec::from_iter(0..40_u32)).prop_shuffle(), kept in 0..=40_usize) {
            let mut order = RowOrder::default();
            let mut values = Vec::from_iter(0..40);
            order.refill(rows[..kept].iter().copied());
            order.swaps.iter().enumerate().for_each(|(place, &row)| values.swap(place, row as usize));
            prop_assert_eq!(&values[..kept], &rows[..kept]);
        }
    }
}
