//! Writes a traced kernel as CUDA C.
//!
//! Neighbouring threads take neighbouring cells of a row, so every access is coalesced. Each thread then goes through a
//! few planes in an unrolled loop, where the compiler keeps in registers what the next plane reads again. A thread also
//! keeps a partial result of each reduction, and stores it at the end.

use super::expression::{binary, cast, compare, fused, name, unary};
use crate::actors::kernel::{Instruction, Trace};

pub(super) const NAME: &str = "sweep";
pub(super) const PLANES: usize = 8;

/// A kernel with more instructions is not unrolled, since it would take long to compile, and run out of registers.
const UNROLLED: usize = 150;

/// The parameters are: for each operand its first cell, where that is written if it is doubled, and the strides of its
/// planes and rows; for each reduction its partial results and its neutral value; the plain numbers; the planes, rows
/// and columns of the box; the index of its first cell; and the step.
pub(super) fn of(trace: &Trace) -> String {
    let mut operands = vec![String::new(); trace.operands.len()];
    let mut constants = String::new();
    let mut cell = String::new();
    let instructions = &trace.program.instructions;
    let v = |place: usize| format!("v{place}");
    for (place, &(of, instruction)) in instructions.iter().enumerate() {
        let own = name(of);
        let mut element = |operand: usize, [x, y, z]: [isize; 3], is_written: bool| {
            let is_doubled = trace.operands[operand].is_doubled();
            let constant = if trace.operands[operand].is_written && !is_doubled { "" } else { "const " };
            let back = if is_doubled { format!("{own}* __restrict__ back{operand}, ") } else { String::new() };
            operands[operand] = format!(
                "\n    {constant}{own}* __restrict__ front{operand}, {back}long long plane{operand}, long long row{operand},"
            );
            let side = if is_written && is_doubled { "back" } else { "front" };
            format!("{side}{operand}[(x + {x}) * plane{operand} + (y + {y}) * row{operand} + (z + {z})]")
        };
        let new = || format!("const {own} v{place}");
        let (target, value) = match instruction {
            Instruction::Constant => {
                constants += &format!("\n    {own} v{place},");
                continue;
            }
            Instruction::Set { operand, value } => (element(operand, [0; 3], true), v(value)),
            Instruction::Reduce { reduction, operation, value } => {
                let partial = format!("partial{reduction}");
                (partial.clone(), binary(of, operation, &partial, &v(value)))
            }
            Instruction::Get { operand, offset } => (new(), element(operand, offset, false)),
            Instruction::Index(axis) => (new(), format!("index{axis} + {}", ["x", "y", "z"][axis])),
            Instruction::Step => (new(), "step".into()),
            Instruction::Unary(operation, a) => (new(), unary(of, operation, &v(a))),
            Instruction::Binary(operation, a, b) => (new(), binary(of, operation, &v(a), &v(b))),
            Instruction::Fused(a, b, c) => (new(), fused(of, [&v(a), &v(b), &v(c)])),
            Instruction::Cast(a) => (new(), cast(instructions[a].0, of, &v(a))),
            Instruction::Compare(comparison, a, b) => (new(), compare(comparison, &v(a), &v(b))),
            Instruction::Select(mask, a, b) => (new(), format!("v{mask} ? v{a} : v{b}")),
        };
        cell += &format!(" \\\n    {target} = ({own})({value});");
    }
    let shares_planes = trace.operands.iter().any(|traced| traced.reach[0] != [0; 2]);
    let unrolled = (shares_planes && instructions.len() <= UNROLLED).then(|| {
        format!(
            r"
            if (first + {PLANES} <= planes) {{
#pragma unroll
                for (int plane = 0; plane < {PLANES}; plane++) {{ const long long x = first + plane; CELL }}
                continue;
            }}"
        )
    });
    let mut reductions = String::new();
    let mut stores = String::new();
    for (number, own) in trace.reductions.iter().map(|reduced| name(reduced.fold.of)).enumerate() {
        reductions += &format!("\n    {own}* __restrict__ partials{number}, {own} partial{number},");
        stores += &format!("\n    partials{number}[THREAD] = partial{number};");
    }
    let operands = operands.concat();
    let unrolled = unrolled.unwrap_or_default();
    format!(
        r#"#define CELL {{{cell} }}
#define THREAD (((((long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x)

extern "C" __global__ void {NAME}({operands}{reductions}{constants}
    long long planes, long long rows, long long columns, long long index0, long long index1, long long index2, long long step)
{{
    for (long long z = (long long)blockIdx.x * blockDim.x + threadIdx.x; z < columns; z += (long long)gridDim.x * blockDim.x)
    for (long long y = (long long)blockIdx.y * blockDim.y + threadIdx.y; y < rows; y += (long long)gridDim.y * blockDim.y)
        for (long long first = (long long)blockIdx.z * {PLANES}; first < planes; first += (long long)gridDim.z * {PLANES})
        {{{unrolled}
#pragma unroll 1
            for (long long x = first; x < planes && x < first + {PLANES}; x++) CELL
        }}{stores}
}}
"#
    )
}
