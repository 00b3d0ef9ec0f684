//! The same work with nothing but MPI, as one would write it by hand. Two ranks.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::time::Instant;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};

/// Gives rank 0 the figure that ranktor's program of the same name prints.
pub fn measure(name: &str, size: usize, steps: usize) -> Option<f64> {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    assert_eq!(world.size(), 2, "the baseline is for two ranks");
    let figure = match name {
        "latency" => ping_pong(&world, size) * 1e6,
        "bandwidth" => size as f64 / ping_pong(&world, size) / 1e9,
        "rate" => rate(&world, size),
        "halo" => halo(&world, size) * 1e6,
        "heat" => heat(&world, size, steps),
        "multicast" => multicast(&world, size) * 1e6,
        "stream" => stream(&world, size, steps),
        _ => panic!("there is no baseline called {name}"),
    };
    (world.rank() == 0).then_some(figure)
}

/// Seconds a round, after a tenth as many to warm up.
fn timed(rounds: usize, mut round: impl FnMut()) -> f64 {
    (0..rounds / 10).for_each(|_| round());
    let start = Instant::now();
    (0..rounds).for_each(|_| round());
    start.elapsed().as_secs_f64() / rounds as f64
}

fn ping_pong(world: &SimpleCommunicator, bytes: usize) -> f64 {
    let serves = world.rank() == 0;
    let other = world.process_at_rank(1 - world.rank());
    let mut ball = vec![1_u8; bytes];
    let round = || {
        if serves {
            other.send(&ball[..]);
        }
        other.receive_into(&mut ball[..]);
        if !serves {
            other.send(&ball[..]);
        }
    };
    timed(((1 << 30) / bytes).clamp(20, 100_000), round) / 2.0
}

/// A broadcast from rank 0, and a sum back to it.
fn multicast(world: &SimpleCommunicator, bytes: usize) -> f64 {
    let root = world.process_at_rank(0);
    let mut data = vec![1_u8; bytes];
    let mut sum = 0_u64;
    timed(((1 << 30) / bytes).clamp(20, 100_000), || {
        root.broadcast_into(&mut data[..]);
        match world.rank() {
            0 => root.reduce_into_root(&1_u64, &mut sum, SystemOperation::sum()),
            _ => root.reduce_into(&1_u64, SystemOperation::sum()),
        }
    })
}

/// The cells a second of a step that reads one array and writes the other, which is all that memory allows.
fn stream(world: &SimpleCommunicator, edge: usize, steps: usize) -> f64 {
    let [mut u, mut next] = [1.0_f64, 2.0].map(|value| vec![value; edge.pow(3) / 2]);
    world.barrier();
    let step = || {
        next.iter_mut().zip(&u).for_each(|(next, u)| *next = 0.5 * u);
        std::mem::swap(std::hint::black_box(&mut u), &mut next);
        world.barrier();
    };
    edge.pow(3) as f64 / timed(steps, step)
}

/// One transfer to or from the other rank.
enum Transfer<'a, T> {
    Send(&'a [T], c_int),
    Receive(&'a mut [T], c_int),
}

/// Starts them all and waits for them all, without the allocations of the mpi crate's request types.
fn all_at_once<'a, T: 'a, const N: usize>(other: c_int, transfers: [Transfer<'a, T>; N]) {
    // SAFETY: every slice stays borrowed until its request has been waited for.
    unsafe {
        let byte = ffi::RSMPI_UINT8_T;
        let world = ffi::RSMPI_COMM_WORLD;
        let mut requests = transfers.map(|transfer| {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            match transfer {
                Transfer::Send(data, tag) => ffi::MPI_Isend(
                    data.as_ptr().cast(),
                    size_of_val(data) as c_int,
                    byte,
                    other,
                    tag,
                    world,
                    &mut request,
                ),
                Transfer::Receive(data, tag) => {
                    let length = size_of_val(data) as c_int;
                    ffi::MPI_Irecv(data.as_mut_ptr().cast(), length, byte, other, tag, world, &mut request)
                }
            };
            request
        });
        ffi::MPI_Waitall(N as c_int, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
    }
}

/// Windows of 64 messages, each answered by an empty one.
fn rate(world: &SimpleCommunicator, bytes: usize) -> f64 {
    let rank = world.rank();
    let other = world.process_at_rank(1 - world.rank());
    let mut window: [Vec<u8>; 64] = std::array::from_fn(|_| vec![1; bytes]);
    let round = || {
        if rank == 0 {
            all_at_once(1, window.each_ref().map(|message| Transfer::Send(message, 0)));
            other.receive_into::<[u8]>(&mut []);
        } else {
            all_at_once(0, window.each_mut().map(|message| Transfer::Receive(message, 0)));
            other.send::<[u8]>(&[]);
        }
    };
    64.0 / timed(30_000, round)
}

/// Square planes with a halo of one cell all round, and a halo plane at each end.
struct Slab {
    cells: Vec<f64>,
    row: usize,
}

impl Slab {
    fn new(edge: usize, planes: usize) -> Self {
        let row = edge + 2;
        Self { cells: (0..row * row * (planes + 2)).map(|index| 20.0 + (index % 97) as f64).collect(), row }
    }

    /// Rows and columns wrap locally, and then whole planes travel as they lie.
    fn exchange(&mut self, other: c_int) {
        let row = self.row;
        let plane = self.row * self.row;
        let (below, rest) = self.cells.split_at_mut(plane);
        let (owned, above) = rest.split_at_mut(rest.len() - plane);
        for cells in owned.chunks_exact_mut(plane) {
            for cells in cells[row..plane - row].chunks_exact_mut(row) {
                (cells[0], cells[row - 1]) = (cells[row - 2], cells[1]);
            }
            cells.copy_within(plane - 2 * row..plane - row, 0);
            cells.copy_within(row..2 * row, plane - row);
        }
        let first = &owned[..plane];
        let last = &owned[owned.len() - plane..];
        use Transfer::{Receive, Send};
        all_at_once(other, [Receive(below, 0), Receive(above, 1), Send(last, 0), Send(first, 1)]);
    }

    #[inline(always)]
    fn diffuse(&self, next: &mut Self) {
        let row = self.row;
        let plane = self.row * self.row;
        let edge = self.row - 2;
        for z in 1..self.cells.len() / plane - 1 {
            for first in (1..=edge).map(|y| z * plane + y * row + 1) {
                let from = |start: usize| &self.cells[start..][..edge];
                let here = from(first);
                let left = from(first - 1);
                let right = from(first + 1);
                let front = from(first - row);
                let back = from(first + row);
                let below = from(first - plane);
                let above = from(first + plane);
                let out = &mut next.cells[first..][..edge];
                for x in 0..edge {
                    let around = left[x] + right[x] + front[x] + back[x] + below[x] + above[x];
                    out[x] = here[x] + 0.1 * (around - 6.0 * here[x]);
                }
            }
        }
    }

    /// In the instructions that ranktor would choose.
    fn step(&self, next: &mut Self) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f")]
            fn with_avx512(slab: &Slab, next: &mut Slab) {
                slab.diffuse(next);
            }
            #[target_feature(enable = "avx2")]
            fn with_avx2(slab: &Slab, next: &mut Slab) {
                slab.diffuse(next);
            }
            if is_x86_feature_detected!("avx512f") {
                // SAFETY: just detected.
                return unsafe { with_avx512(self, next) };
            } else if is_x86_feature_detected!("avx2") {
                // SAFETY: just detected.
                return unsafe { with_avx2(self, next) };
            }
        }
        self.diffuse(next);
    }
}

fn halo(world: &SimpleCommunicator, edge: usize) -> f64 {
    let mut slab = Slab::new(edge, edge);
    timed(20_000_000 / (edge + 2).pow(2), || slab.exchange(1 - world.rank()))
}

fn heat(world: &SimpleCommunicator, edge: usize, steps: usize) -> f64 {
    let planes = (edge + world.rank() as usize) / 2;
    let mut u = Slab::new(edge, planes);
    let mut next = Slab::new(edge, planes);
    world.barrier();
    let start = Instant::now();
    for _ in 0..steps {
        u.exchange(1 - world.rank());
        u.step(&mut next);
        std::mem::swap(&mut u, &mut next);
    }
    world.barrier();
    std::hint::black_box(&u.cells);
    (edge.pow(3) * steps) as f64 / start.elapsed().as_secs_f64()
}
