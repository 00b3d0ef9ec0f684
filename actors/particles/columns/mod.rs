//! One value for each particle, on the `host` or the `device`, and what a set does with all its columns alike.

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
    /// As errors show it: `column "velocity" of particles "atoms"`.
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
        Self {
            name: name.into(),
            label,
            type_name: type_name::<T>(),
            size: size_of::<T>(),
            alignment: align_of::<T>(),
            kind,
        }
    }

    fn lacks_ghosts(&self) -> Error {
        error!(
            Invalid,
            "the ghosts have no values in {}; name it in `build_ghosts`, write them, or read only what is `owned`",
            self.label
        )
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
    /// The same in place: row n changes places with this one, for each n in turn.
    swaps: Vec<u32>,
    /// Where each row lies while the swaps are worked out.
    places: Vec<u32>,
}

impl RowOrder {
    /// No row is listed twice.
    pub fn refill(&mut self, rows: impl IntoIterator<Item = u32>) {
        let Self { rows: kept, swaps, places } = self;
        kept.refill(rows);
        // From the place that is being filled on, `swaps` has the row that lies at each.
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

/// A column that nobody else can use meanwhile.
pub(crate) enum OpenColumn<'a> {
    Plain(RefMut<'a, [u8]>),
    Serde(Box<dyn Encoded + 'a>),
    Device(RawBuffer),
}

pub(crate) trait Encoded {
    fn encode(&self, rows: &mut dyn Iterator<Item = usize>) -> Result<Parcel>;

    /// Writes over the rows from `start` on.
    fn decode(&mut self, start: usize, values: Parcel) -> Result<()>;

    /// One row's record in a checkpoint.
    fn save(&self, row: usize, address_names: &AddressNames) -> Result<Vec<u8>>;
    fn restore(&mut self, row: usize, record: &[u8], address_names: &AddressNames) -> Result<()>;
}

/// A `Vec` of a column's type.
pub(crate) type TakenValues = Pin<Box<dyn Future<Output = Result<Box<dyn Any>>>>>;

/// A column with its type forgotten. Those methods that give no result need it to be free.
pub(crate) trait ErasedColumn {
    fn about(&self) -> &ColumnInfo;

    /// An error if a view of it lives.
    fn check_free(&self) -> Result<()>;

    fn open(&self, site: Site) -> Result<OpenColumn<'_>>;

    /// The rows past `kept` are blank afterwards. It fails only for lack of memory.
    fn resize(&self, kept: usize, owned: usize, all: usize) -> Result<()>;

    /// Whether the ghosts' rows hold values. If not, reading them is an error until they are written or resized.
    fn set_has_ghosts(&self, has_ghosts: bool);

    /// All are owned afterwards.
    fn rearrange(&self, order: &RowOrder);

    /// What it leaves in these rows is not used again.
    fn take(&self, rows: &Rows) -> TakenValues;
}

pub(crate) trait SealedColumn {
    fn stored(&self) -> Rc<dyn ErasedColumn>;
}

/// A [`Column`] or a [`DeviceColumn`] of any type, as a list of columns has them.
#[expect(private_bounds, reason = "it is sealed")]
pub trait AnyColumn: SealedColumn {}

pub trait Typed<T> {
    fn on_host(&self) -> Option<&Column<T>>;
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
