//! Writes a traced kernel as CUDA C.
//!
//! Neighbouring threads take neighbouring cells of a row, so every access is coalesced. Each thread then goes through a
//! few planes in an unrolled loop, where the compiler keeps in registers what the next plane reads again.

use std::fmt::Write;

use crate::actors::device::Trace;
use crate::actors::device::kernel::{Binary, Instruction, Type, Unary};

pub(super) const NAME: &str = "sweep";
pub(super) const PLANES: usize = 8;

/// A kernel of more instructions would take long to compile, and run out of registers.
const UNROLLED: usize = 150;

fn name(of: Type) -> &'static str {
    match (of.kind, of.size) {
        ('f', 4) => "float",
        ('f', _) => "double",
        ('i', 1) => "signed char",
        ('i', 2) => "short",
        ('i', 4) => "int",
        ('i', _) => "long long",
        (_, 1) => "unsigned char",
        (_, 2) => "unsigned short",
        (_, 4) => "unsigned",
        _ => "unsigned long long",
    }
}

/// Integers are computed in an unsigned type that C does not promote, where they wrap.
fn wrapping(of: Type, value: usize) -> String {
    if of.kind == 'f' {
        format!("v{value}")
    } else {
        format!("({})v{value}", name(Type { kind: 'u', size: of.size.max(4) }))
    }
}

fn function(of: Type, name: &str) -> String {
    format!("{name}{}", if of.size == 4 { "f" } else { "" })
}

fn unary(of: Type, operation: Unary, a: usize) -> String {
    let call = |name| format!("{}(v{a})", function(of, name));
    match (operation, of.kind) {
        (Unary::Neg, 'f') => format!("-v{a}"),
        (Unary::Neg, _) => format!("0 - {}", wrapping(of, a)),
        (Unary::Abs, 'f') => call("fabs"),
        (Unary::Abs, 'i') => format!("v{a} < 0 ? 0 - {0} : {0}", wrapping(of, a)),
        (Unary::Abs, _) => format!("v{a}"),
        (Unary::Sqrt, _) => call("sqrt"),
        (Unary::Exp, _) => call("exp"),
        (Unary::Ln, _) => call("log"),
        (Unary::Sin, _) => call("sin"),
        (Unary::Cos, _) => call("cos"),
    }
}

fn binary(of: Type, operation: Binary, a: usize, b: usize) -> String {
    let (left, right) = (wrapping(of, a), wrapping(of, b));
    match (operation, of.kind) {
        (Binary::Add, _) => format!("{left} + {right}"),
        (Binary::Sub, _) => format!("{left} - {right}"),
        (Binary::Mul, _) => format!("{left} * {right}"),
        (Binary::Div, 'f') => format!("v{a} / v{b}"),
        (Binary::Div, 'i') => format!("v{b} == 0 ? 0 : v{b} == -1 ? 0 - {left} : v{a} / v{b}"),
        (Binary::Div, _) => format!("v{b} == 0 ? 0 : v{a} / v{b}"),
        (Binary::Min, _) => format!("v{b} < v{a} ? v{b} : v{a}"),
        (Binary::Max, _) => format!("v{b} > v{a} ? v{b} : v{a}"),
    }
}

/// The parameters are: for each operand its first cell, where that is written if it is doubled, and the strides of its
/// planes and rows; then the plain numbers; then the planes, rows and columns of the box.
pub(super) fn of(trace: &Trace) -> String {
    let (mut operands, mut constants, mut cell) =
        (vec![String::new(); trace.operands.len()], String::new(), String::new());
    for (place, &(of, instruction)) in trace.program.instructions.iter().enumerate() {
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
        let value = match instruction {
            Instruction::Constant => {
                let _a_string_takes_all = write!(constants, "\n    {own} v{place},");
                continue;
            }
            Instruction::Set { operand, value } => {
                cell += &format!(" \\\n    {} = v{value};", element(operand, [0; 3], true));
                continue;
            }
            Instruction::Get { operand, offset } => element(operand, offset, false),
            Instruction::Unary(operation, a) => unary(of, operation, a),
            Instruction::Binary(operation, a, b) => binary(of, operation, a, b),
            Instruction::Fused(a, b, c) if of.kind == 'f' => format!("{}(v{a}, v{b}, v{c})", function(of, "fma")),
            Instruction::Fused(a, b, c) => format!("{} + {}", binary(of, Binary::Mul, a, b), wrapping(of, c)),
        };
        cell += &format!(" \\\n    const {own} v{place} = ({own})({value});");
    }
    let shares_planes = trace.operands.iter().any(|traced| traced.reach[0] > 0);
    let unrolled = (shares_planes && trace.program.instructions.len() <= UNROLLED).then(|| {
        format!(
            r"
            if (first + {PLANES} <= planes) {{
#pragma unroll
                for (int step = 0; step < {PLANES}; step++) {{ const long long x = first + step; CELL }}
                continue;
            }}"
        )
    });
    let (operands, unrolled) = (operands.concat(), unrolled.unwrap_or_default());
    format!(
        r#"#define CELL {{{cell} }}

extern "C" __global__ void {NAME}({operands}{constants}
    long long planes, long long rows, long long columns)
{{
    const long long z = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (z >= columns) return;
    for (long long y = (long long)blockIdx.y * blockDim.y + threadIdx.y; y < rows; y += (long long)gridDim.y * blockDim.y)
        for (long long first = (long long)blockIdx.z * {PLANES}; first < planes; first += (long long)gridDim.z * {PLANES})
        {{{unrolled}
#pragma unroll 1
            for (long long x = first; x < planes && x < first + {PLANES}; x++) CELL
        }}
}}
"#
    )
}
