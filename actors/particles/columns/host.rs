//! Columns on the host, and their views.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;
use std::rc::Rc;

use super::{
    AnyColumn, ColumnInfo, ColumnKind, ColumnOf, Encoded, ErasedColumn, OpenColumn, RowOrder, SealedColumn,
    TakenValues, Typed,
};
use crate::actors::device::Rows;
use crate::actors::kernel::Element;
use crate::base::{Portable, Result, Site, ensure, error};
use crate::bridge::Parcel;
use crate::remote::{AddressNames, from_record, to_record};

/// One `T` for each of a rank's [`Particles`](crate::Particles), on the host. Clones are cheap, and share the values.
///
/// The rank's own particles come first, and then its ghosts. A new row is zero, or the default. While a view is alive,
/// any conflicting access fails with an error that names the line where the view was taken.
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{}", self.0.about.label)]
pub struct Column<T>(Rc<HostValues<T>>);

struct HostValues<T> {
    about: ColumnInfo,
    values: RefCell<Vec<T>>,
    owned: Cell<usize>,
    /// False while the set has ghosts whose values in this column have been neither received nor written.
    has_ghosts: Cell<bool>,
    /// The call site of the view or the operation that has borrowed the values.
    user: Cell<Site>,
    is_read_only: bool,
    blank: fn() -> T,
    open: Opener<T>,
}

type Opener<T> = for<'a> fn(RefMut<'a, [T]>) -> OpenColumn<'a>;

impl<T: 'static> Column<T> {
    pub(crate) fn plain(set: &str, name: &str, is_read_only: bool) -> Self
    where
        T: Element,
    {
        const { assert!(size_of::<T>() > 0, "a plain column's values take 1 byte or more") };
        let about = ColumnInfo::new::<T>(set, name, ColumnKind::Plain);
        let open: Opener<T> = |values| OpenColumn::Plain(RefMut::map(values, bytemuck::cast_slice_mut));
        Self::new(about, is_read_only, T::zeroed, open)
    }

    pub(crate) fn encoded(set: &str, name: &str) -> Self
    where
        T: Portable + Default,
    {
        let about = ColumnInfo::new::<T>(set, name, ColumnKind::Serde);
        Self::new(about, false, T::default, |values| OpenColumn::Serde(Box::new(values)))
    }

    fn new(about: ColumnInfo, is_read_only: bool, blank: fn() -> T, open: Opener<T>) -> Self {
        let values = RefCell::default();
        let owned = Cell::new(0);
        let user = Cell::new(Location::caller());
        Self(Rc::new(HostValues { about, values, owned, has_ghosts: Cell::new(true), user, is_read_only, blank, open }))
    }

    /// The values of this rank's own particles.
    #[track_caller]
    pub fn owned(&self) -> Result<ColumnView<'_, T>> {
        self.owned_at(Location::caller())
    }

    pub(crate) fn owned_at(&self, site: Site) -> Result<ColumnView<'_, T>> {
        self.0.share(site).map(|all| ColumnView(Ref::map(all, |all| &all[..self.0.owned.get()])))
    }

    /// The values of this rank's own particles, followed by those of its ghosts. The call fails if the ghosts' values
    /// have been neither received nor [written](Self::write_all).
    #[track_caller]
    pub fn read(&self) -> Result<ColumnView<'_, T>> {
        self.check_has_ghosts()?;
        self.0.share(Location::caller()).map(ColumnView)
    }

    pub(crate) fn check_has_ghosts(&self) -> Result<()> {
        if self.0.has_ghosts.get() { Ok(()) } else { Err(self.0.about.lacks_ghosts()) }
    }

    /// A mutable view of the values of this rank's own particles.
    #[track_caller]
    pub fn write(&self) -> Result<ColumnViewMut<'_, T>> {
        let ColumnViewMut(all) = self.write_at(Location::caller())?;
        Ok(ColumnViewMut(RefMut::map(all, |all| &mut all[..self.0.owned.get()])))
    }

    /// A mutable view of the values of this rank's particles and ghosts, for contributions that will be
    /// [merged](crate::Particles::merge_ghosts). Ghost values that have not been received start as zero, or the
    /// default.
    #[track_caller]
    pub fn write_all(&self) -> Result<ColumnViewMut<'_, T>> {
        self.write_at(Location::caller()).inspect(|_| self.0.has_ghosts.set(true))
    }

    pub(crate) fn write_at(&self, site: Site) -> Result<ColumnViewMut<'_, T>> {
        ensure!(!self.0.is_read_only, Invalid, "{self:?} cannot be changed; choose ids with `push_with_id`");
        self.0.lock(site).map(ColumnViewMut)
    }

    /// Sets the value of a row that was just added, even in a read-only column.
    pub(crate) fn set(&self, row: usize, value: T) {
        self.0.values.borrow_mut()[row] = value;
    }
}

impl<T> HostValues<T> {
    fn share(&self, site: Site) -> Result<Ref<'_, [T]>> {
        // Of several readers, the first is the most likely to cause a later conflict, so its site is kept.
        if self.values.try_borrow_mut().is_ok() {
            self.user.set(site);
        }
        let values = self.values.try_borrow().map_err(|_| self.about.conflict(self.user.get()))?;
        Ok(Ref::map(values, Vec::as_slice))
    }

    fn lock(&self, site: Site) -> Result<RefMut<'_, [T]>> {
        let values = self.values.try_borrow_mut().map_err(|_| self.about.conflict(self.user.get()))?;
        self.user.set(site);
        Ok(RefMut::map(values, Vec::as_mut_slice))
    }
}

impl<T: 'static> ErasedColumn for HostValues<T> {
    fn about(&self) -> &ColumnInfo {
        &self.about
    }

    fn check_free(&self) -> Result<()> {
        self.values.try_borrow_mut().map(drop).map_err(|_| self.about.conflict(self.user.get()))
    }

    fn open(&self, site: Site) -> Result<OpenColumn<'_>> {
        self.lock(site).map(self.open)
    }

    fn resize(&self, kept: usize, owned: usize, all: usize) -> Result<()> {
        let values = &mut *self.values.borrow_mut();
        values.truncate(kept);
        let more = all.saturating_sub(values.len());
        values.try_reserve(more).map_err(|_| error!(Memory, "out of memory for {all} rows of {}", self.about.label))?;
        values.resize_with(all, self.blank);
        self.owned.set(owned);
        self.has_ghosts.set(true);
        Ok(())
    }

    fn set_has_ghosts(&self, has_ghosts: bool) {
        self.has_ghosts.set(has_ghosts);
    }

    fn rearrange(&self, order: &RowOrder) {
        let values = &mut *self.values.borrow_mut();
        order.swaps.iter().enumerate().for_each(|(place, &row)| values.swap(place, row as usize));
        values.truncate(order.len());
        self.owned.set(order.len());
        self.has_ghosts.set(true);
    }

    fn take(&self, rows: &Rows) -> TakenValues {
        let values = &mut *self.values.borrow_mut();
        let taken = (0..rows.len()).map(|place| std::mem::replace(&mut values[rows.at(place)], (self.blank)()));
        Box::pin(std::future::ready(Ok(Box::new(Vec::from_iter(taken)) as _)))
    }
}

impl<T: Portable> Encoded for RefMut<'_, [T]> {
    fn encode(&self, rows: &mut dyn Iterator<Item = usize>) -> Result<Parcel> {
        Parcel::read_as::<Vec<T>>(&Vec::from_iter(rows.map(|row| &self[row])))
    }

    fn decode(&mut self, start: usize, values: Parcel) -> Result<()> {
        self[start..].iter_mut().zip(values.decode::<Vec<T>>()?).for_each(|(old, new)| *old = new);
        Ok(())
    }

    fn save(&self, row: usize, address_names: &AddressNames) -> Result<Vec<u8>> {
        to_record(&self[row], address_names)
    }

    fn restore(&mut self, row: usize, record: &[u8], address_names: &AddressNames) -> Result<()> {
        from_record(record, address_names).map(|value| self[row] = value)
    }
}

impl<T: 'static> AnyColumn for Column<T> {}
impl<T: 'static> ColumnOf<T> for Column<T> {}

impl<T: 'static> SealedColumn for Column<T> {
    fn stored(&self) -> Rc<dyn ErasedColumn> {
        self.0.clone()
    }
}

impl<T> Typed<T> for Column<T> {
    fn on_host(&self) -> Option<&Self> {
        Some(self)
    }
}

/// A read-only view of the values of a [`Column`], which dereferences to a slice.
#[derive(Debug, derive_more::Deref)]
pub struct ColumnView<'a, T>(#[deref(forward)] Ref<'a, [T]>);

/// A mutable view of the values of a [`Column`], which dereferences to a slice.
#[derive(Debug, derive_more::Deref, derive_more::DerefMut)]
#[deref(forward)]
#[deref_mut(forward)]
pub struct ColumnViewMut<'a, T>(RefMut<'a, [T]>);
