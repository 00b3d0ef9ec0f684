//! A library that a C program calls once a step, on some of its ranks.
//!
//! The example shows ranktor inside a program that has its own `main` and its own use of MPI. The runtime adopts the
//! host program's communicator and runs only during a call; the field persists between calls. `host.c` is such a
//! program.

#![expect(unsafe_code, reason = "C finds these functions by their names")]

use std::cell::RefCell;

use ranktor::prelude::*;

/// Shifts every value to the next cell.
struct Drift(Field<f64, 1>);

impl Kernel<1> for Drift {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, c.get(&self.0, [-1]));
    }
}

thread_local! {
    static STATE: RefCell<Option<(Runtime, Drift)>> = const { RefCell::new(None) };
}

/// Returns 0 on success, or 1 after printing the error.
fn status(outcome: ranktor::Result<()>) -> i32 {
    outcome.inspect_err(|error| eprintln!("drift: {error}")).is_err().into()
}

/// Makes a ring of cells on the ranks of a communicator, with a 1 in the first.
///
/// # Safety
///
/// `communicator` is the Fortran handle of a live communicator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drift_start(communicator: i32, cells: usize) -> i32 {
    // SAFETY: the caller's promise.
    let builder = unsafe { Runtime::builder().adopt(communicator) };
    status(builder.start().and_then(|runtime| {
        let u = runtime.block_on(async |world| {
            let u = Grid::builder("ring", [cells]).periodic([true]).build(&world)?.field("u").build()?;
            u.fill(|[x]| f64::from(x == 0)).await?;
            Ok(u)
        })?;
        STATE.set(Some((runtime, Drift(u))));
        Ok(())
    }))
}

/// Takes a step, and returns the index of the cell that holds the 1, or NaN unless [`drift_start`] has succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn drift_step() -> f64 {
    let step = |(runtime, drift): &(Runtime, Drift)| {
        runtime.block_on(async |world| {
            let grid = drift.0.grid();
            grid.apply(drift).await?;
            let [block] = grid.block();
            let cells = drift.0.owned().await?;
            Ok(world.sum(block.zip(cells.iter()).map(|(x, value)| x as f64 * value)).await?)
        })
    };
    STATE.with_borrow(|state| state.as_ref().and_then(|state| step(state).ok())).unwrap_or(f64::NAN)
}

/// Shuts the runtime down. Call this before `MPI_Finalize`.
#[unsafe(no_mangle)]
pub extern "C" fn drift_finish() -> i32 {
    status(STATE.take().map_or(Ok(()), |(runtime, _)| runtime.finish()))
}
