//! The list of what is saved or restored.

use std::fmt::Debug;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::excerpt::Excerpt;
use super::parts::{Actors, Keyed, Part, Unchanged, ValuePart};
use crate::actors::array::Array;
use crate::actors::entities::Entities;
use crate::actors::grid::Field;
use crate::actors::kernel::Element;
use crate::actors::particles::{Particles, RowDataMut};
use crate::base::{Result, error};
use crate::rank::World;
use crate::remote::{AddressNames, Checkpointed, Group, Remote};

/// The list of things that [`Checkpoints`](crate::Checkpoints) saves or restores. Every rank lists the same things, in
/// the same order.
///
/// A restore finds each thing by its name, so it may list fewer than were saved.
#[derive(Default, derive_more::Debug)]
#[must_use]
#[debug("{}", self.0.iter().map(|part| part.key()).join(", "))]
pub struct State<'a>(pub(super) Vec<Box<dyn Part + 'a>>);

impl<'a> State<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, part: impl Part + 'a) -> Self {
        self.0.push(Box::new(part));
        self
    }

    /// Adds a field's cells, and the values beyond its [`Edge::User`](crate::Edge::User)s. They can be restored on any
    /// domain decomposition of a grid with the same name and size.
    pub fn field<T: Element, const D: usize>(self, field: &Field<T, D>) -> Self {
        self.with(field.clone())
    }

    /// Adds a set's particles, with their ids and all columns. A restore needs a set with the same box and columns, and
    /// replaces its particles. [Migrate](Particles::migrate) or [balance](Particles::balance) the set afterwards,
    /// unless a kernel with neighbours comes first, which does so itself.
    pub fn particles<const D: usize>(self, particles: &'a mut Particles<D>) -> Self {
        self.with(particles)
    }

    /// Adds the first `ids.len()` rows of a slice or a buffer, each under its id. A restore may ask for any saved ids
    /// on any rank. An id may be saved several times, as a ghost's is; if its values differ, the save fails.
    pub fn keyed<T: Element>(self, name: &str, ids: &'a [u64], values: impl RowDataMut<T> + 'a) -> Self {
        self.with(Keyed::new(name, ids, values))
    }

    /// Adds what `part` returns for each element, which may be the whole element: `|element| element`. The elements of
    /// an array with the same name and length get that back, on whichever rank they live. A restore stops any element
    /// that had stopped before the save.
    pub fn array<A: 'static, T: Serialize + DeserializeOwned + 'static>(
        self,
        array: &Array<A>,
        part: fn(&mut A) -> &mut T,
    ) -> Self {
        self.with(Actors { all: array.clone(), part, merge: None })
    }

    /// Adds what `part` returns for each member of a group, as [`array`](Self::array) does for elements. A group can be
    /// restored only on the same number of ranks.
    pub fn group<A: Remote, T: Serialize + DeserializeOwned + 'static>(
        self,
        group: &Group<A>,
        part: fn(&mut A) -> &mut T,
    ) -> Self {
        self.with(Actors { all: group.clone(), part, merge: None })
    }

    /// Like [`group`](Self::group), for a group that may be restored on any number of ranks, as after a loss.
    ///
    /// On fewer ranks, each member gets the states of some consecutive old ones: `merge` adds each to the first, in
    /// rank order. On more ranks, the members that get no state stay as they are. A saved address leads to the member
    /// that has got its state.
    pub fn merged_group<A: Remote, T: Serialize + DeserializeOwned + 'static>(
        self,
        group: &Group<A>,
        part: fn(&mut A) -> &mut T,
        merge: fn(&mut T, T),
    ) -> Self {
        self.with(Actors { all: group.clone(), part, merge: Some(merge) })
    }

    /// Adds all entities of a name that has no store. They can be restored on any number of ranks, and then replace all
    /// that the job has of that name.
    pub fn entities<A: Serialize + DeserializeOwned + 'static>(self, entities: &Entities<A>) -> Self {
        self.with(entities.clone())
    }

    /// Adds a value of your own, such as the step number. Rank 0's value is saved, and all ranks get it back.
    pub fn value<T: Serialize + DeserializeOwned>(self, name: &str, value: &'a mut T) -> Self {
        self.with(ValuePart { name: name.into(), value })
    }

    /// Adds a value that a restore only compares, such as a physical parameter or a checksum of the input. If the saved
    /// value differs, the restore changes nothing, and its error shows `name` and both values. A checkpoint that was
    /// saved without this entry passes.
    pub fn unchanged<T: Serialize + DeserializeOwned + PartialEq + Debug + 'a>(self, name: &str, value: T) -> Self {
        self.with(Unchanged { name: name.into(), value })
    }

    pub(super) fn actors(&self) -> impl Iterator<Item = &dyn Checkpointed> {
        self.0.iter().filter_map(|part| part.actors())
    }

    /// Returns the names under which addresses are saved.
    pub(super) fn address_names(&self) -> AddressNames {
        AddressNames { listed: self.actors().map(Checkpointed::listed).collect(), reads_message_pack: false, job: None }
    }

    /// Returns the names by which the addresses in a checkpoint are restored.
    pub(super) fn saved_address_names(&self, excerpt: &Excerpt) -> AddressNames {
        let listed = self.0.iter().filter_map(|part| part.actors_as_saved(excerpt.find(&part.key())?));
        AddressNames { listed: listed.collect(), reads_message_pack: excerpt.version == 1, job: None }
    }

    /// Returns the parts' indices in the order of saving and restoring. Actors come last, because their timers run
    /// after each access to their state, and may write to a field.
    pub(super) fn order(&self) -> Vec<usize> {
        (0..self.0.len()).sorted_by_key(|&number| self.0[number].actors().is_some()).collect()
    }

    pub(super) fn check(&self, world: &World) -> Result<()> {
        if let Some(twice) = self.0.iter().map(|part| part.key()).duplicates().next() {
            return Err(error!(Invalid, "{twice} is listed twice for a checkpoint"));
        }
        if let Some(foreign) = self.0.iter().find(|part| !part.is_of(world)) {
            return Err(error!(Invalid, "{} is of another `World` than its checkpoints", foreign.key()));
        }
        self.actors().try_for_each(Checkpointed::check)
    }
}
