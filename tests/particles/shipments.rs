//! The sparse exchange of rows.

use ranktor::Shipment;
use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled};

#[test]
fn back_to_back_shipments_never_mix_and_are_appended_written_or_merged() {
    on(&[1, 5]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let device = Device::local(&world);
        let mut shipment = Shipment::new(&world, "rows")?;
        for round in 0..scaled(&world, 20, 3) {
            // From nothing to far more than the last time.
            let most = [1, 9, scaled(&world, 20_000, 200)][dice.below(3)];
            let plans =
                Vec::from_iter((0..world.size()).map(|_| {
                    Vec::from_iter((0..dice.below(most)).map(|_| (dice.below(world.size()), dice.below(50))))
                }));
            let value = |rank: usize, row: usize| [round as u16, rank as u16, row as u16];
            let from = |rank: usize| {
                plans[rank].iter().filter(|&&(to, _)| to == world.rank()).map(move |&(_, row)| value(rank, row))
            };
            let due = Vec::from_iter((0..world.size()).flat_map(from));
            assert_eq!(shipment.plan(plans[world.rank()].iter().copied()).await?, due.len());

            let own = Vec::from_iter((0..50).map(|row| value(world.rank(), row)));
            let buffer = device.alloc(50);
            buffer.write(0, &own[..]);
            // Ranks may differ in where they keep the array.
            let is_on_device = (round + world.rank()) % 2 == 0;
            let cargo = if is_on_device { shipment.send(&buffer).await? } else { shipment.send(&own).await? };
            let counts = (0..world.size()).map(|rank| (rank, from(rank).count(), 6 * from(rank).count()));
            assert!(cargo.sources().map(|it| (it.rank, it.count, it.bytes)).eq(counts.filter(|count| count.1 > 0)));

            let mut longer = own.clone();
            let whole = [&own[..], &due].concat();
            cargo.append_to(&mut longer).await?;
            let appended = cargo.appended_to(&buffer).await?;
            assert!(longer == whole && *appended.read(..).await? == whole);
            cargo.write_to(&appended, 1).await?;
            assert!(*appended.read(1..=due.len()).await? == due && appended.read(..1).await?[0] == own[0]);

            let rows = Vec::from_iter((0..due.len()).map(|place| place * place % 7));
            let mut sums = own.clone();
            cargo.merge_into(&mut sums, &rows, Merge::Add).await?;
            cargo.merge_into(&buffer, &rows, Merge::Add).await?;
            let mut serial = own.clone();
            rows.iter()
                .zip(&due)
                .for_each(|(&row, new)| serial[row] = [0, 1, 2].map(|part| serial[row][part].wrapping_add(new[part])));
            assert!(sums == serial && *buffer.read(..).await? == serial);
        }
        Ok(())
    });
}

#[test]
fn a_rank_or_a_row_that_does_not_exist_is_named() {
    on(&[2]).seeds(5).passes(async |world| {
        let mut shipment = Shipment::new(&world, "rows")?;
        assert_fails(shipment.plan([(2 * world.rank(), 0)]).await, ErrorKind::Invalid, &["no rank 2"]);
        assert!(shipment.send(&[1_u8][..]).await?.is_empty());
        shipment.plan([(1 - world.rank(), 3)]).await?;
        assert_fails(
            shipment.send(&vec![0_u8; 3]).await,
            ErrorKind::Invalid,
            &["shipment \"rows\"", "row 3", "only 3"],
        );
        let cargo = shipment.send(&[5_u8; 4][..]).await?;
        let mut values = vec![0; 2];
        assert_fails(cargo.write_to(&mut values, 2).await, ErrorKind::Invalid, &["row 2"]);
        assert_fails(cargo.merge_into(&mut values, &[2], Merge::Max).await, ErrorKind::Invalid, &["row 2"]);
        assert_fails(
            cargo.merge_into(&mut values, &[], Merge::Max).await,
            ErrorKind::Invalid,
            &["1 rows", "0 to merge"],
        );
        Ok(())
    });
}
