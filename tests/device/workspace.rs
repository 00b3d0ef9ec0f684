//! Scratch buffers.

use ranktor::{ErrorKind, Workspace};

use crate::common::{assert_fails, on};
use crate::kernels::devices;

#[test]
fn reset_clears_each_buffer_by_its_own_length_and_nothing_around_it() {
    on(&[2]).seeds(20).passes(async |world| {
        for device in devices(&world) {
            let mut scratch = Workspace::new(&device, "scratch");
            let mut guards = Vec::new();
            let mut buffers = Vec::new();
            let mut guard = |length| {
                guards.push(device.alloc::<u8>(length));
                guards[guards.len() - 1].write(0, vec![0xee; length]);
            };
            for length in [1, 4096, 0, 255, 256, 70_001, 3] {
                guard(length);
                buffers.push(scratch.buffer::<u8>(&format!("of {length}"), length)?);
                buffers[buffers.len() - 1].write(0, vec![0xff; length]);
                guard(length);
            }
            let wide = scratch.buffer::<[f64; 3]>("wide", 11)?;
            let count = scratch.scalar::<u64>("count")?;
            wide.write(0, vec![[1.0; 3]; 11]);
            count.write(0, vec![u64::MAX]);
            scratch.reset().await?;
            assert!(*wide.read(..).await? == [[0.0; 3]; 11] && *count.read(..).await? == [0]);
            for (group, due) in [(buffers, 0), (guards, 0xee)] {
                for buffer in group {
                    assert_eq!(*buffer.read(..).await?, vec![due; buffer.len()], "{buffer:?}");
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_buffer_grows_with_its_contents_and_is_reused_when_it_shrinks() {
    on(&[2]).with(|job| job.memory_limit(1 << 20)).passes(async |world| {
        for device in devices(&world) {
            let mut scratch = Workspace::new(&device, "tree");
            scratch.buffer::<u32>("nodes", 2)?.write(0, vec![1, 2]);
            scratch.buffer::<u32>("nodes", 5)?.write(4, vec![5]);
            let short = scratch.buffer::<u32>("nodes", 1)?;
            assert_fails(short.read(..2).await, ErrorKind::Invalid, &["\"nodes\" in workspace \"tree\""]);
            assert_eq!(*scratch.buffer::<u32>("nodes", 5)?.read(..).await?, [1, 2, 0, 0, 5]);
            scratch.reset();
            assert!(*short.read(..).await? == [0] && *scratch.buffer::<u32>("nodes", 5)?.read(..).await? == [0; 5]);
            assert_fails(scratch.buffer::<i32>("nodes", 1), ErrorKind::Invalid, &["`u32`", "`i32`"]);
            // Together these are far past the limit.
            for step in 0..20 {
                scratch.buffer::<u8>("large", 100_000 + step)?.clear().await?;
            }
        }
        Ok(())
    });
}
