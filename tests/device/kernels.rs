//! Kernels that the tests share.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

/// `to = from * factor + term`, with `from` read at an offset.
#[derive(Clone, Serialize, Deserialize)]
pub struct Affine {
    pub from: Buffer<u32>,
    pub to: Buffer<u32>,
    pub offset: isize,
    pub factor: u32,
    pub term: u32,
}

pub fn add(from: &Buffer<u32>, to: &Buffer<u32>, term: u32) -> Affine {
    Affine { from: from.clone(), to: to.clone(), offset: 0, factor: 1, term }
}

impl Affine {
    pub fn enqueue(self) -> Event {
        self.launch().enqueue()
    }

    pub fn launch(self) -> ranktor::Launch<Self> {
        self.to.device().clone().launch(self)
    }
}

impl Kernel<1> for Affine {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.to, c.get(&self.from, [self.offset]) * self.factor + self.term);
    }
}

remote_kernel!(Affine);

pub fn holding(device: &Device, numbers: &[u32]) -> Buffer<u32> {
    let buffer = device.alloc(numbers.len());
    buffer.write(0, numbers);
    buffer
}

/// This rank's, and if there is another, the next rank's.
pub fn devices(world: &World) -> Vec<Device> {
    (0..world.size().min(2)).map(|step| Device::on(world, (world.rank() + step) % world.size())).collect()
}
