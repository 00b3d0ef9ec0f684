//! Columns hold one value for each particle, on the `host` or the `device`. A set handles all its columns alike,
//! through `ErasedColumn`.

mod device;
mod host;

use std::any::{Any, type_name};
use std::cell::RefMut;
use std::pin::Pin;
use std::rc::Rc;

use crate::actors::device::{RawBuffer, Rows};
use crate::base::{Error, Result, Site, error, line_of};
use crate::bridge::Parcel;
use crate::remote::AddressNames;
pub use device::DeviceColumn;
pub use host::{Column, ColumnView, ColumnViewMut};

pub(crate) struct ColumnInfo {
    pub name: String,
    /// The column as errors name it: `column "velocity" of particles "atoms"`.
    pub label: String,
    pub type_name: &'static str,
    pub size: usize,
    pub alignment: usize,
    pub kind: ColumnKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnKind {
    Plain,
    Serde,
    Device,
}

impl ColumnInfo {
    fn new<T>(set: &str, name: &str, kind: ColumnKind) -> Self {
        let label = format!("column {name:?} of {set}");
        let type_name = type_name::<T>();
        Self { name: name.into(), label, type_name, size: size_of::<T>(), alignment: align_of::<T>(), kind }
    }

    fn lacks_ghosts(&self) -> Error {
        let remedy = "name it in `build_ghosts`, write them, or read only what is `owned`";
        error!(Invalid, "the ghosts have no values in {}; {remedy}", self.label)
    }

    fn conflict(&self, site: Site) -> Error {
        let label = &self.label;
        let line = line_of(site);
        error!(Conflict, "{label} is in use by the view or the operation at {line}; drop or await that first")
    }
}

/// The rows that stay, in their new order.
#[derive(Default)]
pub(crate) struct RowOrder {
    rows: Rows,
    /// Applies the order in place: for each n from 0 up, row n is swapped with row `swaps[n]`.
    swaps: Vec<u32>,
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
    Plain(RefMut<'a, [u8]>),
    Serde(Box<dyn Encoded + 'a>),
    Device(RawBuffer),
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

    /// Sets whether the ghosts' rows hold values. If not, reading them is an error until they are written or resized.
    fn set_has_ghosts(&self, has_ghosts: bool);

    /// Keeps only the rows of `order`, which are all owned afterwards.
    fn rearrange(&self, order: &RowOrder);

    /// Moves the values out of these rows, which must not be used again.
    fn take(&self, rows: &Rows) -> TakenValues;
}

pub(crate) trait SealedColumn {
    fn stored(&self) -> Rc<dyn ErasedColumn>;
}

/// A [`Column`] or a [`DeviceColumn`] of any value type, for use in lists of columns.
#[expect(private_bounds, reason = "it is sealed")]
pub trait AnyColumn: SealedColumn {}

pub trait Typed<T> {
    fn on_host(&self) -> Option<&Column<T>> {
        None
    }
}

/// A [`Column`] or a [`DeviceColumn`] of `T`s.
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
