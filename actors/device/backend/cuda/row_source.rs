//! Writes a traced kernel over rows as CUDA C. Each thread takes one row at a time. The threads of a group walk the
//! same list, so they read each neighbour from one address.

use super::constants::ConstantCode;
use super::expression::name;
use super::source::{Code, ReductionCode, feed, functions, statements};
use crate::actors::kernel::{Instruction, RowInstruction, RowTrace};

pub(super) const NAME: &str = "sweep_rows";
pub(super) const GROUP_ROWS: usize = 8;

fn code(trace: &RowTrace, place: usize, instruction: RowInstruction) -> Code {
    let element = |operand: usize, row: &str, component: usize| {
        format!("operand{operand}[{row} * {} + {component}]", trace.operands[operand].access.width)
    };
    let is_inside = |operand: usize, index: usize| format!("(unsigned long long)v{index} < length{operand}");
    let checked_load = |operand: usize, index: usize, element: String| {
        Code::Value(format!("{} ? {element} : (missed[{operand}] = 1, 0)", is_inside(operand, index)))
    };
    let checked_store = |operand: usize, index: usize, store: String| {
        Code::Statement(format!("if ({}) {store}; else missed[{operand}] = 1;", is_inside(operand, index)))
    };
    match instruction {
        RowInstruction::Row => Code::Value("row".into()),
        RowInstruction::Load { operand, component, entry: None } => Code::Value(element(operand, "row", component)),
        RowInstruction::Load { operand, component, entry: Some(entry) } => {
            checked_load(operand, entry, element(operand, &format!("v{entry}"), component))
        }
        RowInstruction::Store { operand, component, value } => {
            Code::Statement(format!("{} = v{value};", element(operand, "row", component)))
        }
        RowInstruction::LoadAt { operand, index } => {
            checked_load(operand, index, format!("operand{operand}[v{index}]"))
        }
        RowInstruction::StoreAt { operand, index, value } => {
            checked_store(operand, index, format!("operand{operand}[v{index}] = v{value}"))
        }
        RowInstruction::AddAt { operand, index, term } => {
            let add =
                format!("atomicAdd((unsigned long long*)operand{operand} + v{index}, (unsigned long long)v{term})");
            checked_store(operand, index, add)
        }
        RowInstruction::BeginLoop { spans, entries } => {
            let [start, end] = [0, 1].map(|side| element(spans, &format!("(row / {GROUP_ROWS})"), side));
            Code::Statement(format!(
                "for (unsigned long long at{place} = {start}, end{place} = {end}; at{place} < end{place} && \
                 at{place} < length{entries}; at{place}++) {{ const long long v{place} = operand{entries}[at{place}];"
            ))
        }
        RowInstruction::Assign { variable, value } => Code::Statement(format!("v{variable} = v{value};")),
        RowInstruction::EndLoop => Code::Statement("}".into()),
    }
}

/// The parameters are: for each operand its first row, and its number of rows; for each reduction its partial results,
/// and its limbs or its neutral value; the plain numbers; a byte for each operand, which an index outside it sets; and
/// the range of rows.
pub(super) fn of(trace: &RowTrace) -> String {
    let mut constants = ConstantCode::new(&trace.program);
    let body = statements(&trace.program, |place, of, instruction| match instruction {
        Instruction::Row(instruction) => code(trace, place, instruction),
        Instruction::Reduce { reduction, value, .. } => feed(&trace.reductions, reduction, value),
        _ => Code::Value(constants.next(of)),
    });
    let operands = trace.operands.iter().enumerate().map(|(number, operand)| {
        let own = name(operand.access.of);
        let pointer = if operand.is_written { format!("{own}*") } else { format!("const {own}* __restrict__") };
        format!("\n    {pointer} operand{number}, unsigned long long length{number},")
    });
    let operands: String = operands.collect();
    let constants = constants.parameters;
    let functions = functions(&trace.program);
    let ReductionCode { definitions, parameters, starts, stores } = ReductionCode::of(&trace.reductions);
    format!(
        r#"{definitions}{functions}#define ROW {{{body} }}
#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void {NAME}({operands}{parameters}{constants}
    char* missed, long long first, long long last)
{{{starts}
    for (long long row = first + THREAD; row < last; row += (long long)gridDim.x * blockDim.x) ROW{stores}
}}
"#
    )
}
