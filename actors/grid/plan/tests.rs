//! Carries out all ranks' plans on plain vectors, and compares every halo cell with a walk over the whole grid.

use std::collections::HashMap;

use proptest::prelude::*;

use super::*;

const UNSET: i64 = i64::MIN;
const FIXED: [i64; 6] = [-1, -2, -3, -4, -5, -6];

fn apply(copy: &BoxCopy, from: &[i64], to: &mut [i64]) {
    for (x, y, z) in ndarray::indices(copy.shape) {
        let cell = [x as isize, y as isize, z as isize];
        to[copy.to.at(cell).first] = from[copy.from.at(cell).first];
    }
}

/// Folds a position back one end at a time.
fn expected(geometry: &Geometry, position: [isize; 3]) -> i64 {
    let mut value = 0;
    for axis in (0..3).rev() {
        let (mut at, length) = (position[axis], geometry.decomposition.size()[axis] as isize);
        while !(0..length).contains(&at) {
            let side = usize::from(at >= length);
            at = match geometry.ends[axis] {
                Ends::Periodic => at + [length, -length][side],
                Ends::Walls(mirrors) if mirrors[side] => [-1, 2 * length - 1][side] - at,
                Ends::Walls(_) => return FIXED[2 * axis + side],
            };
        }
        value = value * 100 + at as i64;
    }
    value
}

fn cells(cuboid: &Cuboid) -> impl Iterator<Item = [isize; 3]> + use<> {
    let [x, y, z] = cuboid.start();
    ndarray::indices(cuboid.shape()).into_iter().map(move |(a, b, c)| [x + a as isize, y + b as isize, z + c as isize])
}

/// Only owned cells are read, and no cell is written twice.
fn check_independence(plan: &Plan, owned: &[i64]) {
    let elements = |place: Strided, shape| cells(&Cuboid::of_shape(shape)).map(move |cell| place.at(cell).first);
    let copies = |messages: &[Message]| Vec::from_iter(messages.iter().flat_map(|message| message.copies.clone()));
    let reads = [plan.own_pieces.clone(), copies(&plan.sends)].concat();
    assert!(
        plan.wraps.is_empty()
            && reads.iter().flat_map(|copy| elements(copy.from, copy.shape)).all(|at| owned[at] != UNSET)
    );
    let (writes, mut written) =
        ([plan.fills.clone(), plan.own_pieces.clone(), copies(&plan.receives)].concat(), vec![false; owned.len()]);
    assert!(
        writes
            .iter()
            .flat_map(|copy| elements(copy.to, copy.shape))
            .all(|at| !std::mem::replace(&mut written[at], true))
    );
}

fn check(geometry: &Geometry, ranks: usize) {
    let mut in_flight = HashMap::new();
    let blocks = (0..ranks).map(Rank).filter_map(|rank| {
        let (layout, plan) = (geometry.layout(geometry.decomposition.coordinates(rank)?), geometry.plan(rank));
        let block = geometry.decomposition.block(rank);
        let value = move |cell: [isize; 3]| expected(geometry, from_fn(|axis| block[axis].start as isize + cell[axis]));
        let (mut field, mut staging) = (vec![UNSET; layout.elements], vec![UNSET; plan.staging]);
        cells(&layout.owned()).for_each(|cell| field[layout.origin.at(cell).first] = value(cell));
        if geometry.is_flat {
            check_independence(&plan, &field);
        }
        plan.wraps.iter().for_each(|copy| apply(copy, &field.clone(), &mut field));
        plan.fills.iter().for_each(|copy| apply(copy, &FIXED, &mut field));
        plan.own_pieces.iter().for_each(|copy| apply(copy, &field.clone(), &mut field));
        for message in &plan.sends {
            message.copies.iter().for_each(|copy| apply(copy, &field, &mut staging));
            let source = if message.copies.is_empty() { &field } else { &staging };
            in_flight.insert((rank, message.peer, message.number), source[message.elements.clone()].to_vec());
        }
        Some((rank, layout, plan, value, field, staging))
    });
    for (rank, layout, plan, value, mut field, mut staging) in blocks.collect::<Vec<_>>() {
        for message in &plan.receives {
            let target = if message.copies.is_empty() { &mut field } else { &mut staging };
            target[message.elements.clone()]
                .copy_from_slice(&in_flight.remove(&(message.peer, rank, message.number)).unwrap());
            message.copies.iter().for_each(|copy| apply(copy, &staging, &mut field));
        }
        let outside = |cell: &[isize; 3]| (0..3).filter(|&axis| !layout.owned().0[axis].contains(&cell[axis])).count();
        for cell in cells(&layout.with_halo()).filter(|cell| geometry.corners || outside(cell) <= 1) {
            assert_eq!(field[layout.origin.at(cell).first], value(cell), "rank {rank}, cell {cell:?}");
        }
    }
    assert!(in_flight.is_empty(), "a message that nobody receives");
}

fn axis(longest: usize, widest: usize) -> impl Strategy<Value = (usize, Vec<usize>, usize, Ends)> {
    let ends = prop_oneof![1 => Just(Ends::Periodic), 2 => any::<[bool; 2]>().prop_map(Ends::Walls)];
    (1..=longest, prop::collection::vec(0..100_usize, 0..3), 0..=widest, ends).prop_map(|(length, cuts, halo, ends)| {
        let mut cuts: Vec<_> = cuts.into_iter().map(|cut| cut % (length + 1)).collect();
        cuts.sort_unstable();
        (length, cuts, halo, ends)
    })
}

proptest! {
    #![proptest_config(crate::seeded(600))]
    #[test]
    fn halos_equal_a_serial_reference(
        axes in prop_oneof![[axis(4, 5), axis(4, 5), axis(4, 5)], [axis(6, 2), axis(24, 2), axis(40, 2)]],
        corners in any::<bool>(),
        is_flat in any::<bool>(),
    ) {
        let decomposition = Decomposition::new(from_fn(|axis| axes[axis].0), from_fn(|axis| axes[axis].1.clone()));
        let (halo, ends) = (from_fn(|axis| axes[axis].2), from_fn(|axis| axes[axis].3));
        check(&Geometry { decomposition: &decomposition, halo, ends, corners, is_flat }, 28);
    }
}

#[test]
fn slabs_exchange_without_packing() {
    let decomposition = Decomposition::balanced([64; 3], 4);
    let geometry = Geometry {
        decomposition: &decomposition,
        halo: [1; 3],
        ends: [Ends::Periodic; 3],
        corners: true,
        is_flat: false,
    };
    let plan = geometry.plan(Rank(1));
    assert_eq!((plan.sends.len(), plan.receives.len(), plan.staging), (2, 2, 0));
}

#[test]
fn a_block_among_others_sends_one_message_to_each_of_its_26_neighbours() {
    let decomposition = Decomposition::new([9; 3], from_fn(|_| vec![3, 6]));
    let geometry = |corners| Geometry {
        decomposition: &decomposition,
        halo: [1; 3],
        ends: [Ends::Periodic; 3],
        corners,
        is_flat: false,
    };
    assert_eq!(geometry(true).plan(Rank(13)).sends.len(), 26);
    assert_eq!(geometry(false).plan(Rank(13)).sends.len(), 6);
}
