//! Carries out all ranks' plans on plain vectors, and compares every halo cell with a walk over the whole grid.

use std::array::from_fn;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use proptest::prelude::*;

use super::pieces::Piece;
use super::*;
use crate::actors::exchange::PlannedMessage;
use crate::actors::geometry::{BoxCopy, CellBox, Decomposition, Directions, FieldLayout, Strided};
use crate::actors::grid::edge::{AxisBoundary, Edge};
use crate::actors::kernel::BufferId;
use crate::base::Rank;

const UNSET: i64 = i64::MIN;
const FIXED: [i64; 6] = [-1, -2, -3, -4, -5, -6];

fn apply(copy: &BoxCopy, from: &[i64], to: &mut [i64], merge: fn(i64, i64) -> i64) {
    for cell in cells(&CellBox::of_shape(copy.shape)) {
        let target = &mut to[copy.to.at(cell).first];
        *target = merge(*target, from[copy.from.at(cell).first]);
    }
}

/// Returns the cell that a position is a copy of, or the value that an edge gives it. This reference folds the position
/// back across one end at a time.
fn resolve(geometry: &HaloGeometry, mut position: [isize; 3]) -> Result<[isize; 3], i64> {
    let mut edge = None;
    for (axis, at) in position.iter_mut().enumerate() {
        let length = geometry.decomposition.size()[axis] as isize;
        while !(0..length).contains(at) {
            let side = usize::from(*at >= length);
            *at = match geometry.ends[axis] {
                AxisBoundary::Periodic => *at + [length, -length][side],
                AxisBoundary::NonPeriodic(walls) if walls[side] == Edge::Mirror => [-1, 2 * length - 1][side] - *at,
                AxisBoundary::NonPeriodic(walls) if walls[side] == Edge::User => return Err(UNSET),
                AxisBoundary::NonPeriodic(_) | AxisBoundary::OnFaces(_) => {
                    edge = Some(FIXED[2 * axis + side]);
                    break;
                }
            };
        }
    }
    edge.map_or(Ok(position), Err)
}

fn number([x, y, z]: [isize; 3]) -> i64 {
    (10_000 * x + 100 * y + z) as i64
}

fn cells(cuboid: &CellBox) -> impl Iterator<Item = [isize; 3]> + use<> {
    let [x, y, z] = cuboid.start();
    ndarray::indices(cuboid.shape()).into_iter().map(move |(a, b, c)| [x + a as isize, y + b as isize, z + c as isize])
}

fn elements(place: Strided, shape: [usize; 3]) -> impl Iterator<Item = usize> {
    cells(&CellBox::of_shape(shape)).map(move |cell| place.at(cell).first)
}

fn assert_no_cell_is_written_twice<'a>(copies: impl Iterator<Item = &'a BoxCopy>) {
    let mut written = HashSet::new();
    assert!(copies.flat_map(|copy| elements(copy.to, copy.shape)).all(|at| written.insert(at)));
}

struct Block {
    rank: Rank,
    layout: FieldLayout,
    start: [isize; 3],
    plan: BoxPlan,
    field: Vec<i64>,
}

impl Block {
    fn all(geometry: &HaloGeometry) -> Vec<Self> {
        let blocks = (0..28).map(Rank).filter_map(|rank| {
            let split = geometry.decomposition;
            let layout = FieldLayout::of_block(split, split.coordinates(rank)?, geometry.halo);
            let start = split.block(rank).map(|range| range.start as isize);
            let field = vec![UNSET; layout.elements];
            Some(Self { rank, layout, start, plan: geometry.plan(rank), field })
        });
        blocks.collect()
    }

    /// Returns each cell's element in the field, its position in the grid and its direction.
    fn cells(&self) -> Vec<(usize, [isize; 3], [isize; 3])> {
        let side = |axis: usize, at: isize| isize::from(at >= self.layout.shape[axis] as isize) - isize::from(at < 0);
        let describe = |cell: [isize; 3]| {
            let position = from_fn(|axis| self.start[axis] + cell[axis]);
            (self.layout.origin.at(cell).first, position, from_fn(|axis| side(axis, cell[axis])))
        };
        cells(&self.layout.with_halo()).map(describe).collect()
    }
}

/// Lays out fields that have the same plan, and elements of these sizes.
fn packing(plan: &BoxPlan, sizes: &[usize]) -> Packing {
    Packing::new(&Vec::from_iter(sizes.iter().map(|&size| (plan, BufferId(0), size))))
}

fn carry_out(blocks: &mut [Block], merge: fn(i64, i64) -> i64) {
    let mut in_flight = HashMap::new();
    let words = |bytes: &std::ops::Range<usize>| bytes.start / 8..bytes.end / 8;
    for Block { rank, plan, field, .. } in &mut *blocks {
        plan.wraps.iter().for_each(|copy| apply(copy, &field.clone(), field, merge));
        plan.fills.iter().for_each(|copy| apply(copy, &FIXED, field, merge));
        let before = field.clone();
        plan.own_pieces.iter().for_each(|piece| apply(&piece.copy, &before, field, merge));
        let Packing { plan, packs, .. } = packing(plan, &[8]);
        let mut staging = vec![UNSET; plan.staging_bytes / 8];
        packs[0].iter().for_each(|(_, copy, [_, start])| apply(copy, field, &mut staging[start / 8..], |_, new| new));
        for PlannedMessage { peer, number, staged, in_place } in plan.sends {
            let sent = in_place.map_or(&staging[words(&staged)], |(_, bytes)| &field[words(&bytes)]);
            in_flight.insert((*rank, peer, number), sent.to_vec());
        }
    }
    for Block { rank, plan, field, .. } in blocks {
        let Packing { plan, unpacks, .. } = packing(plan, &[8]);
        let mut staging = vec![UNSET; plan.staging_bytes / 8];
        for PlannedMessage { peer, number, staged, in_place } in plan.receives {
            let target = in_place.map_or(&mut staging[words(&staged)], |(_, bytes)| &mut field[words(&bytes)]);
            target.copy_from_slice(&in_flight.remove(&(peer, *rank, number)).unwrap());
        }
        unpacks[0].iter().for_each(|(_, copy, [start, _])| apply(copy, &staging[start / 8..], field, merge));
    }
    assert!(in_flight.is_empty(), "a message that nobody receives");
}

fn users_number(geometry: &HaloGeometry, position: [isize; 3]) -> i64 {
    let size = |axis: usize| geometry.decomposition.size()[axis] as isize;
    let is_periodic = |axis: usize| geometry.ends[axis] == AxisBoundary::Periodic;
    (1 << 40)
        + number(from_fn(|axis| if is_periodic(axis) { position[axis].rem_euclid(size(axis)) } else { position[axis] }))
}

fn check_exchange(geometry: &HaloGeometry) {
    let mut blocks = Block::all(geometry);
    let mut given = HashSet::new();
    for block in &mut blocks {
        for (at, position, _) in block.cells().into_iter().filter(|&(.., direction)| direction == [0; 3]) {
            block.field[at] = number(position);
        }
        for (at, position, direction) in block.cells() {
            // A block holds the user cells next to it: along each axis they are within its own range, or beyond an end
            // of the grid that it touches.
            let is_own = |axis: usize| {
                let size = geometry.decomposition.size()[axis];
                let end = block.start[axis] as usize + block.layout.shape[axis];
                let is_at_end = if direction[axis] < 0 { block.start[axis] == 0 } else { end == size };
                direction[axis] == 0 || is_at_end && geometry.ends[axis] != AxisBoundary::Periodic
            };
            if resolve(geometry, position) == Err(UNSET) && (0..3).all(is_own) {
                block.field[at] = users_number(geometry, position);
                given.insert((block.rank, at));
            }
        }
        let BoxPlan { wraps, fills, own_pieces, sends, receives, .. } = &block.plan;
        if geometry.is_flat {
            let reads = own_pieces.iter().chain(sends.values().flatten());
            let mut reads = reads.flat_map(|Piece { copy, .. }| elements(copy.from, copy.shape));
            assert!(wraps.is_empty() && reads.all(|at| block.field[at] != UNSET), "only its own cells are read");
            let writes = own_pieces.iter().chain(receives.values().flatten()).map(|piece| &piece.copy);
            assert_no_cell_is_written_twice(writes.chain(fills));
        }
    }
    carry_out(&mut blocks, |_, new| new);
    for block in blocks {
        for (at, position, direction) in block.cells() {
            if direction == [0; 3] || geometry.directions.contains(direction) || given.contains(&(block.rank, at)) {
                let of_edge = |edge| if edge == UNSET { users_number(geometry, position) } else { edge };
                let expected = resolve(geometry, position).map_or_else(of_edge, number);
                assert_eq!(block.field[at], expected, "at {position:?}");
            } else if geometry.is_flat {
                assert_eq!(block.field[at], UNSET, "at {position:?}");
            }
        }
        let users = block.cells().into_iter().filter(|&(_, position, _)| resolve(geometry, position) == Err(UNSET));
        assert_eq!(geometry.user_cells(block.rank).iter().map(CellBox::count).sum::<usize>(), users.count());
    }
}

fn check_reverse(geometry: &HaloGeometry) {
    let mut blocks = Block::all(geometry);
    let mut sums = HashMap::<_, i64>::new();
    for block in &mut blocks {
        block.plan = std::mem::take(&mut block.plan).reversed();
        for pieces in [block.plan.own_pieces.clone(), block.plan.receives.values().flatten().cloned().collect()] {
            for layer in pieces.iter().into_group_map_by(|piece| piece.layer).into_values() {
                assert_no_cell_is_written_twice(layer.iter().map(|piece| &piece.copy));
            }
        }
        for (at, position, direction) in block.cells() {
            block.field[at] = (at * 7919 + block.rank.0) as i64;
            let is_added = direction == [0; 3] || geometry.directions.contains(direction);
            if let (Ok(cell), true) = (resolve(geometry, position), is_added) {
                *sums.entry(cell).or_default() += block.field[at];
            }
        }
    }
    carry_out(&mut blocks, |old, new| old + new);
    for block in blocks {
        for (at, position, _) in block.cells().into_iter().filter(|&(.., direction)| direction == [0; 3]) {
            assert_eq!(block.field[at], sums[&position], "at {position:?}");
        }
    }
}

type Axis = (usize, Vec<usize>, [usize; 2], AxisBoundary);

fn axis(longest: usize, widest: usize) -> impl Strategy<Value = Axis> {
    let wall = || prop_oneof![4 => Just(Edge::Fixed(())), 4 => Just(Edge::Mirror), 1 => Just(Edge::User)];
    let ends =
        prop_oneof![1 => Just(AxisBoundary::Periodic), 2 => [wall(), wall()].prop_map(AxisBoundary::NonPeriodic)];
    let parts = (1..=longest, prop::collection::vec(0..100_usize, 0..3), [0..=widest, 0..=widest], ends);
    parts.prop_map(|(length, cuts, halo, ends)| {
        (length, cuts.into_iter().map(|cut| cut % (length + 1)).sorted().collect(), halo, ends)
    })
}

fn directions() -> impl Strategy<Value = Directions> {
    let some = prop::collection::vec([-1..=1_isize, -1..=1, -1..=1], 0..12).prop_map(Directions::from_iter);
    prop_oneof![Just(Directions::ALL), Just(Directions::faces()), some]
}

/// Runs a check on a field with these axes. Its plan is flat if that is asked for, or if it has a user edge.
fn with_geometry(axes: &[Axis; 3], directions: Directions, is_flat: bool, check: fn(&HaloGeometry)) {
    let decomposition = &Decomposition::new(from_fn(|axis| axes[axis].0), from_fn(|axis| axes[axis].1.clone()));
    let ends: [AxisBoundary; 3] = from_fn(|axis| axes[axis].3);
    let is_flat = is_flat || ends.iter().any(|ends| ends.has(Edge::User));
    check(&HaloGeometry { decomposition, halo: from_fn(|axis| axes[axis].2), ends, directions, is_flat });
}

proptest! {
    #![proptest_config(crate::seeded(600))]
    #[test]
    fn halos_equal_a_serial_reference(
        axes in prop_oneof![[axis(4, 5), axis(4, 5), axis(4, 5)], [axis(6, 2), axis(24, 2), axis(40, 2)]],
        directions in directions(),
        is_flat in any::<bool>(),
    ) {
        with_geometry(&axes, directions, is_flat, check_exchange);
    }

    #[test]
    fn a_reversed_plan_adds_each_halo_cell_once(
        axes in [axis(4, 3), axis(4, 3), axis(9, 5)],
        directions in directions(),
    ) {
        with_geometry(&axes, directions, true, check_reverse);
    }

    #[test]
    fn boxes_that_share_a_cell_share_a_part(
        shape in [1..5_usize, 1..5, 1..7],
        halo in [[0..3_usize, 0..3], [0..3, 0..3], [0..3, 0..3]],
        corners in [[-3..8_isize, -3..8, -3..8], [-3..8, -3..8, -3..8]],
    ) {
        let layout = FieldLayout::new(shape, halo).unwrap();
        let chosen = CellBox(from_fn(|axis| corners[0][axis]..corners[1][axis] + 3)).intersection(&layout.with_halo());
        let of_cells = Vec::from_iter(cells(&chosen).map(|cell| layout.parts(&CellBox(cell.map(|at| at..at + 1))).0));
        prop_assert!(of_cells.iter().all(|parts| parts.count_ones() == 1));
        prop_assert_eq!(layout.parts(&chosen).0, of_cells.iter().fold(0, |all, parts| all | parts));
    }
}

fn periodic_plan(decomposition: &Decomposition, directions: Directions, rank: usize) -> BoxPlan {
    HaloGeometry { decomposition, halo: [[1; 2]; 3], ends: [AxisBoundary::Periodic; 3], directions, is_flat: false }
        .plan(Rank(rank))
}

#[test]
fn slabs_exchange_without_packing_and_several_fields_in_one_message() {
    let plan = periodic_plan(&Decomposition::balanced([64; 3], 4), Directions::ALL, 1);
    let alone = packing(&plan, &[8]);
    let together = packing(&plan, &[8, 1, 6]).plan;
    assert_eq!((alone.plan.sends.len(), alone.plan.receives.len(), alone.packs[0].len()), (2, 2, 0));
    assert_eq!((together.sends.len(), together.receives.len()), (2, 2));
}

#[test]
fn a_block_among_others_sends_one_message_to_each_neighbour_that_needs_it() {
    let decomposition = Decomposition::new([9; 3], from_fn(|_| vec![3, 6]));
    let counts = [(Directions::ALL, 26), (Directions::faces(), 6), (Directions::reached_by([[2, 0, -1]]), 3)];
    for (directions, count) in counts {
        assert_eq!(packing(&periodic_plan(&decomposition, directions, 13), &[8]).plan.sends.len(), count);
    }
}
