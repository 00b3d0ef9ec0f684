//! Kernels over buffers reduce into buffers.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on};
use crate::kernels::{devices, holding};

#[derive(Clone, Serialize, Deserialize)]
struct Weigh {
    numbers: Buffer<u32>,
    moment: Buffer<i64>,
    least: Buffer<u32>,
}

impl Kernel<1> for Weigh {
    fn apply(&self, c: &mut impl Cell<1>) {
        let number = c.get(&self.numbers, [0]);
        let [index] = c.index();
        c.reduce(&self.moment, Sum(number.cast() * index));
        c.reduce(&self.least, Min(number));
        c.reduce(&self.moment, Sum(c.step() - 1));
    }
}

remote_kernel!(Weigh);

#[test]
fn a_reduction_covers_the_range_and_stays_on_its_device() {
    on(&[2]).seeds(3).passes(async |world| {
        let numbers = Vec::from_iter((0..70_001).map(|at| 5 + at % 1009));
        for device in devices(&world) {
            let weigh = Weigh { numbers: holding(&device, &numbers), moment: device.alloc(1), least: device.alloc(1) };
            for range in [0..numbers.len(), 3..40, 7..7] {
                device.launch(weigh.clone()).range(range.clone()).enqueue();
                let moment: i64 = range.clone().map(|at| i64::from(numbers[at]) * at as i64 - 1).sum();
                let least = numbers[range].iter().copied().min().unwrap_or(u32::MAX);
                assert_eq!((weigh.moment.read(..).await?[0], weigh.least.read(..).await?[0]), (moment, least));
            }
            let too_long = device.launch(Weigh { least: device.alloc(2), ..weigh }).enqueue();
            assert_fails(too_long.await, ErrorKind::Invalid, &["Weigh", "one element"]);
        }
        Ok(())
    });
}
