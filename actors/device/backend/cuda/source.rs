//! Writes a traced kernel as CUDA C.
//!
//! The [`ThreadLayout`] says which cells a thread takes. A thread also keeps a partial result of each reduction, and
//! stores it at the end.

use itertools::Itertools;

use super::constants::ConstantCode;
use super::expression::{binary, cast, compare, fused, name, reinterpret, unary};
use super::thread_layout::ThreadLayout;
use crate::actors::kernel::{Function, Instruction, Program, Reduced, Trace, Type};

pub(super) const NAME: &str = "sweep";
pub(super) const EXACT_SUM: &str = include_str!("exact_sum.cu");

/// What an instruction becomes, if that depends on more than its program.
pub(super) enum Code {
    /// The expression for the instruction's value.
    Value(String),
    Statement(String),
}

/// Returns the statements of a program, each on a line of a macro. All values are declared first, since one that is
/// computed in a branch is selected after it.
pub(super) fn statements(program: &Program, mut special: impl FnMut(usize, Type, Instruction) -> Code) -> String {
    let instructions = &program.instructions;
    let v = |place: usize| format!("v{place}");
    let mut declarations = String::new();
    let mut statements = String::new();
    for (place, &(of, instruction)) in instructions.iter().enumerate() {
        let code = match instruction {
            Instruction::Unary(operation, a) => Code::Value(unary(of, operation, &v(a))),
            Instruction::Binary(operation, a, b) => Code::Value(binary(of, operation, &v(a), &v(b))),
            Instruction::Fused(a, b, c) => Code::Value(fused(of, [&v(a), &v(b), &v(c)])),
            Instruction::Cast(a) => Code::Value(cast(instructions[a].0, of, &v(a))),
            Instruction::Reinterpret(a) => Code::Value(reinterpret(instructions[a].0, of, &v(a))),
            Instruction::Compare(comparison, a, b) => Code::Value(compare(comparison, &v(a), &v(b))),
            Instruction::Select(mask, a, b) => Code::Value(format!("v{mask} ? v{a} : v{b}")),
            Instruction::Call(function, a, b) => Code::Value(format!("ranktor{function:?}(v{a}, v{b})")),
            Instruction::BeginBranch(mask) => Code::Statement(format!("if (v{mask}) {{")),
            Instruction::EndBranch => Code::Statement("}".into()),
            _ => special(place, of, instruction),
        };
        match code {
            Code::Value(value) => {
                declarations += &format!(" \\\n    {} v{place} = 0;", name(of));
                statements += &format!(" \\\n    v{place} = ({})({value});", name(of));
            }
            Code::Statement(statement) => statements += &format!(" \\\n    {statement}"),
        }
    }
    declarations + &statements
}

/// Returns the definition of an elementary function, in which the plain numbers are literals.
fn definition(function: Function) -> String {
    let program = function.program();
    let mut constants = program.constants.iter();
    let body = statements(&program, |_, of, instruction| match instruction {
        Instruction::Argument(number) => Code::Value(["a", "b"][number].into()),
        _ => {
            let bits = constants.next().expect("a function has only arguments and constants");
            Code::Value(reinterpret(Type::of::<u64>(), of, &format!("{bits:#x}ULL")))
        }
    });
    let result = program.instructions.len() - 1;
    format!("static __device__ double ranktor{function:?}(double a, double b) {{{body}\n    return v{result};\n}}\n")
}

/// Returns the definitions of the elementary functions that a program calls.
pub(super) fn functions(program: &Program) -> String {
    let called = program.instructions.iter().filter_map(|(_, instruction)| match instruction {
        Instruction::Call(function, ..) => Some(*function),
        _ => None,
    });
    called.unique().map(definition).collect()
}

/// Returns the statement that adds a value to the thread's partial result of a reduction.
pub(super) fn feed(reductions: &[Reduced], number: usize, value: usize) -> Code {
    let fold = reductions[number].fold;
    let partial = format!("partial{number}");
    let combined = binary(fold.of, fold.operation, &partial, &format!("v{value}"));
    Code::Statement(match fold.is_exact() {
        true => format!("add_exactly({partial}, v{value}, limbs{number});"),
        false => format!("{partial} = ({})({combined});", name(fold.of)),
    })
}

/// The parts of a kernel's source that its reductions need. `stores` uses the macro `THREAD`.
pub(super) struct ReductionCode {
    pub definitions: &'static str,
    pub parameters: String,
    pub starts: String,
    pub stores: String,
}

impl ReductionCode {
    pub fn of(reductions: &[Reduced]) -> Self {
        let mut parameters = String::new();
        let mut starts = String::new();
        let mut stores = String::new();
        for (number, fold) in reductions.iter().map(|reduced| reduced.fold).enumerate() {
            if fold.is_exact() {
                parameters +=
                    &format!("\n    Expansion* __restrict__ partials{number}, unsigned long long* limbs{number},");
                starts += &format!("\n    Expansion partial{number} = {{}};");
            } else {
                parameters += &format!("\n    {0}* __restrict__ partials{number}, {0} partial{number},", name(fold.of));
            }
            stores += &format!("\n    partials{number}[THREAD] = partial{number};");
        }
        let definitions = if starts.is_empty() { "" } else { EXACT_SUM };
        Self { definitions, parameters, starts, stores }
    }
}

/// The parameters are: for each operand its first cell, where that is written if it is doubled, and the strides of its
/// planes and rows, and on another grid its map of each axis; for each table its elements, their number, and the flag
/// that a lookup outside them sets; for each reduction its partial results, and its limbs or its neutral value; the
/// plain numbers; the planes, rows and columns of the box; the index of its first cell; and the step.
pub(super) fn of(trace: &Trace, layout: ThreadLayout) -> String {
    let mut operands = vec![String::new(); trace.operands.len()];
    let mut constants = ConstantCode::new(&trace.program);
    let cell: [_; 3] = std::array::from_fn(|axis| format!("{} * {}", ["x", "y", "z"][axis], trace.strides()[axis]));
    let cell = statements(&trace.program, |_, of, instruction| {
        let own = name(of);
        let mut element = |operand: usize, [dx, dy, dz]: [isize; 3], is_written: bool| {
            let is_doubled = trace.operands[operand].is_doubled();
            let constant = if trace.operands[operand].is_written && !is_doubled { "" } else { "const " };
            let back = if is_doubled { format!("{own}* __restrict__ back{operand}, ") } else { String::new() };
            operands[operand] = format!(
                "\n    {constant}{own}* __restrict__ front{operand}, {back}Index plane{operand}, Index row{operand},"
            );
            let mut cell = cell.clone();
            if trace.operands[operand].mapped.is_some() {
                for (axis, index) in cell.iter_mut().enumerate() {
                    let name = format!("{operand}_{axis}");
                    operands[operand] += &format!(" Index factor{name}, Index bias{name}, Index shift{name},");
                    *index = format!("(({index} * factor{name} + bias{name}) >> shift{name})");
                }
            }
            let [x, y, z] = cell;
            let side = if is_written && is_doubled { "back" } else { "front" };
            format!("{side}{operand}[({x} + {dx}) * plane{operand} + ({y} + {dy}) * row{operand} + ({z} + {dz})]")
        };
        match instruction {
            Instruction::Constant => Code::Value(constants.next(of)),
            Instruction::Get { operand, offset } | Instruction::GetMapped { operand, offset } => {
                Code::Value(element(operand, offset, false))
            }
            Instruction::Strides(_) => Code::Statement(String::new()),
            Instruction::Set { operand, value } => {
                Code::Statement(format!("{} = v{value};", element(operand, [0; 3], true)))
            }
            Instruction::Reduce { reduction, value, .. } => feed(&trace.reductions, reduction, value),
            Instruction::Lookup { table, index } => Code::Value(format!(
                "(unsigned long long)v{index} < length{table} ? table{table}[v{index}] : (*missed{table} = 1, ({own})0)"
            )),
            Instruction::Index(axis) => Code::Value(format!("index{axis} + {}", cell[axis])),
            _ => Code::Value("step".into()),
        }
    });
    for (number, own) in trace.tables.iter().map(|table| name(table.of)).enumerate() {
        operands.push(format!(
            "\n    const {own}* table{number}, unsigned long long length{number}, char* missed{number},"
        ));
    }
    let functions = functions(&trace.program);
    let ReductionCode { definitions: exact_sum, parameters: reductions, starts, stores } =
        ReductionCode::of(&trace.reductions);
    let operands = operands.concat();
    let constants = constants.parameters;
    let index = layout.index_type();
    let loops = layout.loops();
    format!(
        r#"{exact_sum}{functions}#define CELL {{{cell} }}
#define THREAD (((((long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x)

typedef {index} Index;

extern "C" __global__ void {NAME}({operands}{reductions}{constants}
    Index planes, Index rows, Index columns, long long index0, long long index1, long long index2, long long step)
{{{starts}{loops}{stores}
}}
"#
    )
}
