//! Another rank's device.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::kernels::{add, holding};
use crate::ordering::check_random_operations;

#[test]
fn several_ranks_use_another_rank_s_device_while_its_closure_has_returned() {
    on(&[3]).passes(async |world| {
        if world.rank() == 2 {
            return Ok(());
        }
        let device = Device::on(&world, 2);
        assert_eq!(device.info().await?.kind, Device::local(&world).info().await?.kind);
        check_random_operations(&device, 2 * world.seed() + world.rank() as u64, scaled(&world, 1000, 60)).await
    });
}

#[test]
fn events_and_failures_cross_to_another_rank_and_back() {
    on(&[3]).passes(async |world| {
        let [here, next, last] = [0, 1, 2].map(|step| holding(&Device::on(&world, (world.rank() + step) % 3), &[1]));
        let chain = |first: Event| {
            [&next, &last, &here].into_iter().fold(first, |before, to| add(to, to, 1).launch().after(&before).enqueue())
        };
        let done = chain(add(&here, &here, 1).enqueue());
        done.enqueued().await.and(done.finished().await)?;
        assert_eq!([here.read(..).await?[0], next.read(..).await?[0], last.read(..).await?[0]], [3, 2, 2]);
        assert_fails(chain(here.write(5, vec![1])).await, ErrorKind::Invalid, &["5..6"]);
        assert_fails(last.read(..).await, ErrorKind::Invalid, &["5..6"]);
        Ok(())
    });
}

#[test]
fn what_another_rank_cannot_do_is_named() {
    struct Unlisted(Buffer<u32>);

    impl Kernel<1> for Unlisted {
        fn apply(&self, c: &mut impl Cell<1>) {
            c.set(&self.0, 1);
        }
    }

    on(&[2]).passes(async |world| {
        let own = Device::local(&world).alloc(1);
        let far = Device::on(&world, 1 - world.rank()).alloc(1);
        assert_fails(
            far.device().launch(Unlisted(far.clone())).enqueue().await,
            ErrorKind::Invalid,
            &["Unlisted", "remote_kernel!"],
        );
        assert_fails(
            add(&own, &far, 1).enqueue().await,
            ErrorKind::Invalid,
            &["remote.rs:", "is on the device of rank"],
        );
        assert_fails(own.copy_from(0, &far, ..).await, ErrorKind::Invalid, &["is on the device of rank"]);
        let nowhere = Device::on(&world, 17).alloc(1);
        assert_fails(add(&nowhere, &nowhere, 1).enqueue().await, ErrorKind::Invalid, &["no rank 17"]);
        assert_fails(nowhere.read(..).await, ErrorKind::Invalid, &["no rank 17"]);
        Ok(())
    });
}

#[test]
fn a_kernel_that_cannot_be_decoded_there_spoils_what_it_would_write() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Burdened(Buffer<u32>, Buffer<u32>);

    impl Kernel<1> for Burdened {
        fn apply(&self, c: &mut impl Cell<1>) {
            c.set(&self.0, 1);
        }
    }

    remote_kernel!(Burdened);

    on(&[3]).passes(async |world| {
        let [to, unused] = [1, 2].map(|step| Device::on(&world, (world.rank() + step) % 3).alloc(1));
        to.device().launch(Burdened(to.clone(), unused)).enqueue();
        assert_fails(to.read(..).await, ErrorKind::Encoding, &["Burdened", "its own device"]);
        Ok(())
    });
}
