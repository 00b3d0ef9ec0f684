//! Columns with synchronous views.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;
use std::rc::Rc;

use super::erased::{
    AnyColumn, ColumnInfo, ColumnKind, ColumnOf, ErasedColumn, OpenColumn, RowOrder, SealedColumn, TakenValues, Typed,
};
use super::storage::{Plain, Serde, Storage};
use crate::actors::device::{Device, Rows};
use crate::actors::kernel::{BufferId, Element};
use crate::base::{Portable, Result, Site, ensure};

/// One `T` for each of a rank's [`Particles`](crate::Particles). Clones are cheap, and share the values.
///
/// The rank's own particles come first, and then its ghosts. A new row is zero, or the default. While a view is alive,
/// any conflicting access fails with an error that names the line where the view was taken.
///
/// Plain data lives on the rank's device. On a GPU, the first view after an operation of the device waits for it, and
/// copies the column to the host.
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{}", self.0.about.label)]
pub struct Column<T>(Rc<HostValues<T>>, BufferId);

struct HostValues<T> {
    about: ColumnInfo,
    storage: Box<RefCell<dyn Storage<T>>>,
    owned: Cell<usize>,
    /// False while the set has ghosts whose values in this column have been neither received nor written.
    has_ghosts: Cell<bool>,
    /// The call site of the view or the operation that has borrowed the values.
    user: Cell<Site>,
    default: RefCell<Option<Box<dyn Fn() -> T>>>,
}

impl<T: 'static> Column<T> {
    pub(crate) fn plain(device: &Device, set: &str, name: &str) -> Self
    where
        T: Element,
    {
        let about = ColumnInfo::new::<T>(set, name, ColumnKind::Plain);
        Self::new(Plain::new(device, &about.label), about)
    }

    pub(crate) fn read_only(device: &Device, set: &str, name: &str) -> Self
    where
        T: Element,
    {
        let about = ColumnInfo { is_read_only: true, ..ColumnInfo::new::<T>(set, name, ColumnKind::Plain) };
        Self::new(Plain::new(device, &about.label), about)
    }

    pub(crate) fn encoded(device: &Device, set: &str, name: &str) -> Self
    where
        T: Portable + Default,
    {
        let about = ColumnInfo::new::<T>(set, name, ColumnKind::Serde);
        Self::new(Serde::new(device, &about.label), about)
    }

    fn new(storage: impl Storage<T>, about: ColumnInfo) -> Self {
        let id = about.id;
        let values = HostValues {
            about,
            storage: Box::new(RefCell::new(storage)),
            owned: Cell::new(0),
            has_ghosts: Cell::new(true),
            user: Cell::new(Location::caller()),
            default: RefCell::new(None),
        };
        Self(Rc::new(values), id)
    }

    /// Sets the value that every particle gets when it is restored from a checkpoint that lacks this column.
    #[must_use]
    pub fn default_on_restore(self, value: T) -> Self
    where
        T: Clone,
    {
        self.0.default.replace(Some(Box::new(move || value.clone())));
        self
    }

    pub(crate) fn erased(&self) -> &(dyn ErasedColumn + 'static) {
        &*self.0
    }

    pub(crate) fn owned_rows(&self) -> usize {
        self.0.owned.get()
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
        self.0.check_has_ghosts()?;
        self.0.share(Location::caller()).map(ColumnView)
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
        ensure!(!self.0.about.is_read_only, Invalid, "{self:?} cannot be changed; choose ids with `push_with_id`");
        self.0.lock(site).map(ColumnViewMut)
    }

    /// Sets the value of a row that was just added, even in a read-only column.
    pub(crate) fn set(&self, row: usize, value: T) -> Result<()> {
        self.0.lock(self.0.user.get()).map(|mut values| values[row] = value)
    }
}

impl<T: 'static> HostValues<T> {
    fn share(&self, site: Site) -> Result<Ref<'_, [T]>> {
        // Of several readers, the first is the most likely to cause a later conflict, so its site is kept.
        if let Ok(mut storage) = self.storage.try_borrow_mut() {
            self.user.set(site);
            storage.fetch(site)?;
        }
        let storage = self.storage.try_borrow().map_err(|_| self.about.conflict(self.user.get()))?;
        Ok(Ref::map(storage, Storage::values))
    }

    fn exclusive(&self, site: Site) -> Result<RefMut<'_, dyn Storage<T>>> {
        let storage = self.storage.try_borrow_mut().map_err(|_| self.about.conflict(self.user.get()))?;
        self.user.set(site);
        Ok(storage)
    }

    fn lock(&self, site: Site) -> Result<RefMut<'_, [T]>> {
        let mut storage = self.exclusive(site)?;
        storage.fetch(site)?;
        self.about.note_change();
        Ok(RefMut::map(storage, Storage::values_mut))
    }
}

impl<T: 'static> ErasedColumn for HostValues<T> {
    fn about(&self) -> &ColumnInfo {
        &self.about
    }

    fn check_free(&self) -> Result<()> {
        self.exclusive(self.user.get()).map(drop)
    }

    fn open(&self, site: Site) -> Result<OpenColumn<'_>> {
        let storage = self.exclusive(site)?;
        storage.opener()(storage)
    }

    fn resize(&self, kept: usize, owned: usize, all: usize) -> Result<()> {
        self.storage.borrow_mut().resize(kept, all)?;
        self.owned.set(owned);
        self.has_ghosts.set(true);
        Ok(())
    }

    fn check_has_ghosts(&self) -> Result<()> {
        if self.has_ghosts.get() { Ok(()) } else { Err(self.about.lacks_ghosts()) }
    }

    fn set_has_ghosts(&self, has_ghosts: bool) {
        self.has_ghosts.set(has_ghosts);
    }

    fn fetch(&self, site: Site) -> Result<()> {
        self.exclusive(site)?.fetch(site)
    }

    fn rearrange(&self, order: &RowOrder) {
        let mut storage = self.storage.borrow_mut();
        let values = storage.values_mut();
        order.swaps.iter().enumerate().for_each(|(place, &row)| values.swap(place, row as usize));
    }

    fn has_default(&self) -> bool {
        self.default.borrow().is_some()
    }

    fn fill_with_default(&self, site: Site) -> Result<()> {
        self.default.borrow().iter().try_for_each(|default| self.lock(site).map(|mut values| values.fill_with(default)))
    }

    fn take(&self, rows: &Rows) -> TakenValues {
        self.storage.borrow_mut().take(rows)
    }
}

impl<T: 'static> AnyColumn for Column<T> {}
impl<T: 'static> ColumnOf<T> for Column<T> {}

impl<T: 'static> SealedColumn for Column<T> {
    #[inline(always)]
    fn id(&self) -> BufferId {
        self.1
    }

    fn stored(&self) -> Rc<dyn ErasedColumn> {
        self.0.clone()
    }
}

impl<T: 'static> Typed<T> for Column<T> {
    fn serde_values(&self, site: Site) -> Option<Result<RefMut<'_, [T]>>> {
        (self.0.about.kind == ColumnKind::Serde).then(|| self.0.lock(site))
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
