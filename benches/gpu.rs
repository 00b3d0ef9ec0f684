//! Holds `ranktor bench device` against plain calls of the CUDA driver. `scripts/gpu-check` runs it.
//!
//! Its arguments are the path of `ranktor` and the edge of the cube.

#![allow(unsafe_code)]

use std::process::{Command, ExitCode};
use std::ptr::null_mut;
use std::time::Instant;

use cudarc::driver::sys;

const ROUNDS: usize = 5;
const COPIES: usize = 8;
const LAUNCHES: usize = 2000;

/// Adds 1 to each of 256 numbers, as ranktor's small kernel does.
const SMALL: &std::ffi::CStr = c".version 7.0
.target sm_50
.address_size 64
.visible .entry small(.param .u64 numbers) {
    .reg .b32 %r<3>;
    .reg .b64 %a<3>;
    ld.param.u64 %a1, [numbers];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %a2, %r1, 4;
    add.s64 %a1, %a1, %a2;
    ld.u32 %r2, [%a1];
    add.s32 %r2, %r2, 1;
    st.u32 [%a1], %r2;
    ret;
}";

macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        assert_eq!(sys::$function($($argument),*), sys::CUresult::CUDA_SUCCESS, stringify!($function))
    };
}

struct Plain {
    stream: sys::CUstream,
    kernel: sys::CUfunction,
    on_gpu: [u64; 2],
    pinned: u64,
    field_bytes: usize,
}

impl Plain {
    fn new(field_bytes: usize) -> Self {
        let mut plain = Self { stream: null_mut(), kernel: null_mut(), on_gpu: [0; 2], pinned: 0, field_bytes };
        let mut device = 0;
        let mut context = null_mut();
        let mut module = null_mut();
        let mut pinned = null_mut();
        // SAFETY: every pointer is to a local or a field of the right type, or to text that ends in a zero.
        unsafe {
            call!(cuInit(0));
            call!(cuDeviceGet(&mut device, 0));
            call!(cuDevicePrimaryCtxRetain(&mut context, device));
            call!(cuCtxSetCurrent(context));
            call!(cuStreamCreateWithPriority(&mut plain.stream, 1, 0));
            call!(cuModuleLoadData(&mut module, SMALL.as_ptr().cast()));
            call!(cuModuleGetFunction(&mut plain.kernel, module, c"small".as_ptr()));
            plain.on_gpu.iter_mut().for_each(|address| call!(cuMemAlloc_v2(address, field_bytes.max(1024))));
            call!(cuMemHostAlloc(&mut pinned, field_bytes / 4, 0));
        }
        Self { pinned: pinned as u64, ..plain }
    }

    /// The seconds for each of so many, after as many to warm up.
    fn time(&self, count: usize, enqueue: impl Fn()) -> f64 {
        let [_, timed] = [(); 2].map(|()| {
            let start = Instant::now();
            (0..count).for_each(|_| enqueue());
            // SAFETY: the stream is live.
            unsafe { call!(cuStreamSynchronize(self.stream)) };
            start.elapsed().as_secs_f64() / count as f64
        });
        timed
    }

    fn gigabytes_a_second(&self, from: u64, to: u64, bytes: usize) -> f64 {
        // SAFETY: both are at least this long.
        bytes as f64 / 1e9 / self.time(COPIES, || unsafe { call!(cuMemcpyAsync(to, from, bytes, self.stream)) })
    }

    /// In the order of `TARGETS`. A copy on the GPU counts what it reads and what it writes, as heat does.
    fn figures(&self) -> [f64; 5] {
        let [one, other] = self.on_gpu;
        let moved = self.field_bytes / 4;
        let mut arguments = [(&raw const one).cast_mut().cast()];
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the kernel takes one address, and touches 1024 bytes there.
        let launch =
            || unsafe { call!(cuLaunchKernel(self.kernel, 1, 1, 1, 256, 1, 1, 0, self.stream, arguments, null_mut())) };
        [
            2.0 * self.gigabytes_a_second(one, other, self.field_bytes),
            self.gigabytes_a_second(self.pinned, one, moved),
            self.gigabytes_a_second(one, self.pinned, moved),
            1.0,
            self.time(LAUNCHES, launch) * 1e6,
        ]
    }
}

/// ranktor's key, what it is divided by, and the ratios that will do.
const TARGETS: [(&str, &str, std::ops::RangeInclusive<f64>); 5] = [
    ("heat_gb_per_s", "a copy on the GPU", 0.9..=f64::INFINITY),
    ("upload_gb_per_s", "a plain pinned copy", 0.95..=f64::INFINITY),
    ("download_gb_per_s", "a plain pinned copy", 0.95..=f64::INFINITY),
    ("overlap", "hiding the copies wholly", 0.8..=f64::INFINITY),
    ("kernel_us", "a plain launch", 0.0..=2.0),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [program, edge] = &arguments[..] else {
        eprintln!("run this through scripts/gpu-check");
        return ExitCode::SUCCESS;
    };
    let plain = Plain::new(8 * edge.parse::<usize>().expect("a number").pow(3));
    let round = |_| {
        let output = Command::new(program)
            .args(["bench", "device", edge, "--ranks", "1", "--json"])
            .output()
            .expect("it starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        (serde_json::from_slice::<serde_json::Value>(&output.stdout).expect("one object"), plain.figures())
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let mut all_hold = true;
    for (index, (key, baseline, wanted)) in TARGETS.into_iter().enumerate() {
        let mut pairs =
            Vec::from_iter(rounds.iter().map(|(ours, theirs)| (ours[key].as_f64().expect("a figure"), theirs[index])));
        pairs.sort_by(|one, other| (one.0 / one.1).total_cmp(&(other.0 / other.1)));
        let (ours, theirs) = pairs[ROUNDS / 2];
        let ratio = ours / theirs;
        let holds = wanted.contains(&(ours / theirs));
        println!(
            "{} {key}: {ours:.2}, {ratio:.2}x {baseline} ({theirs:.2}); the target is {wanted:?}",
            if holds { "ok  " } else { "MISS" }
        );
        all_hold &= holds;
    }
    if all_hold { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
