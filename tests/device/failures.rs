//! A failure reaches what depends on it, and nothing else.

use ranktor::prelude::*;

use crate::common::{assert_fails, line_after, on};
use crate::kernels::{Affine, add, devices, holding};

#[test]
fn running_out_of_memory_fails_every_dependent_and_lists_what_holds_it() {
    on(&[1, 2]).with(|job| job.memory_limit(1 << 20)).passes(async |world| {
        let Some(device) = devices(&world).pop().filter(|_| world.rank() == 0) else { return Ok(()) };
        let holder = line_after(1);
        let large = device.alloc::<u32>(150_000);
        let small = holding(&device, &[1; 4]);
        let other = holding(&device, &[1]);
        let more = device.alloc::<u32>(150_000);
        large.clear();
        let failed = more.write(0, vec![1; 4]);
        let through_a_buffer = add(&more, &small, 1).launch().range(0..2).enqueue();
        let through_an_event = add(&other, &other, 1).launch().after(&through_a_buffer).enqueue();
        let words = [&format!("rank {}: out of memory", device.rank()), "150000 `u32`", &holder, "585.9 KiB"];
        for event in [&failed, &through_a_buffer, &through_an_event, &Event::all([&large.clear(), &failed])] {
            assert_fails(event.enqueued().await, ErrorKind::Memory, &words);
            assert_fails(event.finished().await, ErrorKind::Memory, &words);
        }
        assert_eq!(*small.read(2..).await?, [1, 1]);
        small.write(0, vec![5]);
        assert_fails(small.read(..2).await, ErrorKind::Memory, &words);
        small.write(1, vec![6]);
        assert_eq!(*small.read(..).await?, [5, 6, 1, 1]);

        drop(large);
        more.write(0, vec![2; 4]);
        assert_eq!(*more.read(3..5).await?, [2, 0]);
        assert_fails(device.alloc::<u64>(usize::MAX).clear().await, ErrorKind::Memory, &["out of memory"]);
        Ok(())
    });
}

#[test]
fn an_operation_that_makes_no_sense_is_named_and_spoils_what_it_would_write() {
    on(&[2]).passes(async |world| {
        for device in devices(&world) {
            let four = device.alloc::<u32>(4);
            let five = device.alloc::<u32>(5);
            let shifted = |offset| Affine { offset, ..add(&five, &four, 0) }.launch().range(0..4);
            let cases: [(&dyn Fn() -> Event, &str); 8] = [
                (&|| four.write(2, vec![1; 3]), "2..5 is not within the 4"),
                (&|| four.write(usize::MAX, vec![1]), "not within"),
                (&|| four.copy_from(0, &five, ..), "0..5 is not within the 4"),
                (&|| four.copy_from(1, &four, ..2), "overlaps"),
                (&|| add(&five, &four, 0).enqueue(), "5 and 4 elements"),
                (&|| add(&five, &four, 0).launch().range(0..5).enqueue(), "Affine"),
                (&|| shifted(-1).enqueue(), "before the start"),
                (&|| shifted(2).enqueue(), "0..6 is not within the 5"),
            ];
            for (operation, words) in cases {
                four.clear();
                assert_fails(operation().await, ErrorKind::Invalid, &[words]);
                assert_fails(four.read(..1).await, ErrorKind::Invalid, &[words]);
            }
            shifted(1).enqueue().await?;
            assert_fails(five.read(3..9).await, ErrorKind::Invalid, &["3..9"]);
        }
        Ok(())
    });
}

#[test]
fn fields_and_buffers_do_not_mix_in_a_kernel() {
    struct Both(Field<u8, 1>, Buffer<u8>);

    impl Kernel<1> for Both {
        fn apply(&self, c: &mut impl Cell<1>) {
            c.set(&self.0, c.get(&self.1, [0]));
        }
    }

    on(&[1]).passes(async |world| {
        let grid = Grid::builder("line", [4]).build(&world)?;
        let device = Device::local(&world);
        let both = Both(grid.field("u").build()?, device.alloc(4));
        assert_fails(grid.apply(&both).await, ErrorKind::Invalid, &["Both", "uses a buffer"]);
        assert_fails(device.launch(both).enqueue().await, ErrorKind::Invalid, &["Both", "uses a field"]);
        Ok(())
    });
}

#[test]
fn memory_that_is_only_on_its_way_back_is_waited_for() {
    on(&[1]).with(|job| job.memory_limit(1 << 20)).passes(async |world| {
        let device = Device::local(&world);
        let total = holding(&device, &[0]);
        for _ in 0..100 {
            let passing = device.alloc(100_000);
            add(&total, &passing, 1).launch().range(..1).enqueue();
            add(&passing, &total, 1).launch().range(..1).enqueue();
        }
        assert_eq!(*total.read(..).await?, [200]);
        Ok(())
    });
}

#[test]
fn a_failure_that_nobody_awaits_fails_the_job_and_names_its_line() {
    let line = line_after(4);
    on(&[1, 2]).seeds(10).fails(ErrorKind::Invalid, &[&line, "not awaited", "2..6 is not within"], async |world| {
        let short = Device::on(&world, world.size() - 1).alloc::<u32>(4);
        if world.rank() == 0 {
            short.write(2, vec![1; 4]);
            short.clear().await?;
        }
        Ok(())
    });
}

#[test]
fn so_does_one_whose_event_is_still_held_when_the_job_ends() {
    on(&[1]).seeds(1).fails(ErrorKind::Invalid, &["failures.rs", "not awaited", "5 and 4 elements"], async |world| {
        let device = Device::local(&world);
        let [four, five] = [4, 5];
        std::mem::forget(device.launch(add(&device.alloc(five), &device.alloc(four), 0)).enqueue());
        Ok(())
    });
}

#[test]
fn a_failure_is_awaited_through_any_dependent_or_among_several() {
    on(&[2]).seeds(10).passes(async |world| {
        for device in devices(&world) {
            let short = device.alloc::<u32>(4);
            let sum = device.alloc::<u32>(4);
            short.write(2, vec![1; 4]);
            add(&short, &sum, 1).enqueue();
            assert_fails(sum.read(..).await, ErrorKind::Invalid, &["2..6"]);
            let both = Event::all(&[short.write(3, vec![1; 4]), sum.write(4, vec![1; 4])]);
            assert_fails(both.await, ErrorKind::Invalid, &["3..7"]);

            let other = device.alloc::<u32>(4);
            let total = device.alloc::<u32>(4);
            let awaited = Event::all(&[short.write(5, vec![1]), other.write(6, vec![1])]);
            sum.write(7, vec![1]);
            add(&sum, &total, 1).launch().after(&awaited).enqueue();
            assert_fails(total.read(..).await, ErrorKind::Invalid, &["5..6"]);
        }
        let vast = Device::local(&world).alloc::<u8>(1 << 50);
        vast.write(0, vec![1]);
        assert_fails(vast.view().await, ErrorKind::Memory, &["out of memory"]);
        Ok(())
    });
}
