//! What the user has asked of a run of time steps.

use std::ops::Range;

use super::lattice::Lattice;
use crate::actors::kernel::BufferId;
use crate::base::Site;

#[derive(Clone)]
pub(crate) struct StepOptions {
    pub kernel_name: &'static str,
    pub axes: usize,
    pub steps: usize,
    pub first_step: usize,
    pub region: Option<[Range<usize>; 3]>,
    pub lattice: Option<Lattice>,
    /// How many layers of the halo are computed too.
    pub growth: usize,
    pub fresh: Vec<BufferId>,
    /// Whether the call is `apply`, for which the ranks do not compare their numbers of steps.
    pub is_single: bool,
    pub site: Site,
}
