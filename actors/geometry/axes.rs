//! Internally a grid always has three axes. A grid with fewer gets leading axes of length 1.

/// Puts `leading` in front of the user's axes.
pub(crate) fn three_axes<T: Clone, const D: usize>(axes: [T; D], leading: T) -> [T; 3] {
    const { assert!(1 <= D && D <= 3, "a grid has 1 to 3 axes") };
    std::array::from_fn(|axis| (axis + D).checked_sub(3).map_or(&leading, |own| &axes[own]).clone())
}

/// Returns the user's axes, which are the last `D` of the three.
pub(crate) fn user_axes<T: Clone, const D: usize>(axes: &[T; 3]) -> [T; D] {
    std::array::from_fn(|axis| axes[3 - D + axis].clone())
}
