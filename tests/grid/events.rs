//! Exchanges as operations of the device: their two events, and what they wait for.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};

/// Rows long enough that they could travel straight from the field.
fn sheet(world: &World) -> ranktor::Result<Grid<2>> {
    let cuts = [(1..world.size()).map(|rank| 6 * rank).collect(), vec![]];
    Grid::builder("sheet", [6 * world.size(), scaled(world, 20_000, 300)]).periodic([true; 2]).cuts(cuts).build(world)
}

/// An event that ends when all ranks have exchanged this field.
struct Gate(Field<u8, 2>, bool);

impl Gate {
    /// Rank 0 gets an event that waits for the others to open it.
    fn new(grid: &Grid<2>, world: &World) -> ranktor::Result<(Self, Event)> {
        let gate = Self(grid.field("gate").build()?, world.rank() == 0);
        let event = if gate.1 { gate.0.exchange().enqueue().delivered().clone() } else { Event::all([]) };
        Ok((gate, event))
    }

    async fn open(self) -> ranktor::Result<()> {
        if self.1 { Ok(()) } else { self.0.exchange().await }
    }
}

struct Set(Field<u32, 2>, u32);

impl Kernel<2> for Set {
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0, self.1);
    }
}

#[test]
fn a_field_that_is_overwritten_once_its_source_is_free_still_delivers_the_old_values() {
    on(&[2]).passes(async |world| {
        let u = sheet(&world)?.field::<u32>("u").build()?;
        for round in 1..5 {
            u.write().await?.fill(round);
            // One rank has overwritten its cells before the other even starts.
            if world.rank() as u32 == round % 2 {
                world.barrier().await?;
                u.exchange().await?;
            } else {
                let arrival = u.exchange().enqueue();
                arrival.source_free().finished().await?;
                if round < 3 {
                    u.write().await?.fill(0)
                } else {
                    u.grid().apply(&Set(u.clone(), 0)).await?
                }
                world.barrier().await?;
                arrival.delivered().finished().await?;
            }
            let cells = u.read().await?;
            assert!(cells.row(0).iter().chain(cells.row(7)).chain([&cells[[3, 0]]]).all(|&cell| cell == round));
        }
        Ok(())
    });
}

#[test]
fn a_delayed_direction_holds_up_no_other_direction_field_or_cell() {
    on(&[3]).passes(async |world| {
        let grid = sheet(&world)?;
        let u = grid.field::<u32>("u").build()?;
        let v = grid.field::<u32>("v").build()?;
        let [rows, columns] = grid.block();
        let (gate, opened) = Gate::new(&grid, &world)?;
        u.fill(|[x, _]| 1 + x as u32).await?;
        let late = u.exchange().directions([[1, 0]]).after(&opened).enqueue();
        let later = u.exchange().directions([[1, 0]]).enqueue();

        // It sends the first row and fills the halo after the last. All else goes on.
        u.exchange().directions([[-1, 0]]).await?;
        u.exchange().directions([[0, 1], [0, -1], [1, 1]]).await?;
        v.exchange().await?;
        grid.apply(&Set(u.clone(), 99)).region([rows.start + 1..rows.end, columns]).await?;
        let mut late = std::pin::pin!(late);
        let has_ended = std::future::poll_fn(|cx| late.as_mut().poll(cx).is_ready().into()).await;
        assert!(!has_ended || world.rank() == 1, "it has not waited");
        world.barrier().await?;

        gate.open().await?;
        later.await?;
        let cells = u.read().await?;
        assert_eq!([cells[[0, 1]], cells[[7, 1]]], [(rows.start + 17) % 18, rows.end % 18].map(|x| 1 + x as u32));
        Ok(())
    });
}

#[test]
fn an_exchange_takes_the_values_of_its_place_in_the_order_and_others_wait_for_its_events() {
    on(&[2]).seeds(50).passes(async |world| {
        let grid = sheet(&world)?;
        let device = Device::local(&world);
        let u = grid.field::<u32>("u").build()?;
        let flag = device.alloc::<u8>(1);
        let (gate, opened) = Gate::new(&grid, &world)?;
        u.fill(|_| 1).await?;
        let arrival = u.exchange().after(&opened).enqueue();
        flag.wait_for(arrival.delivered());
        let read = flag.read(..);
        let writer = u.clone();
        let overwritten = actix::spawn(async move { writer.fill(|_| 2).await });
        world.barrier().await?;
        gate.open().await?;
        read.await?;
        overwritten.await??;
        assert_eq!([u.read().await?[[0, 0]], u.read().await?[[1, 1]]], [1, 2]);
        Ok(())
    });
}

#[test]
fn a_failed_event_or_a_wrong_direction_fails_both_events() {
    on(&[1]).passes(async |world| {
        let u = sheet(&world)?.field::<u32>("u").build()?;
        let failed = Device::local(&world).alloc::<u8>(1).write(5, vec![1]);
        let arrivals = [
            (u.exchange().after(&failed), "5..6"),
            (u.exchange().directions([[2, 0]]), "[2, 0]"),
            (u.exchange().directions([[0, 0]]), "[0, 0]"),
        ];
        for (exchange, word) in arrivals {
            let arrival = exchange.enqueue();
            assert_fails(arrival.source_free().finished().await, ErrorKind::Invalid, &[word]);
            assert_fails(arrival.await, ErrorKind::Invalid, &[word]);
        }
        Ok(u.exchange().await?)
    });
}

#[test]
fn several_fields_go_in_one_message_for_each_neighbour() {
    struct Blur([Field<u32, 2>; 2]);

    impl Kernel<2> for Blur {
        fn apply(&self, c: &mut impl Cell<2>) {
            c.set(&self.0[0], c.get(&self.0[0], [1, 1]) + c.get(&self.0[1], [1, 0]));
        }
    }

    let job = async |world: World| {
        let grid = sheet(&world)?;
        let blur = Blur([grid.field("u").build()?, grid.field("v").build()?]);
        let bytes = grid.field::<u8>("bytes").build()?;
        let mut counts = Vec::new();
        for is_kernel in [false, false, true, true] {
            world.quiet().await?;
            let before = world.traffic().messages;
            if is_kernel {
                grid.apply(&blur).await?
            } else {
                bytes.exchange().and(&blur.0[0]).and(&blur.0[1]).await?
            }
            counts.push(world.traffic().messages - before);
        }
        Ok([counts[1], counts[3]])
    };
    assert_eq!(crate::common::simulated(move || crate::common::simulator(3).run(job)).unwrap()[1], [2, 1]);
}

#[test]
fn a_halo_that_arrives_while_the_cells_are_being_written_stays() {
    on(&[2]).seeds(20).passes(async |world| {
        let grid = Grid::builder("columns", [4, 8]).cuts([vec![], vec![4]]).periodic([true; 2]).build(&world)?;
        let u = grid.field::<u32>("u").build()?;
        u.fill(|_| 7).await?;
        if world.rank() == 0 {
            let arrival = u.exchange().start().await?;
            let mut cells = u.write().await?;
            world.barrier().await?;
            arrival.await?;
            cells.fill(0);
        } else {
            world.barrier().await?;
            u.exchange().await?;
        }
        assert_eq!(u.read().await?.column(0).to_vec(), [7; 6]);
        Ok(())
    });
}

#[test]
fn a_mirror_does_not_tie_a_delayed_direction_to_the_middle_of_the_block() {
    on(&[2]).seeds(20).passes(async |world| {
        let grid = Grid::builder("plate", [12, 3]).cuts([vec![6], vec![]]).build(&world)?;
        let u = grid.field::<u32>("u").edges(Edge::Mirror).build()?;
        let [rows, columns] = grid.block();
        let (gate, opened) = Gate::new(&grid, &world)?;
        let late = u.exchange().directions([[1, 0], [-1, 0]]).after(&opened).enqueue();
        grid.apply(&Set(u.clone(), 5)).region([rows.start + 1..rows.end - 1, columns]).await?;
        world.barrier().await?;
        gate.open().await?;
        late.await?;
        assert_eq!(u.read().await?.column(1).to_vec(), [0, 0, 5, 5, 5, 5, 0, 0]);
        Ok(())
    });
}
