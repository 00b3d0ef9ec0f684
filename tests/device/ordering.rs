//! Operations give what they would one after another, and hold up nothing that they need not.

use std::cell::Cell as Shared;
use std::rc::Rc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ranktor::DeviceKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{is_on_gpu, on};
use crate::kernels::{Affine, add, devices, holding};

const LENGTH: usize = 40;

/// Issues random operations without waiting for any, and does the same on vectors.
pub async fn check_random_operations(device: &Device, seed: u64, count: u32) -> Result<(), BoxError> {
    let mut dice = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut below = |end: usize| dice.next_u32() as usize % end;
    let buffers = [(); 3].map(|()| device.alloc::<u32>(LENGTH));
    let mut model = [[0_u32; LENGTH]; 3];
    let mut reads = Vec::new();
    for number in 1..=count {
        let to = below(3);
        let from = below(3);
        let start = 1 + below(LENGTH / 2);
        let range = start..start + below(LENGTH - start);
        let before = model[from];
        match below(7) {
            0 | 1 => {
                buffers[to].write(start, vec![number; range.len()]);
                model[to][range].fill(number);
            }
            2 if to != from => {
                buffers[to].copy_from(0, &buffers[from], range.clone());
                model[to][..range.len()].copy_from_slice(&before[range]);
            }
            2..=4 => {
                let offset = below(3) as isize - 1;
                Affine { offset, factor: 3, ..add(&buffers[from], &buffers[to], number) }
                    .launch()
                    .range(range.clone())
                    .enqueue();
                range.for_each(|at| {
                    model[to][at] = before[at.wrapping_add_signed(offset)].wrapping_mul(3).wrapping_add(number)
                });
            }
            _ => reads.push((number, buffers[from].read(range.clone()), before[range].to_vec())),
        }
    }
    reads.extend(buffers.iter().zip(model).map(|(buffer, last)| (0, buffer.read(..), last.to_vec())));
    for (number, read, due) in reads {
        assert_eq!(*read.await?, due, "at operation {number}");
    }
    Ok(())
}

#[test]
fn random_operations_on_random_ranges_give_what_they_would_in_order() {
    on(&[1]).seeds(50).passes(async |world| check_random_operations(&Device::local(&world), world.seed(), 1000).await);
}

#[test]
fn an_operation_waits_for_its_events_and_one_on_another_range_overtakes_it() {
    on(&[2]).seeds(0).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let sign = world.broadcast(0, Some(folder.path().join("go on"))).await?;
        // Rank 1 awaits nothing, so its device does nothing either.
        while world.rank() == 1 && !sign.exists() {
            world.poll();
        }
        if world.rank() == 0 {
            let numbers = holding(&Device::local(&world), &[1; 4]);
            let others = holding(&Device::local(&world), &[1]);
            let late = Device::on(&world, 1).alloc::<u8>(1).clear();
            let held =
                actix::spawn(add(&numbers, &numbers, 1).launch().range(..2).after(&late).enqueue().into_future());
            others.wait_for(&late);
            let behind = actix::spawn(others.read(..));
            add(&numbers, &numbers, 2).launch().range(2..4).enqueue();
            assert!(*numbers.read(2..).await? == [3, 3] && !held.is_finished() && !behind.is_finished());
            std::fs::write(sign, "")?;
            assert!(*numbers.read(..).await? == [2, 2, 3, 3] && *behind.await?? == [1]);
        }
        Ok(world.barrier().await?)
    });
}

#[test]
fn quiet_waits_for_operations_whose_handles_are_gone() {
    on(&[1, 2]).seeds(10).passes(async |world| {
        for device in devices(&world) {
            let kept = device.alloc::<u32>(100_000);
            for round in 0..5 {
                // Dropped while its copy is under way, so its memory must not go to the next round's too early.
                let passing = holding(&device, &vec![round; 100_000]);
                add(&passing, &kept, 1).enqueue();
                drop((passing.read(..), passing));
                let fresh = device.alloc::<u32>(100_000).read(..);
                assert!(
                    kept.read(..).await?.iter().all(|&number| number == round + 1)
                        && fresh.await?.iter().all(|&number| number == 0)
                );
            }
            let last = actix::spawn(add(&kept, &kept, 1).enqueue().into_future());
            drop(kept);
            world.quiet().await?;
            assert!(last.is_finished());
        }
        Ok(())
    });
}

#[test]
fn pinned_data_and_downloads_can_be_uploaded_in_parts() {
    on(&[1, 2]).passes(async |world| {
        for device in devices(&world) {
            let pinned = device.pinned(1000, |numbers: &mut [u64]| numbers[500..].fill(9)).await?;
            let buffer = device.alloc(1000);
            let empty = device.alloc::<[u8; 3]>(0);
            buffer.write(0, pinned.slice(499..));
            buffer.write(600, buffer.read(..2).await?);
            assert_eq!(*buffer.read(599..=602).await?, [0, 0, 9, 0]);
            empty.write(0, Vec::new()).await.and(empty.clear().await)?;
            assert!(empty.read(..).await?.is_empty());
        }
        Ok(())
    });
}

struct Bell(Rc<Shared<u64>>);

impl Actor for Bell {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Ping;

impl Handler<Ping> for Bell {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {
        self.0.update(|count| count + 1);
    }
}

remote!(Bell: Ping);

struct Sines(Buffer<f64>, usize);

impl Kernel<1> for Sines {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, (0..self.1).fold(c.get(&self.0, [0]), |value, _| (value + 1.0).sin()));
    }
}

#[test]
fn a_rank_answers_pings_during_a_long_kernel_and_a_large_upload() {
    on(&[2]).seeds(0).passes(async |world| {
        let pings = Rc::new(Shared::new(0));
        let bell = Group::new(&world, "bells", Bell(pings.clone()))?.on(0);
        if world.rank() == 1 {
            let stopping = actix::spawn(world.stopping());
            while !stopping.is_finished() {
                bell.send(Ping).await?;
            }
            return Ok(());
        }
        let device = Device::local(&world);
        let length = 32 << 20;
        let large = device.alloc::<f64>(length);
        let data = Bulk::from(vec![0.5; length]);
        let info = device.info().await?;
        let is_fast = info.kind == DeviceKind::Cuda && !info.description.contains("stand-in");
        let (elements, sines) = match info.kind {
            _ if is_fast => (length, 100),
            // Debug assertions make a sine on the host a hundred times as slow.
            DeviceKind::Host if cfg!(debug_assertions) => (2 << 20, 1),
            _ => (2 << 20, 8),
        };
        let kernel = |elements| device.launch(Sines(large.clone(), sines)).range(..elements).enqueue();
        kernel(1).await?;

        let before = pings.get();
        large.write(0, data).await?;
        let between = pings.get();
        let computing = kernel(elements);
        // On a GPU only its own work is left after this.
        if is_on_gpu() {
            computing.enqueued().await?;
        }
        let enqueued = pings.get();
        computing.await?;
        assert!(between > before + 2 && pings.get() > enqueued + 2, "{before}, {between}, {enqueued}, {}", pings.get());
        assert_eq!(*large.read(length - 1..).await? == [0.5], !is_fast);
        world.stop();
        Ok(())
    });
}
