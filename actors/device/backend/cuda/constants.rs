//! Passes the plain numbers of a traced kernel to a GPU. A few are parameters of the kernel. Before CUDA 12.1 and Volta
//! all its parameters must fit in 4,096 bytes, so more go through a table in the GPU's memory.

use super::expression::name;
use super::gpu::Gpu;
use crate::actors::device::backend::interface::{Arguments, Backend, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::kernel::{Program, Type};
use crate::base::Result;

const MOST_PARAMETERS: usize = 256;

/// Collects the declarations of a program's numbers while its source is written.
pub(super) struct ConstantCode {
    has_table: bool,
    count: usize,
    pub parameters: String,
}

impl ConstantCode {
    pub fn new(program: &Program) -> Self {
        let has_table = program.constants.len() > MOST_PARAMETERS;
        let table = "\n    const unsigned long long* __restrict__ constants,";
        Self { has_table, count: 0, parameters: if has_table { table.into() } else { String::new() } }
    }

    /// Returns the expression for the next number.
    pub fn next(&mut self, of: Type) -> String {
        let number = self.count;
        self.count += 1;
        if self.has_table {
            return format!("*(const {}*)(constants + {number})", name(of));
        }
        self.parameters += &format!("\n    {} constant{number},", name(of));
        format!("constant{number}")
    }
}

/// The arguments for the parameters of a [`ConstantCode`].
pub(super) enum Constants<'a> {
    Parameters(&'a [u64]),
    Table(Memory),
}

impl<'a> Constants<'a> {
    pub async fn new(gpu: &Gpu, program: &'a Program) -> Result<Self> {
        match &program.constants[..] {
            few if few.len() <= MOST_PARAMETERS => Ok(Self::Parameters(few)),
            many => gpu.constants(bytemuck::cast_slice(many)).await.map(Self::Table),
        }
    }

    pub fn push(&self, stream: &mut dyn Stream, arguments: &mut Arguments) {
        match self {
            Self::Parameters(words) => words.iter().for_each(|&word| arguments.push(word)),
            Self::Table(table) => {
                stream.keep(table);
                arguments.push(table.address() as u64);
            }
        }
    }
}
