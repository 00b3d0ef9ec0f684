//! Machines with this or that part of CUDA. `scripts/cuda` runs these, with the stand-in's folder in `STAND_IN`.

#![allow(unsafe_code)]

use std::path::PathBuf;
use std::process::Command;

use ranktor::CudaC;
use ranktor::prelude::*;

use crate::common::process::{Finished, finish, limited, mpirun};
use crate::common::{again, assert_fails, assert_says, is_rerun};
use crate::kernels::{add, holding};

const COMMAND: &str = env!("CARGO_BIN_EXE_ranktor");
const WHOLE: &[&str] = &["driver", "compiler"];
const NVRTC: [(&str, &str); 2] = [("12/nvidia/cuda_nvrtc/lib", "NVRTC 12."), ("13/nvidia/cu13/lib", "NVRTC 13.")];

fn stand_in(part: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("STAND_IN").expect("scripts/cuda sets it")).join(part)
}

fn with<'a>(command: &'a mut Command, libraries: &[&str]) -> &'a mut Command {
    command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries.iter().copied().map(stand_in)).unwrap())
}

fn doctor(libraries: &[&str], device: &str, variables: &[(&str, &str)]) -> Finished {
    finish(
        with(limited(COMMAND).args(["--ranks", "2"]), libraries)
            .env("STAND_IN_GPUS", "2")
            .env("RANKTOR_DEVICE", device)
            .envs(variables.iter().copied()),
    )
}

/// `auto` takes the host and says why, and `cuda` is an error.
fn assert_unusable(libraries: &[&str], variables: &[(&str, &str)], cause: &str, warnings: usize) {
    let auto = doctor(libraries, "auto", variables);
    let cuda = doctor(libraries, "cuda", variables);
    assert_eq!((auto.status, auto.stderr.matches(cause).count()), (0, warnings), "{auto}");
    assert_says(&auto.stdout, &["the host, since", cause]);
    assert!(cuda.status == 1 && !cuda.stderr.contains("panicked"), "{cuda}");
    assert_says(&cuda.stderr, &["`cuda` was chosen", cause]);
}

#[test]
#[ignore = "needs the stand-in"]
fn without_a_driver_or_without_nvrtc_the_host_is_taken() {
    assert_unusable(&["compiler"], &[], "no CUDA driver", 0);
    assert_unusable(&["driver"], &[], "NVRTC (libnvrtc.so) is not", 1);
    assert_unusable(&["driver", NVRTC[1].0], &[("STAND_IN_CUDA", "12040")], "newer than the driver", 1);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_driver_that_lacks_a_symbol_is_too_old_or_sees_no_gpu_is_not_used() {
    assert_unusable(&["incomplete", "compiler"], &[], "lacks cuStreamWaitEvent", 1);
    assert_unusable(WHOLE, &[("STAND_IN_CUDA", "11080")], "serves CUDA 11", 1);
    assert_unusable(WHOLE, &[("STAND_IN_GPUS", "0")], "sees no GPU", 0);
}

#[test]
#[ignore = "needs the stand-in"]
fn ranks_take_gpus_in_turn_and_an_mpi_is_asked_whether_it_takes_their_memory() {
    let shared = doctor(WHOLE, "cuda", &[("STAND_IN_GPUS", "1")]);
    assert_says(&shared.stdout, &["ranks 0-1: GPU 0, stand-in", "8.0 GiB", "from GPU to GPU"]);
    let aware = stand_in("aware_mpi.so");
    for (preloaded, direct, way) in [
        (None, "on", "through the host"),
        (Some(&aware), "on", "GPU to GPU"),
        (Some(&aware), "auto", "through the host"),
        (Some(&aware), "off", "through the host"),
    ] {
        let mut command = mpirun(3, COMMAND);
        command
            .envs([("STAND_IN_GPUS", "2"), ("RANKTOR_GPU_DIRECT", direct)])
            .envs(preloaded.map(|library| ("LD_PRELOAD", library)));
        assert_says(&finish(&mut command).stdout, &["ranks 0, 2: GPU 0", "ranks 1: GPU 1", way]);
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn auto_takes_gpus_only_where_each_rank_has_one_and_cuda_starts_a_rank_for_each() {
    assert_says(&doctor(WHOLE, "auto", &[]).stdout, &["ranks 0: GPU 0", "ranks 1: GPU 1"]);
    let one_gpu = |command: &mut Command| finish(command.envs([("RANKTOR_DEVICE", "auto"), ("STAND_IN_GPUS", "1")]));
    for job in [one_gpu(limited(COMMAND).args(["--ranks", "3"])), one_gpu(&mut mpirun(3, COMMAND))] {
        assert_eq!((job.status, job.stderr.matches("more ranks (3) than GPUs (1)").count()), (0, 1), "{job}");
        assert_says(&job.stdout, &["ranks 0-2: the host"]);
    }
    let own_gpu = r#"CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec "$0""#;
    assert_says(&one_gpu(mpirun(3, "sh").args(["-c", own_gpu, COMMAND])).stdout, &["ranks 0-2: GPU 0"]);
    let unbound = finish(mpirun(2, COMMAND).envs([("SLURM_GPUS_PER_TASK", "1"), ("STAND_IN_GPUS", "2")]));
    assert_says(&unbound.stdout, &["ranks 0: GPU 0", "ranks 1: GPU 1"]);
    let job = finish(limited(COMMAND).env("STAND_IN_GPUS", "3").env_remove("RANKTOR_RANKS"));
    assert_says(&job.stdout, &["ranks 0-2;", "ranks 2: GPU 2"]);
}

#[test]
#[ignore = "needs the stand-in"]
fn the_driver_is_preferred_to_the_toolkit_s_stub() {
    assert_says(&doctor(&["stub", "driver", "compiler"], "cuda", &[]).stdout, &["GPU 0, stand-in"]);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_host_says_why_it_uses_no_gpu_even_if_its_first_rank_needs_none() {
    let job = async |world: World| {
        if world.rank() > 0 {
            Device::local(&world).info().await?;
        }
        Ok(())
    };
    if is_rerun() {
        return ranktor::run(job).unwrap();
    }
    let job =
        finish(again(|program| mpirun(3, program)).envs([("RANKTOR_DEVICE", "auto"), ("STAND_IN_CUDA", "11080")]));
    assert_eq!((job.status, job.stderr.matches("serves CUDA 11").count()), (0, 1), "{job}");
}

#[test]
#[ignore = "needs the stand-in"]
fn an_embedded_runtime_leaves_its_host_s_current_gpu_alone() {
    use cudarc::driver::sys;

    let current = || {
        let mut context = std::ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuCtxGetCurrent(&mut context) }.result().unwrap();
        context.addr()
    };
    for own in [0, 2] {
        // SAFETY: the stand-in's context of a GPU is one more than its number.
        unsafe { sys::cuCtxSetCurrent(std::ptr::without_provenance_mut(own)) }.result().unwrap();
        let runtime = Runtime::builder().ranks(1).start().unwrap();
        let numbers =
            runtime.block_on(async |world| Ok(holding(&Device::local(&world), &[7]).read(..).await?)).unwrap();
        assert_eq!((numbers[0], current()), (7, own));
        runtime.finish().unwrap();
        drop(numbers);
        assert_eq!(current(), own);
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_fault_on_the_gpu_that_nobody_awaits_fails_the_job() {
    let job = alone_with(WHOLE, &[], async |world| {
        let fault = CudaC::new(r#"extern "C" __global__ void fault() { __trap(); }"#, "fault").threads(1);
        // SAFETY: it touches nothing.
        unsafe { Device::local(&world).foreign().launch(fault) };
        Ok(())
    });
    job.inspect(|job| assert_says(&job.stderr, &["setups.rs", "not awaited", "LAUNCH_FAILED"]));
}

#[test]
#[ignore = "needs the stand-in"]
fn ranks_that_share_a_grid_need_the_same_back_end() {
    let heat = std::path::Path::new(COMMAND).with_file_name("examples/heat");
    let script = r#"[ "$OMPI_COMM_WORLD_RANK" = 0 ] || export RANKTOR_DEVICE=host; exec "$0" --size 20x20"#;
    let job = finish(mpirun(2, "sh").args(["-c", script]).arg(heat));
    assert_says(&job.stderr, &["rank 0 asks for the device `cuda`", "rank 1 for the device `host`"]);
}

/// Runs the calling test's job in a process of its own.
fn alone_with(libraries: &[&str], variables: &[(&str, &str)], job: impl crate::common::Body) -> Option<Finished> {
    if is_rerun() {
        Runtime::builder().ranks(1).run(job).unwrap();
        return None;
    }
    Some(finish(with(&mut again(limited), libraries).envs(variables.iter().copied())))
}

fn assert_passes(job: Option<Finished>) {
    job.inspect(|job| assert!(job.status == 0 && job.stdout.contains("1 passed"), "{job}"));
}

#[test]
#[ignore = "needs the stand-in"]
fn when_the_driver_runs_out_spare_memory_is_given_back_and_then_the_holders_are_listed() {
    let variables = [("STAND_IN_MEMORY", "10000000"), ("RANKTOR_MEMORY_LIMIT", "1GB")];
    assert_passes(alone_with(WHOLE, &variables, async |world| {
        let device = Device::local(&world);
        for megabytes in [2, 8, 7, 6] {
            device.alloc::<u8>(megabytes << 20).clear().await?;
        }
        let [first, second] = [6, 5].map(|megabytes| device.alloc::<u8>(megabytes << 20));
        first.clear();
        assert_fails(
            second.clear().await,
            ErrorKind::Memory,
            &["needs 5.0 MiB", "driver has no more", "setups.rs", "6.0 MiB"],
        );
        Ok(())
    }));
}

#[test]
#[ignore = "needs the stand-in"]
fn steady_work_compiles_and_allocates_nothing_new_and_is_traced() {
    let folder = tempfile::tempdir().unwrap();
    let kernels = folder.path().to_str().unwrap();
    let trace = folder.path().join("trace.json");
    let variables =
        [("STAND_IN_KERNELS", kernels), ("STAND_IN_ALLOCATIONS", "20"), ("RANKTOR_TRACE", trace.to_str().unwrap())];
    let job = alone_with(WHOLE, &variables, async |world| {
        for term in 0..100 {
            let numbers = holding(&Device::local(&world), &[1; 5000]);
            add(&numbers, &numbers, term).enqueue();
            assert_eq!(numbers.read(..).await?[0], 1 + term);
        }
        Ok(())
    });
    if job.is_some() {
        assert_passes(job);
        let files = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
        assert_eq!(files.filter(|file| file.extension() == Some("cu".as_ref())).count(), 1);
        assert_says(&std::fs::read_to_string(trace).unwrap(), &["the GPU: Compute", "the GPU: Upload"]);
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn halos_skip_the_host_only_where_mpi_takes_the_gpu_s_memory() {
    let heat = std::path::Path::new(COMMAND).with_file_name("examples/heat");
    for direct in ["on", "off"] {
        let mut command = mpirun(2, &heat);
        command.args(["--size", "40x40", "--steps", "2"]).env("LD_PRELOAD", stand_in("aware_mpi.so"));
        let job = finish(command.env("RANKTOR_GPU_DIRECT", direct).env("STAND_IN_TELLS", "1"));
        assert_eq!((job.status, job.stderr.contains("MPI has a device address")), (0, direct == "on"), "{job}");
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_fault_on_the_gpu_fails_what_is_under_way_and_all_that_follows() {
    assert_passes(alone_with(WHOLE, &[], async |world| {
        let numbers = holding(&Device::local(&world), &[1]);
        let fault = CudaC::new(r#"extern "C" __global__ void fault(unsigned*) { __trap(); }"#, "fault").threads(1);
        // SAFETY: it touches nothing.
        let fault = unsafe { numbers.device().foreign().writes(&numbers).launch(fault) };
        let behind = numbers.read(..);
        assert_fails(fault.await, ErrorKind::Device, &["LAUNCH_FAILED", "cannot be used again"]);
        assert_fails(behind.await, ErrorKind::Device, &["LAUNCH_FAILED"]);
        assert_fails(add(&numbers, &numbers, 1).enqueue().await, ErrorKind::Device, &["LAUNCH_FAILED"]);
        Ok(())
    }));
}

#[test]
#[ignore = "needs the stand-in"]
fn the_host_cannot_touch_the_stand_in_s_memory_unnoticed() {
    let job = alone_with(WHOLE, &[], async |world| {
        let numbers = holding(&Device::local(&world), &[1]);
        let call = numbers.device().foreign().reads(&numbers);
        // SAFETY: none. This process is to crash.
        Ok(unsafe { call.call(move |raw| Err(format!("read {}", raw.pointer(&numbers).read_volatile()).into())) }
            .await?)
    });
    job.inspect(|job| assert_eq!(job.status, -1, "{job}"));
}

#[test]
#[ignore = "needs the stand-in"]
fn the_real_nvrtc_of_cuda_12_and_13_compiles_every_kernel_that_has_run() {
    let compile_all = async |world: World| {
        let device = Device::local(&world);
        let mut events = Vec::new();
        for file in std::fs::read_dir(stand_in("kernels"))? {
            let file = file?.path();
            if file.extension().is_some_and(|extension| extension == "cu") {
                let source = std::fs::read_to_string(file)?;
                let name = source.split_once("__global__ void ").unwrap().1.split_once('(').unwrap().0;
                // SAFETY: on the stand-in, real code does not run.
                events.push(unsafe { device.foreign().launch(CudaC::new(&source, name).threads(0)) });
            }
        }
        Event::all(&events).await?;
        assert!(events.len() > 30);
        // SAFETY: it does not compile.
        let wrong = unsafe { device.foreign().launch(CudaC::new("int a = b;", "wrong").threads(0)) };
        assert_fails(wrong.await, ErrorKind::Device, &["kernel.cu(1)", "\"b\" is undefined"]);
        println!("{} kernels with {}", events.len(), device.info().await?.description);
        Ok(())
    };
    for (folder, version) in NVRTC {
        // With a driver for CUDA 12, the NVRTC of 13 is passed over.
        let cuda = format!("{}040", &folder[..2]);
        let Some(job) = alone_with(&["driver", NVRTC[0].0, NVRTC[1].0], &[("STAND_IN_CUDA", &cuda)], compile_all)
        else {
            return;
        };
        assert_says(&job, &[version]);
        assert_passes(Some(job));
    }
}
