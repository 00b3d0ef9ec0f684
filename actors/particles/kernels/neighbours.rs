//! The public handle of a list of neighbours, and its builder.

use std::cell::RefCell;
use std::rc::Rc;

use crate::actors::device::{Device, Workspace};
use crate::actors::kernel::BufferId;
use crate::actors::particles::columns::{ColumnKind, ColumnOf, ErasedColumn};
use crate::actors::particles::handle::{Domain, Particles};
use crate::actors::particles::neighbour_list::{ListSide, NeighbourList, Radius};
use crate::actors::particles::set::{SharedSet, check_length};
use crate::base::{Result, ensure, error};

/// The neighbours of a set's particles, for a kernel to [sum over](crate::Particle::sum_over). Clones are cheap, and
/// share the list.
///
/// [`Particles::apply`] keeps the list up to date. When a pair could be missed it migrates the particles, sorts their
/// rows, and builds ghosts and the list anew. No result depends on when that happens, or on the skin, unless the list
/// has [`rebuild_every`](NeighboursBuilder::rebuild_every), or its cutoff and skin together exceed the box.
#[derive(Clone, derive_more::Debug)]
#[debug("{}", list.label)]
pub struct Neighbours<const D: usize> {
    pub(super) id: BufferId,
    pub(super) list: Rc<NeighbourList<D>>,
    /// The square of the cutoff, unless the particles have radii.
    pub(super) squared_cutoff: Option<f64>,
    /// The value that is added to a neighbour's id to make its tag in a [`PairColumn`](crate::PairColumn).
    pub(super) tag: u64,
    /// Whether the neighbours are of the set itself.
    pub(super) is_among_own: bool,
}

/// Describes [`Neighbours`], from [`Particles::neighbours`]. Every rank must build them alike.
#[derive(Clone)]
#[must_use]
pub struct NeighboursBuilder<const D: usize> {
    sets: Vec<(Rc<SharedSet<D>>, Rc<Domain<D>>)>,
    cutoff: Option<f64>,
    radii: Vec<Rc<dyn ErasedColumn>>,
    skin: Option<f64>,
    every: Option<usize>,
}

impl<const D: usize> Particles<D> {
    /// Returns a builder for a list of the neighbours of these particles. The list needs a cutoff or radii.
    pub fn neighbours(&self) -> NeighboursBuilder<D> {
        let sets = vec![(self.shared.clone(), self.domain.clone())];
        NeighboursBuilder { sets, cutoff: None, radii: Vec::new(), skin: None, every: None }
    }
}

impl<const D: usize> NeighboursBuilder<D> {
    /// Makes particles neighbours if their distance is below this cutoff, which may be wider than a block or the box.
    pub fn cutoff(self, cutoff: f64) -> Self {
        Self { cutoff: Some(cutoff), ..self }
    }

    /// Makes particles neighbours if their distance is below the sum of their radii, which may change. With two sets,
    /// call this method for each.
    pub fn radii(mut self, column: &impl ColumnOf<f64>) -> Self {
        self.radii.push(column.stored());
        self
    }

    /// Takes the neighbours from another set, which must be [split like](Particles::split_like) this one.
    pub fn among(mut self, others: &Particles<D>) -> Self {
        self.sets.truncate(1);
        if !Rc::ptr_eq(&self.sets[0].0, &others.shared) {
            self.sets.push((others.shared.clone(), others.domain.clone()));
        }
        self
    }

    /// Sets how far beyond the cutoff pairs are listed. The list lasts until a particle has moved by half of that. The
    /// default is a tenth of the cutoff, or of the largest sum of two radii.
    pub fn skin(self, skin: f64) -> Self {
        Self { skin: Some(skin), ..self }
    }

    /// Rebuilds the list after this many moves of the particles, however far they went. Pairs may then be missed.
    pub fn rebuild_every(self, moves: usize) -> Self {
        Self { every: Some(moves), ..self }
    }

    /// Creates the list, without waiting for the other ranks. The first kernel that uses the list fills it.
    pub fn build(self) -> Result<Neighbours<D>> {
        let Self { ref sets, cutoff, skin, every, .. } = self;
        let (own, domain) = &sets[0];
        let (others, their_domain) = &sets[sets.len() - 1];
        let among = if sets.len() > 1 { format!(" among {}", others.label) } else { String::new() };
        let label = format!("the neighbours of {}{among}", own.label);
        let is_alike = Rc::ptr_eq(domain, their_domain);
        ensure!(is_alike, Invalid, "{label}: the sets have different decompositions; create one with `split_like`");
        let has_skin = skin.is_none_or(|skin| (0.0..f64::INFINITY).contains(&skin));
        ensure!(has_skin, Invalid, "{label}: a skin of {:?} is no length", skin.unwrap_or_default());
        ensure!(every != Some(0), Invalid, "{label} cannot be rebuilt every 0 moves");
        let wanted_radii = if cutoff.is_some() { 0 } else { sets.len() };
        ensure!(
            self.radii.len() == wanted_radii,
            Invalid,
            "{label} need either `cutoff`, or `radii` once for each set"
        );
        let device = Device::local(own.read()?.world());
        let side = |(set, _): &(Rc<SharedSet<D>>, _)| {
            Ok(ListSide::new(set.clone(), self.radius(set, &label)?, Workspace::new(&device, &label)))
        };
        let list = Rc::new(NeighbourList {
            sides: sets.iter().map(side).collect::<Result<_>>()?,
            buffers: RefCell::new(Workspace::new(&device, &label)),
            label,
            chosen_skin: skin,
            every,
            is_used: false.into(),
            is_sent: false.into(),
            reach: 0.0.into(),
            allowed_move: 0.0.into(),
            moves: 0.into(),
            entries: 0.into(),
        });
        domain.lists.borrow_mut().push(Rc::downgrade(&list));
        // Tags are saved in checkpoints, so this hash must not change.
        let set_tag = if sets.len() > 1 { xxhash_rust::xxh3::xxh3_64(others.read()?.name.as_bytes()) } else { 1 };
        let is_among_own = sets.len() == 1;
        Ok(Neighbours {
            id: BufferId::new(),
            list,
            squared_cutoff: cutoff.map(|it| it * it),
            tag: set_tag,
            is_among_own,
        })
    }

    fn radius(&self, set: &SharedSet<D>, label: &str) -> Result<Radius> {
        if let Some(cutoff) = self.cutoff {
            return check_length(label, "cutoff", cutoff).map(|()| Radius::Fixed(cutoff / 2.0));
        }
        let set = set.read()?;
        let radii = self.radii.iter().find(|radii| set.has(radii) && radii.about().kind != ColumnKind::Serde);
        let missing = || error!(Invalid, "{label}: `radii` has named no plain column of {}", set.label());
        radii.cloned().map(Radius::Column).ok_or_else(missing)
    }
}
