//! Streaming in place, which lattice-Boltzmann codes know as the AA pattern.
//!
//! Two fields are *partners* if a kernel sets both, and reads each at only one offset, opposite to the other's. A cell
//! is then the only reader of the two old values that it loads, so it can overwrite them with its new ones. Each new
//! value takes the place of the partner's old one:
//!
//! | Step | `f`, with the offset `d`, is read from | and written to |
//! |---|---|---|
//! | Even | `f[x + d]` | `g[x - d]` |
//! | Odd | `g[x]` | `f[x]` |
//!
//! So the second copy of `f` is the memory of `g`, displaced by `-d`, and after two steps each field is in its own
//! memory again. A step then moves half as many cache lines as it does between two separate copies.
//!
//! The exchange is the usual one, so ranks need not agree on whether they stream in place. Displaced memory lacks the
//! side of the halo that the field does not read. The cells that are sent are packed before a step overwrites them,
//! because an exchange of several fields sends nothing in place.

use std::sync::Arc;

use itertools::Itertools;

use crate::actors::grid::field_info::FieldInfo;
use crate::actors::kernel::{BufferId, Trace};

/// An operand whose next values go to the memory of another.
pub(crate) struct Streamed {
    pub operand: usize,
    pub partner: usize,
    /// The distance in bytes from a cell of the partner to the place of this operand's next value for that cell.
    pub displacement: isize,
}

/// Returns the operands that can stream in place. Both partners of each pair are listed.
pub(super) fn streamed_operands(trace: &Trace, fields: &[&Arc<FieldInfo>], fresh: &[BufferId]) -> Vec<Streamed> {
    let accesses = |operand: usize| trace.steps.iter().enumerate().filter(move |(_, step)| step.0 == operand);
    let reads = |operand| accesses(operand).filter(|(_, step)| !step.1.is_write);
    let only_offset = |operand: usize| {
        let traced = &trace.operands[operand];
        // The cells beyond a user edge must last, and a computed condition reads the block in the middle of a step.
        let has_plain_edges = fields[operand].has_plain_edges();
        let offset = reads(operand).map(|(_, step)| step.1.offset).all_equal_value().ok();
        offset.filter(|_| traced.is_doubled() && has_plain_edges && !fresh.contains(&traced.buffer))
    };
    let is_read_before_set = |read: usize, set: usize| {
        let first_set = accesses(set).find(|(_, step)| step.1.is_write).map(|(number, _)| number);
        reads(read).all(|(number, _)| Some(number) < first_set)
    };
    let form = |operand: usize| (fields[operand].element_size, fields[operand].halo, fields[operand].staggered);

    let mut single = Vec::from_iter((0..fields.len()).filter_map(|operand| Some((operand, only_offset(operand)?))));
    let mut streamed = Vec::new();
    while let Some((one, offset)) = single.pop() {
        let fits = |&(other, opposite): &(usize, [isize; 3])| {
            opposite == offset.map(|distance| -distance)
                && form(one) == form(other)
                && is_read_before_set(one, other)
                && is_read_before_set(other, one)
        };
        let Some(found) = single.iter().rposition(fits) else { continue };
        let (other, _) = single.remove(found);
        let FieldInfo { layout, element_size, .. } = &**fields[one];
        let elements: isize = (0..3).map(|axis| offset[axis] * layout.origin.strides[axis]).sum();
        let displacement = elements * *element_size as isize;
        streamed.push(Streamed { operand: one, partner: other, displacement: -displacement });
        streamed.push(Streamed { operand: other, partner: one, displacement });
    }
    streamed
}
