//! The columns of one set, and the changes of rows that apply to all of them.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::erased::{ColumnKind, ErasedColumn, RowOrder};
use crate::actors::device::{Buffer, Device, LocalDevice, MOST_ROWS, RowPass, View, Workspace};
use crate::actors::kernel::Element;
use crate::base::{Result, Site, ensure};

/// All columns of a set. They have the same rows: first the owned ones, and then the ghosts.
pub(crate) struct ColumnTable {
    /// The columns, sorted by name.
    pub columns: Vec<Rc<dyn ErasedColumn>>,
    pub owned: usize,
    pub all: usize,
    /// Identifies the current rows. The version changes whenever they do, and no two tables ever share one.
    pub version: u64,
    pub order: RowOrder,
    device: Device,
    /// The buffers of the passes over the rows.
    pub workspace: Workspace,
}

impl ColumnTable {
    pub fn new(device: Device, label: &str, columns: Vec<Rc<dyn ErasedColumn>>) -> Self {
        let workspace = Workspace::new(&device, label);
        let mut table = Self { columns, owned: 0, all: 0, version: 0, order: RowOrder::default(), device, workspace };
        table.changed(0, 0);
        table
    }

    pub fn device(&self) -> Result<LocalDevice> {
        LocalDevice::of(&self.device.rank_state)
    }

    pub fn check_free(&self) -> Result<()> {
        self.columns.iter().try_for_each(|column| column.check_free())
    }

    fn changed(&mut self, owned: usize, all: usize) {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        if self.version.is_multiple_of(1 << 32) {
            self.version = VERSIONS.fetch_add(1, Ordering::Relaxed) << 32;
        }
        self.owned = owned;
        self.all = all;
        self.version += 1;
    }

    /// Drops the ghosts, and adds blank rows.
    pub fn resize(&mut self, owned: usize, all: usize) -> Result<()> {
        self.check_free()?;
        ensure!(all <= MOST_ROWS, Limit, "a rank would have {all} particles and ghosts, and the most is {MOST_ROWS}");
        let resize = |owned, all| self.columns.iter().try_for_each(|column| column.resize(self.owned, owned, all));
        if let Err(error) = resize(owned, all) {
            resize(self.owned, self.owned)?;
            self.changed(self.owned, self.owned);
            return Err(error);
        }
        self.changed(owned, all);
        Ok(())
    }

    /// Keeps the first rows, which are all owned afterwards.
    pub fn truncate(&mut self, rows: usize) -> Result<()> {
        self.changed(rows, rows);
        self.columns.iter().try_for_each(|column| column.resize(rows, rows, rows))
    }

    /// Keeps only the rows of `order`, without waiting. Columns with views are rearranged on the host.
    pub fn rearrange(&mut self, site: Site) -> Result<()> {
        self.check_free()?;
        self.columns.iter().try_for_each(|column| column.fetch(site))?;
        self.columns.iter().for_each(|column| column.rearrange(&self.order));
        self.truncate(self.order.len())
    }

    /// Returns a key for each owned row, for a kernel to set.
    pub fn keys(&mut self) -> Result<Buffer<u64>> {
        self.workspace.buffer("keys", self.owned)
    }

    /// Sorts the [keys](Self::keys) stably by their low bits, and returns the rows in that order.
    pub async fn sort_keys(&mut self, bits: u32) -> Result<Buffer<u32>> {
        let count = self.owned;
        let keys = self.keys()?;
        let order = self.workspace.buffer("order", count)?;
        let scratch = self.workspace.buffer::<u8>("scratch", RowPass::sort_bytes(count))?;
        let sort = (RowPass::Sort { count, bits }, vec![&*keys.raw, &order.raw, &scratch.raw]);
        self.device()?.run_passes(&[sort]).await.map(|()| order)
    }

    /// Partitions the rows by the lowest bit of their [keys](Self::keys), which is set in `marked` of them. Returns the
    /// order, and the marked rows, which come last in that.
    pub async fn partition(&mut self, marked: usize) -> Result<(Buffer<u32>, View<u32, 1>)> {
        let order = self.sort_keys(1).await?;
        let rows = self.view_last("marked rows", &order, marked).await?;
        Ok((order, rows))
    }

    /// Shows the host the last elements of a buffer, through the workspace's buffer of this name.
    pub async fn view_last<T: Element>(&mut self, name: &str, from: &Buffer<T>, count: usize) -> Result<View<T, 1>> {
        let last = self.workspace.buffer(name, count)?;
        last.copy_from(0, from, from.len() - count..);
        last.host_cells(false, None).await.map(View::new)
    }

    /// Keeps the first `listed` rows of an order, and after them the `appended` ones. Only serde columns are rearranged
    /// on the host.
    pub async fn permute(
        &mut self,
        site: Site,
        order: &Buffer<u32>,
        listed: usize,
        appended: Range<usize>,
    ) -> Result<()> {
        self.check_free()?;
        let rows = listed + appended.len();
        let (on_host, on_device): (Vec<_>, Vec<_>) =
            self.columns.iter().partition(|column| column.about().kind == ColumnKind::Serde);
        if !on_host.is_empty() {
            let listed = order.read(..listed).await?;
            self.order.refill(listed.iter().copied().chain(appended.start as u32..appended.end as u32));
        }
        let widest = on_device.iter().map(|column| column.about().size).max().unwrap_or(0);
        let scratch = self.workspace.buffer::<u8>("scratch", widest * rows)?;
        on_device.iter().for_each(|column| column.set_has_ghosts(true));
        let locks = on_device.iter().map(|column| column.on_device(site)).collect::<Result<Vec<_>>>()?;
        let serde_locks = on_host.iter().map(|column| column.open(site)).collect::<Result<Vec<_>>>()?;
        let passes = on_device.iter().zip(&locks).map(|(column, lock)| {
            let pass = RowPass::Permute { size: column.about().size, listed, appended: appended.clone() };
            (pass, vec![&lock.buffer, &order.raw, &scratch.raw])
        });
        self.device()?.run_passes(&Vec::from_iter(passes)).await?;
        drop((locks, serde_locks));
        on_host.iter().for_each(|column| column.rearrange(&self.order));
        self.truncate(rows)
    }
}
