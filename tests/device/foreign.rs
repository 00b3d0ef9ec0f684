//! The two `unsafe` doors.

#![allow(unsafe_code)]

use ranktor::prelude::*;
use ranktor::{CudaC, DeviceKind, Workspace};

use crate::common::{assert_fails, on};
use crate::kernels::{add, holding};

const SCALE: &str = r#"
struct Line { unsigned factor, term, length; };

extern "C" __global__ void scale(const unsigned* from, Line line, void** table) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < line.length) ((unsigned*)table[1])[index] = from[index] * line.factor + line.term;
    if (index == 0) *(double*)table[0] = 0.5;
}"#;

#[test]
fn cuda_c_or_its_fallback_runs_in_order_with_values_buffers_and_a_workspace() {
    on(&[1]).passes(async |world| {
        let device = Device::local(&world);
        let from = holding(&device, &Vec::from_iter(0..300));
        let mut scratch = Workspace::new(&device, "scratch");
        let half = scratch.scalar::<f64>("half")?;
        let to = scratch.buffer::<u32>("to", 300)?;
        let own = (from.clone(), half.clone(), to.clone());
        // SAFETY: all three are listed below, and have these lengths.
        let kernel = CudaC::new(SCALE, "scale").threads(300).or_on_host(move |raw| unsafe {
            (0..300).for_each(|index| *raw.pointer(&own.2).add(index) = *raw.pointer(&own.0).add(index) * 3 + 1);
            *raw.pointer(&own.1) = 0.5;
        });
        // SAFETY: the arguments are the kernel's.
        unsafe { device.foreign().reads(&from).value([3_u32, 1, 300]).workspace(&scratch).launch(kernel) };
        from.clear();
        add(&to, &to, 10).enqueue();
        assert!(to.read(..).await?.iter().copied().eq((11..).step_by(3).take(300)) && *half.read(..).await? == [0.5]);
        Ok(())
    });
}

/// Does what a library would with a pointer and a stream.
///
/// # Safety
///
/// The pointer is to so many bytes of the device that has this stream.
unsafe fn fill(start: *mut u8, length: usize, stream: Option<*mut libc::c_void>) {
    type Memset = extern "C" fn(*mut u8, u8, usize, *mut libc::c_void) -> i32;
    // SAFETY: the caller's promise. With a stream the driver is loaded, under one of these names.
    unsafe {
        let Some(stream) = stream else { return start.write_bytes(1, length) };
        let drivers = [c"libcuda.so", c"libcuda.so.1"]
            .map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD));
        let memset =
            libc::dlsym(drivers.into_iter().find(|driver| !driver.is_null()).unwrap(), c"cuMemsetD8Async".as_ptr());
        assert_eq!(std::mem::transmute::<*mut libc::c_void, Memset>(memset)(start, 1, length, stream), 0);
    }
}

#[test]
fn a_library_s_work_on_the_raw_stream_is_in_order_with_the_rest() {
    on(&[1]).passes(async |world| {
        let numbers = Device::local(&world).alloc::<u32>(4);
        for round in 0..20 {
            numbers.write(0, vec![round; 4]);
            let own = numbers.clone();
            let call = numbers.device().foreign().writes(&numbers);
            // SAFETY: it writes half of the buffer that is listed.
            unsafe {
                call.call(move |raw| {
                    fill(raw.pointer(&own).cast(), 8, raw.stream());
                    Ok(())
                })
            };
            assert_eq!(*numbers.read(1..3).await?, [0x0101_0101, round]);
        }
        Ok(())
    });
}

#[test]
fn foreign_code_that_cannot_run_is_named() {
    on(&[2]).seeds(5).passes(async |world| {
        let device = Device::local(&world);
        let far = Device::on(&world, 1 - world.rank());
        let numbers = device.alloc::<u32>(1);
        let is_gpu = device.info().await?.kind == DeviceKind::Cuda;
        for (source, name, on_gpu) in [("no C at all", "lost", "does not compile"), (SCALE, "absent", "function named")]
        {
            // SAFETY: nothing runs.
            let event = unsafe { device.foreign().writes(&numbers).launch(CudaC::new(source, name).threads(1)) };
            assert_fails(event.await, ErrorKind::Device, &[name, if is_gpu { on_gpu } else { "fallback" }]);
            numbers.clear();
        }
        // SAFETY: neither touches anything.
        let (_, elsewhere) = unsafe {
            (device.foreign().writes(&numbers).call(|_| Err("singular".into())), far.foreign().call(|_| Ok(())))
        };
        assert_fails(numbers.read(..).await, ErrorKind::Application, &["singular"]);
        // SAFETY: it is not called.
        let behind = unsafe { device.foreign().after(&elsewhere).call(|_| panic!("it has run")) };
        assert_fails(behind.await, ErrorKind::Invalid, &["own device"]);
        assert_fails(elsewhere.await, ErrorKind::Invalid, &["own device"]);
        Ok(())
    });
}

#[test]
fn foreign_code_reaches_a_field_s_cells_and_halo_in_its_turn() {
    const SOURCE: &str =
        r#"extern "C" __global__ void corner(const int* u, int* v, long row) { v[row] = u[-row - 1]; }"#;
    on(&[1]).seeds(10).passes(async |world| {
        let grid = Grid::builder("plate", [3, 5]).periodic([true; 2]).build(&world)?;
        let u = grid.field::<i32>("u").build()?;
        let v = grid.field::<i32>("v").build()?;
        u.fill(|[x, y]| (10 * x + y) as i32).await?;
        let _arrival = u.exchange().enqueue();
        let row = u.strides()[0];
        let own = (u.clone(), v.clone());
        // SAFETY: both cells exist, and their fields are listed below.
        let kernel = CudaC::new(SOURCE, "corner").blocks([1; 3], [1; 3]).or_on_host(move |raw| unsafe {
            *raw.cells(&own.1).add(row) = *raw.cells(&own.0).sub(row + 1);
        });
        // SAFETY: the arguments are the kernel's.
        unsafe { Device::local(&world).foreign().reads_field(&u).writes_field(&v).value(row).launch(kernel) };
        assert_eq!((v.sum().await?, v.owned().await?[[1, 0]]), (24, 24));
        Ok(())
    });
}
