//! Columns for the state of pairs of particles.

use super::device::DeviceColumn;

/// An `S` for each of up to `K` neighbours of every particle, such as the history of a contact. Clones are cheap, and
/// share the values.
///
/// A kernel [recalls](crate::Neighbour::recall) and [remembers](crate::Neighbour::remember) the values. They are stored
/// with the particle, under the ids of its neighbours, so they survive rebuilt lists, migration and checkpoints. Each
/// particle of a pair has its own value.
#[derive_where::derive_where(Clone, Debug)]
pub struct PairColumn<S, const K: usize> {
    /// The tags of the neighbours, and then zeros.
    pub(crate) partners: DeviceColumn<[u64; K]>,
    pub(crate) values: DeviceColumn<[S; K]>,
}
