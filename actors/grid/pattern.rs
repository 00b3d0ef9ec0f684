//! What an exchange moves: which fields, and how. Ranks that name the same pattern use the same channels.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::izip;

use super::field_info::FieldInfo;
use super::plan::{
    BoxPlan, ConditionPass, HaloGeometry, LatticeSide, LayeredCopy, Packing, Sublattice, WindowGeometry, resplit,
};
use crate::actors::device::{BoxCopies, Cells, Moves, Properties, Use};
use crate::actors::exchange::{CommPlan, PlanMemory, PlannedCopy, Planner};
use crate::actors::geometry::{BoxCopy, Direction, Directions, HALO, IndexMap, OWNED, Parts};
use crate::actors::kernel::Type;
use crate::base::fingerprint;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Motion {
    /// Fills these parts of the halo. The others may then hold anything.
    AtLeast(Directions),
    /// Fills these parts of the halo, and touches no others.
    Exactly(Directions),
    /// Adds these parts of the halo into their owners.
    Back(Directions, Type),
    /// Copies the first sublattice of one field to the second sublattice of another.
    Redistribute([Sublattice; 2]),
    /// Copies the cells that a kernel reads through this map, from a field to a window.
    Window(IndexMap),
    /// Sets the halo to zero, except for the cells beyond user edges.
    Clear,
}

/// One field's part in a pattern. `from` and `to` differ only in a copy between fields.
#[derive(Clone)]
pub(crate) struct Member {
    pub from: Arc<FieldInfo>,
    pub to: Arc<FieldInfo>,
    pub motion: Motion,
}

impl Member {
    pub fn new(field: &Arc<FieldInfo>, motion: Motion) -> Self {
        Self { from: field.clone(), to: field.clone(), motion }
    }

    pub fn cells(&self) -> Cells {
        if let Motion::Back(_, of) = self.motion { Cells::Added(of) } else { Cells::Copied(self.from.element_size) }
    }

    /// `is_flat` asks for a flat plan even if the motion does not need one.
    fn plan(&self, is_flat: bool) -> BoxPlan {
        let Self { from, to, motion } = self;
        let rank = from.membership.number;
        match *motion {
            Motion::AtLeast(directions) => from.geometry(self.widened(directions), is_flat).plan(rank),
            Motion::Exactly(directions) => from.geometry(self.widened(directions), true).plan(rank),
            Motion::Back(directions, _) => {
                let ends = from.ends.map(|ends| ends.for_accumulation());
                HaloGeometry { ends, ..from.geometry(directions, true) }.plan(rank).reversed()
            }
            Motion::Redistribute([taken, placed]) => resplit(
                &LatticeSide { decomposition: &from.decomposition, halo: from.halo, lattice: taken },
                &LatticeSide { decomposition: &to.decomposition, halo: to.halo, lattice: placed },
                rank,
            ),
            Motion::Window(map) => {
                WindowGeometry { reader: &to.decomposition, map, field: &from.decomposition, halo: from.halo }
                    .plan(rank)
            }
            Motion::Clear => from.geometry(Directions::ALL, true).clearing(rank),
        }
    }

    /// Extrapolation from a block of one cell reads the halo at its other end, so it needs all directions.
    fn widened(&self, directions: Directions) -> Directions {
        if self.from.extrapolates() { Directions::ALL } else { directions }
    }

    /// Returns the directions in which the motion computes boundary conditions, if it does.
    fn computed_directions(&self) -> Option<Directions> {
        let (Motion::AtLeast(directions) | Motion::Exactly(directions)) = self.motion else { return None };
        self.to.conditions.map(|_| self.widened(directions))
    }

    fn condition_passes(&self) -> Vec<ConditionPass> {
        let Some((conditions, directions)) = self.to.conditions.zip(self.computed_directions()) else {
            return Vec::new();
        };
        conditions.passes(&self.to.geometry(directions, true), self.to.membership.number)
    }

    /// Returns the parts that the motion reads, and those that it writes. The cells beyond user edges are not listed as
    /// read, because any operation that writes them uses the whole field.
    fn parts(&self) -> (Parts, Parts) {
        match self.motion {
            Motion::AtLeast(_) | Motion::Exactly(_) if self.to.extrapolates() || self.to.sets_wall_faces() => {
                (OWNED, self.to.exchanged_parts())
            }
            Motion::AtLeast(_) => (OWNED, HALO),
            Motion::Exactly(directions) => (self.from.sources_of(directions), directions.parts()),
            Motion::Back(directions, _) => (directions.parts(), self.from.sources_of(directions)),
            Motion::Redistribute(_) => (OWNED, OWNED),
            Motion::Window(_) => (Parts::ALL, OWNED),
            Motion::Clear => (Parts::NONE, HALO),
        }
    }

    /// Boundary conditions read the block after the messages have arrived, so with those the target holds the source.
    pub fn source(&self) -> Use {
        self.from.usage(if self.computed_directions().is_some() { Parts::NONE } else { self.parts().0 }, Parts::NONE)
    }

    /// The operation that holds this use also has exclusive use of the pattern's staging buffer.
    pub fn target(&self) -> Use {
        match self.motion {
            Motion::Redistribute([_, Sublattice::WHOLE]) | Motion::Window(_) => self.to.replacement(),
            _ if self.computed_directions().is_some() => self.to.usage(OWNED, self.parts().1),
            _ => self.to.usage(Parts::NONE, self.parts().1),
        }
    }

    /// Adds the uses of the source and the target. If both are the same field, they form one use.
    pub fn add_uses(&self, uses: &mut Vec<Use>) {
        if self.from.store.id == self.to.store.id {
            let (reads, writes) = self.parts();
            uses.push(self.to.usage(reads, writes));
        } else {
            uses.extend([self.source(), self.target()]);
        }
    }
}

/// The fields of one exchange. A pattern has at least one member, and all members belong to one `World`.
#[derive(Clone)]
pub(crate) struct Pattern(pub Vec<Member>);

impl Pattern {
    pub fn first(&self) -> &FieldInfo {
        &self.0[0].to
    }

    pub fn label(&self) -> String {
        match self.0.len() {
            1 => self.first().store.label.clone(),
            count => format!("{} and {} more", self.first().store.label, count - 1),
        }
    }

    /// Returns the text that completes "rank 3 ..." in a stall report.
    pub fn action(&self) -> String {
        let own_axes = |direction: Direction| direction[3 - self.first().axes..].to_vec();
        let listed = |directions| match directions {
            Directions::ALL => String::new(),
            _ => format!(" in the directions {:?}", Vec::from_iter(directions.iter().map(own_axes))),
        };
        match self.0[0].motion {
            Motion::AtLeast(_) => format!("exchanges {}", self.label()),
            Motion::Exactly(directions) => format!("exchanges {}{}", self.label(), listed(directions)),
            Motion::Back(directions, _) => format!("accumulates {}{}", self.label(), listed(directions)),
            Motion::Redistribute(_) | Motion::Window(_) => {
                format!("copies {} to {}", self.0[0].from.store.label, self.label())
            }
            Motion::Clear => format!("clears the halo of {}", self.label()),
        }
    }
}

impl Planner for Pattern {
    fn key(&self) -> u64 {
        let members = self.0.iter().map(|Member { from, to, motion }| (from.fingerprint, to.fingerprint, motion));
        members.fold(0, |key, member| fingerprint((key, member)))
    }

    fn owners(&self) -> Vec<u64> {
        self.0.iter().flat_map(|member| [member.from.fingerprint, member.to.fingerprint]).collect()
    }

    fn plan(&self, properties: Properties) -> CommPlan {
        let plans = Vec::from_iter(self.0.iter().map(|member| member.plan(properties.reorders_copies)));
        let fields = plans.iter().zip(&self.0).map(|(plan, member)| (plan, member.to.store.id, member.cells().size()));
        let Packing { plan: mut all, packs, unpacks } = Packing::new(&Vec::from_iter(fields));
        all.label = self.label();
        all.action = self.action();
        for message in all.sends.iter_mut().chain(&mut all.receives) {
            message.peer = self.first().membership.members.in_job(message.peer.0);
        }
        for (member, plan, packs, unpacks) in izip!(&self.0, plans, packs, unpacks) {
            let [from, to] = [&member.from, &member.to].map(|field| PlanMemory::Store(field.store.id));
            let copied = Cells::Copied(member.cells().size());
            let constants = all.add_constants(&member.to.fixed);

            let (row_wraps, wraps) = plan.wraps.split_at(plan.row_wraps);
            let plain = |&copy: &BoxCopy| (0, copy, [0; 2]);
            all.row_ends.extend(in_layers([to, to], copied, row_wraps.iter().map(plain)));
            all.local.extend(in_layers([to, to], copied, wraps.iter().map(plain)));
            let fills = plan.fills.iter().map(|&fill| (0, fill, [constants, 0]));
            all.local.extend(in_layers([PlanMemory::Constants, to], copied, fills));
            let own_pieces = plan.own_pieces.iter().map(|it| (it.layer, it.copy, [0; 2]));
            all.local.extend(in_layers([from, to], member.cells(), own_pieces));
            all.pack.extend(in_layers([from, PlanMemory::Staging], copied, packs));
            all.unpack.extend(in_layers([PlanMemory::Staging, to], member.cells(), unpacks));
            for ConditionPass { constant, cells, copies } in member.condition_passes() {
                all.unpacks_after_local = true;
                let start = constant.as_ref().map(|bytes| all.add_constants(bytes));
                let from = if start.is_some() { PlanMemory::Constants } else { to };
                let copies = copies.into_iter().map(|copy| (0, copy, [start.unwrap_or(0), 0]));
                all.unpack.extend(in_layers([from, to], cells, copies));
            }
        }
        all
    }
}

/// Groups boxes into one copy for each layer.
fn in_layers(ends: [PlanMemory; 2], cells: Cells, boxes: impl IntoIterator<Item = LayeredCopy>) -> Vec<PlannedCopy> {
    let [from, to] = ends;
    let mut layers = BTreeMap::<usize, Vec<_>>::new();
    boxes.into_iter().for_each(|(layer, copy, starts)| layers.entry(layer).or_default().push((copy, starts)));
    let moves = layers.into_values().map(|boxes| Moves::Boxes(BoxCopies { boxes, cells }));
    moves.map(|moves| PlannedCopy { from, to, moves }).collect()
}
