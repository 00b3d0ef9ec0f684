//! Checks what a user's kernel does with its targets, and finds their memory.

use std::rc::Rc;

use itertools::Itertools;

use super::deposits::{Deposit, beyond_halo};
use super::lists::UsedList;
use super::target::Target;
use crate::actors::device::{BoundOperand, RawBuffer, Workspace};
use crate::actors::geometry::Parts;
use crate::actors::grid::FieldState;
use crate::actors::kernel::{BufferId, RowOperand, RowTrace};
use crate::actors::particles::columns::{DeviceLock, ErasedColumn, SealedColumn};
use crate::actors::particles::neighbour_list::NeighbourList;
use crate::actors::particles::set::{ParticleSet, SharedSet};
use crate::actors::particles::space::Space;
use crate::base::{Error, Result, Site, ensure, error};

/// A traced kernel.
pub(super) struct Bindings<'a, const D: usize> {
    pub kernel: &'static str,
    pub trace: &'a RowTrace,
}

pub(super) fn target_of<const D: usize>(owner: &Rc<dyn std::any::Any>) -> &Target<D> {
    owner.downcast_ref().expect("every operand of a user's kernel is named")
}

fn draft(workspace: &mut Workspace, column: &dyn ErasedColumn, rows: usize) -> Result<RawBuffer> {
    let about = column.about();
    Ok(workspace.buffer::<u8>(&format!("copy of {}", about.name), rows * about.size)?.into_raw())
}

impl<'a, const D: usize> Bindings<'a, D> {
    fn operands(&self) -> impl Iterator<Item = (&'a RowOperand, &'a Target<D>)> + use<'a, D> {
        self.trace.operands.iter().map(|operand| (operand, target_of(&operand.owner)))
    }

    /// Returns the list through whose entries an operand is read.
    fn list_of(&self, operand: &RowOperand) -> Option<&'a Rc<NeighbourList<D>>> {
        let Target::Spans(list) = target_of(&self.trace.operands[operand.list?].owner) else {
            unreachable!("it is a list")
        };
        Some(list)
    }

    fn writes(&self, column: &Rc<dyn ErasedColumn>) -> bool {
        self.operands()
            .any(|(it, target)| it.is_written && matches!(target, Target::Column(own) if Rc::ptr_eq(own, column)))
    }

    /// Checks all that is the same on every rank.
    pub fn check(&self, shared: &Rc<SharedSet<D>>) -> Result<()> {
        let kernel = self.kernel;
        let set = shared.read()?;
        ensure!(
            !self.trace.mixes_reductions(),
            Invalid,
            "the kernel `{kernel}` mixes `Sum`, `Min` and `Max` in one reduction"
        );
        for (number, (operand, target)) in self.operands().enumerate() {
            match target {
                Target::Column(column) | Target::Draft(column) => {
                    let about = column.about();
                    let label = &about.label;
                    let owner = self.list_of(operand).map_or(shared, |list| &list.others().set).read()?;
                    ensure!(
                        owner.has(column),
                        Invalid,
                        "the kernel `{kernel}` uses {label} as if it were of {}",
                        owner.label()
                    );
                    ensure!(
                        !(operand.is_written && about.is_read_only),
                        Invalid,
                        "the kernel `{kernel}` sets {label}, which cannot be changed"
                    );
                    ensure!(
                        !(self.defines_pairs(about.id, &set) && self.trace.stores_before_loop(number)),
                        Invalid,
                        "the kernel `{kernel}` sets {label} before a sum over neighbours, which would not see that; \
                         set it after the sum, or in an earlier kernel"
                    );
                    let reads_position = operand.list.is_some() && about.id == owner.positions.id();
                    ensure!(
                        !reads_position,
                        Invalid,
                        "the kernel `{kernel}` reads a neighbour's position; use its `offset`"
                    );
                }
                Target::Spans(list) => {
                    let is_own = Rc::ptr_eq(&list.sides[0].set, shared);
                    ensure!(is_own, Invalid, "the kernel `{kernel}` runs on {}, but uses {}", shared.label, list.label);
                }
                Target::Field(field) => set.check_on_grid(field)?,
                Target::Places(_, field, _) => set.check_on_grid(field.state())?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether a column is the set's positions, or the radii of one of the kernel's lists.
    fn defines_pairs(&self, column: BufferId, set: &ParticleSet<D>) -> bool {
        let has_radii = |list: &NeighbourList<D>| list.sides[0].radii().is_some_and(|radii| radii.about().id == column);
        column == set.positions.id()
            || self.operands().any(|(_, target)| matches!(target, Target::Spans(list) if has_radii(list)))
    }

    /// The state of a pair is kept under the neighbour's id, so no two periodic images of one may be listed together.
    pub fn check_pairs(&self, lists: &[UsedList<D>], space: &Space<D>) -> Result<()> {
        let remembers = self.operands().any(|(_, target)| matches!(target, Target::Draft(_)));
        let reach = lists.iter().fold(0.0, |reach, used| used.list.reach.get().max(reach));
        for (axis, [low, high]) in
            space.bounds.into_iter().enumerate().filter(|&(axis, _)| remembers && space.is_periodic(axis))
        {
            ensure!(
                high - low >= 2.0 * reach,
                Invalid,
                "the kernel `{}` remembers pairs, so the periodic axis {axis} must be at least twice as long as their \
                 cutoff and skin, which are {reach:.3e}",
                self.kernel
            );
        }
        Ok(())
    }

    pub fn lists(&self) -> Vec<UsedList<D>> {
        let used = |list: &Rc<NeighbourList<D>>| {
            let through = self.operands().filter(|(it, _)| self.list_of(it).is_some_and(|own| Rc::ptr_eq(own, list)));
            let columns =
                through.filter_map(|(_, target)| if let Target::Column(it) = target { Some(it.clone()) } else { None });
            UsedList { list: list.clone(), columns: columns.collect() }
        };
        self.operands()
            .filter_map(|(_, target)| if let Target::Spans(list) = target { Some(used(list)) } else { None })
            .collect()
    }

    /// Returns the fields that the kernel gathers from.
    pub fn fields(&self) -> Vec<&'a Rc<FieldState>> {
        self.operands()
            .filter_map(|(_, target)| if let Target::Field(field) = target { Some(field) } else { None })
            .collect()
    }

    /// Returns the kernel's deposits in their order, with no largest amount yet.
    pub fn deposits(&self, set: &mut ParticleSet<D>) -> Result<Vec<Deposit<D>>> {
        let rows = set.table.owned;
        let workspace = &mut set.table.workspace;
        let mut deposits = Vec::new();
        for (_, target) in self.operands() {
            if let Target::Places(number, field, shapes) = target {
                let places = workspace.buffer(&format!("places {number}"), rows)?;
                let amounts = workspace.buffer(&format!("amounts {number}"), rows)?;
                deposits.push(Deposit { field: field.clone(), shapes: *shapes, places, amounts, largest: 0.0 });
            }
        }
        Ok(deposits)
    }

    /// Locks each column of the kernel once.
    pub fn lock_columns(&self, site: Site) -> Result<Vec<(&'a Rc<dyn ErasedColumn>, DeviceLock<'a>)>> {
        let columns = self.operands().filter_map(|(_, target)| match target {
            Target::Column(column) | Target::Draft(column) => Some(column),
            _ => None,
        });
        columns.unique_by(|column| column.about().id).map(|column| Ok((column, column.on_device(site)?))).collect()
    }

    /// Returns the memory of each operand, and prepares that which the kernel needs cleared or copied.
    pub fn bind(
        &self,
        shared: &SharedSet<D>,
        locks: &[(&Rc<dyn ErasedColumn>, DeviceLock)],
        deposits: &[Deposit<D>],
    ) -> Result<Vec<BoundOperand>> {
        let owned = shared.read()?.table.owned;
        let groups = owned.div_ceil(shared.read()?.table.device()?.backend().properties().group_rows);
        let cleared = |buffer: RawBuffer| {
            buffer.clear(..);
            buffer
        };
        let mut bound = Vec::new();
        for (operand, target) in self.operands() {
            let buffer = match target {
                Target::Column(column) => {
                    let (_, lock) = locks.iter().find(|(own, _)| Rc::ptr_eq(own, column)).expect("it is locked");
                    match operand.list {
                        None => lock.buffer.with_length(owned),
                        Some(_) if !self.writes(column) => lock.buffer.clone(),
                        Some(_) => {
                            let copy = draft(&mut shared.lock()?.table.workspace, &**column, lock.buffer.length)?;
                            copy.copy_bytes_from(&lock.buffer);
                            copy
                        }
                    }
                }
                Target::Draft(column) => cleared(draft(&mut shared.lock()?.table.workspace, &**column, owned)?),
                Target::PairCounts(label, _) => {
                    cleared(shared.lock()?.table.workspace.buffer::<i64>(label, owned)?.into_raw())
                }
                Target::Spheres(list) if operand.list.is_none() => list.sides[0].spheres(owned)?.into_raw(),
                Target::Spheres(list) => list.others().spheres(list.others().set.read()?.table.all)?.into_raw(),
                Target::Spans(list) => list.spans(groups)?.into_raw(),
                Target::Entries(list) => list.entries()?.into_raw(),
                Target::Field(field) => {
                    bound.push(BoundOperand::of_whole(&field.description.usage(Parts::ALL, Parts::NONE)));
                    continue;
                }
                Target::Owner(table) => self.table(table, locks)?,
                Target::Places(number, ..) => deposits[*number].places.clone().into_raw(),
                Target::Amounts(number) => deposits[*number].amounts.clone().into_raw(),
                Target::Removal => cleared(shared.lock()?.table.keys()?.into_raw()),
            };
            bound.push(BoundOperand::of_buffer(&buffer, operand));
        }
        Ok(bound)
    }

    fn table(&self, owner: &Rc<dyn std::any::Any>, locks: &[(&Rc<dyn ErasedColumn>, DeviceLock)]) -> Result<RawBuffer> {
        let table: &RawBuffer = owner.downcast_ref().expect("a table is a buffer");
        let is_set = locks.iter().any(|(column, lock)| lock.buffer.id() == table.id() && self.writes(column));
        ensure!(!is_set, Invalid, "the kernel `{}` sets a column that it also uses as a table", self.kernel);
        table.local_device().map(|_| table.clone())
    }

    /// Notes that the kernel is about to change its columns.
    pub fn note_changes(&self) {
        for (_, target) in self.operands().filter(|(operand, _)| operand.is_written) {
            if let Target::Column(column) = target {
                column.about().note_change();
            }
        }
    }

    /// Replaces the columns of pairs with their drafts.
    pub fn keep_drafts(&self, set: &mut ParticleSet<D>, site: Site) -> Result<()> {
        for (_, target) in self.operands() {
            if let Target::Draft(column) = target {
                let values = column.on_device(site)?.buffer.with_length(set.table.owned);
                values.copy_bytes_from(&draft(&mut set.table.workspace, &**column, set.table.owned)?);
            }
        }
        Ok(())
    }

    /// Returns the error for an index outside this operand.
    pub fn miss(&self, operand: usize) -> Error {
        let kernel = self.kernel;
        match target_of::<D>(&self.trace.operands[operand].owner) {
            Target::Field(field) => beyond_halo(kernel, field),
            Target::PairCounts(label, most) => {
                error!(
                    Limit,
                    "the kernel `{kernel}` remembers more than {most} pairs of a particle in {label}; give it more room"
                )
            }
            Target::Owner(table) => {
                let table: &RawBuffer = table.downcast_ref().expect("a table is a buffer");
                error!(Invalid, "the kernel `{kernel}` has looked up an index outside 0..{} in {table}", table.length)
            }
            _ => unreachable!("ranktor computes the other indices"),
        }
    }
}
