//! The launch shape and the arguments of a kernel that is compiled from source.

/// The blocks of a launch, and the threads of each.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

impl Shape {
    /// The number of threads in all.
    pub fn count(self) -> usize {
        self.blocks.into_iter().chain(self.threads).map(|count| count as usize).product()
    }
}

/// The values of a kernel's parameters.
#[derive(Default)]
pub(crate) struct Arguments {
    words: Vec<u64>,
    starts: Vec<usize>,
}

impl Arguments {
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
    }

    /// Appends an address, a count or a plain number.
    pub fn push(&mut self, word: u64) {
        self.starts.push(self.words.len());
        self.words.push(word);
    }

    pub(crate) fn pointers(&self) -> Vec<*const u64> {
        self.starts.iter().map(|&start| self.words[start..].as_ptr()).collect()
    }
}
