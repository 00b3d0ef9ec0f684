//! The benchmarks' random numbers: x becomes 5^13 x, modulo 2^46.

const FACTOR: u64 = 5_u64.pow(13);
const MODULUS: u64 = 1 << 46;

/// Returns the sequence of a seed, from the number at this position on. Each number lies between 0 and 1.
pub fn numbers_from(seed: u64, position: usize) -> impl FnMut() -> f64 {
    // A product wraps at 2^64, which keeps its low 46 bits.
    let mut state = seed;
    let mut power = FACTOR;
    for bit in 0..usize::BITS - position.leading_zeros() {
        state = if position >> bit & 1 == 1 { state.wrapping_mul(power) } else { state };
        power = power.wrapping_mul(power);
    }
    move || {
        state = state.wrapping_mul(FACTOR);
        (state % MODULUS) as f64 / MODULUS as f64
    }
}

/// Returns the number in the whole grid of the first cell of each row of a block, in row-major order.
pub fn row_starts(grid: &ranktor::Grid<3>) -> impl Iterator<Item = usize> {
    let [planes, rows, columns] = grid.block();
    let [_, height, width] = grid.size();
    planes.flat_map(move |plane| rows.clone().map(move |row| (plane * height + row) * width + columns.start))
}
