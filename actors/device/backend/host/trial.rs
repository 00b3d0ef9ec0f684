//! Notices a kernel whose helper functions were not inlined.
//!
//! A function that is not inlined into a loop is compiled without that loop's instructions, and calls another function
//! for each vector operation. In the baseline loop it needs no such calls. So the first few boxes of each kernel are
//! shared between both loops, and if the baseline is much faster, it takes over and the user is told.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::base::{lock, warn};

/// A box with fewer cells is too quick to be timed.
pub(super) const FEWEST_CELLS: usize = 2048;
const ROUNDS: u8 = 7;
/// The baseline has to be this many times as fast, in every round but one.
const MARGIN: f64 = 1.3;

#[derive(Clone, Copy, Default)]
pub(super) struct Trial {
    baseline_wins: u8,
    baseline_losses: u8,
}

thread_local! {
    static TRIALS: RefCell<FxHashMap<&'static str, Trial>> = RefCell::default();
}

impl Trial {
    pub fn of(kernel: &'static str) -> Self {
        TRIALS.with_borrow(|trials| trials.get(kernel).copied().unwrap_or_default())
    }

    pub fn is_open(self) -> bool {
        self.baseline_losses < 2 && !self.prefers_baseline()
    }

    pub fn prefers_baseline(self) -> bool {
        self.baseline_wins >= ROUNDS - 1
    }

    /// The loops take turns to go first, since the second may find more in the cache.
    pub fn baseline_goes_first(self) -> bool {
        (self.baseline_wins + self.baseline_losses) % 2 == 1
    }

    /// Takes the times for one cell of the baseline loop and of the usual one.
    pub fn record(&mut self, kernel: &'static str, baseline: f64, usual: f64) {
        static REPORTED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        *if usual > MARGIN * baseline { &mut self.baseline_wins } else { &mut self.baseline_losses } += 1;
        TRIALS.with_borrow_mut(|trials| trials.insert(kernel, *self));
        if self.prefers_baseline() && lock(&REPORTED).insert(kernel) {
            warn(format_args!(
                "the kernel `{kernel}` runs several times slower than it could, because the compiler has not \
                 inlined all of it; mark `apply`, and each function and closure that computes values, `#[inline(always)]`"
            ));
        }
    }
}
