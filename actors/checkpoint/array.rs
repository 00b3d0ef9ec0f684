//! Arrays of plain data in `.npy` files, of which each rank writes or reads some rows.

use std::alloc::Layout;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use super::files::{Checkpoint, FileExtents, FileWriter, cannot_write};
use super::manifest::{self, damaged};
use crate::actors::io::{RangeReader, dtype_name, extents, npy_header, numbers_in};
use crate::base::{Result, ensure, error};
use crate::rank::World;

/// The type and the shape of an array, as its `.npy` header and the manifest describe them.
pub(super) struct ArrayForm {
    dtype: String,
    shape: Vec<usize>,
    bytes: u64,
    element: Option<manifest::Opaque>,
}

/// Strips module paths: `[app::Spin<core::primitive::f32>; 2]` becomes `[Spin<f32>; 2]`.
fn without_paths(type_name: &str) -> String {
    let words = type_name.split_inclusive(|symbol: char| !(symbol.is_alphanumeric() || "_:{}".contains(symbol)));
    words.map(|word| word.rsplit("::").next().unwrap_or(word)).collect()
}

impl ArrayForm {
    /// Describes an array of this shape and element type. A type that is neither a number nor an array of numbers is
    /// stored as opaque bytes.
    pub fn new(shape: &[usize], type_name: &str, layout: Layout) -> Self {
        let (letter, each, lengths) = numbers_in(type_name).unwrap_or(('V', layout.size(), Vec::new()));
        let element =
            (letter == 'V').then(|| manifest::Opaque { name: without_paths(type_name), alignment: layout.align() });
        let shape = [shape, &lengths].concat();
        let bytes = shape.iter().fold(each as u64, |bytes, &length| bytes.saturating_mul(length as u64));
        Self { dtype: dtype_name(letter, each), shape, bytes, element }
    }

    pub fn of<T>(shape: &[usize]) -> Self {
        Self::new(shape, std::any::type_name::<T>(), Layout::new::<T>())
    }

    /// Opens a file of this form for writing. One rank writes its header.
    pub fn create(self, world: &World, checkpoint: &Checkpoint, name: String) -> Result<FileWriter> {
        let Self { dtype, shape, bytes, element } = self;
        let header = npy_header(&dtype, &shape).map_err(|cause| cannot_write(&checkpoint.join(&name), cause))?;
        let mut writer = checkpoint.create(name)?;
        writer.file.write_framing(world, 0, &header)?;
        let bytes = header.len() as u64 + bytes;
        writer.entry = manifest::File { bytes, dtype: Some(dtype), shape: Some(shape), element, ..writer.entry };
        Ok(writer)
    }

    /// Fails unless the file has this form. `what` names the thing being restored, for the error.
    pub fn check(&self, checkpoint: &Path, file: &manifest::File, what: &dyn Display) -> Result<()> {
        let path = checkpoint.join(&file.name);
        let (Some(dtype), Some(shape)) = (&file.dtype, &file.shape) else {
            return Err(error!(Mismatch, "{what} is plain data, and {} has it through serde", path.display()));
        };
        if (dtype, shape) != (&self.dtype, &self.shape) {
            let own = format!("the shape {:?} and the type {}", self.shape, self.dtype);
            return Err(error!(Mismatch, "{what} has {own}, and {} has {shape:?} and {dtype}", path.display()));
        }
        if let (Some(own), Some(saved)) = (&self.element, &file.element) {
            ensure!(own == saved, Mismatch, "{what} has the type {own}, and {} has {saved}", path.display());
        }
        file.bytes.checked_sub(self.bytes).map(drop).ok_or_else(|| damaged(&path, "it is too short for its shape"))
    }

    /// Opens a file that has been [checked](Self::check), for reading.
    pub fn open(&self, checkpoint: &Checkpoint, file: &manifest::File) -> Result<RangeReader> {
        checkpoint.open(file, file.bytes - self.bytes)
    }

    /// Returns where these ranges of the array's bytes lie in a file of this form.
    pub fn extents(&self, file: &manifest::File, ranges: impl IntoIterator<Item = Range<u64>>) -> FileExtents {
        let start = file.bytes.saturating_sub(self.bytes);
        (file.name.clone(), extents(ranges.into_iter().map(|range| start + range.start..start + range.end)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_arrays_of_them_have_numpy_s_types() {
        let told = |form: ArrayForm| (form.dtype, form.shape, form.bytes);
        assert_eq!(told(ArrayForm::of::<[[f32; 2]; 3]>(&[5])), ("<f4".into(), vec![5, 3, 2], 120));
        assert_eq!(told(ArrayForm::of::<u8>(&[5, 6])), ("|u1".into(), vec![5, 6], 30));
        assert_eq!(told(ArrayForm::of::<[half::f16; 3]>(&[0])), ("|V6".into(), vec![0], 0));
        assert_eq!(without_paths("[app::main::{{closure}}::Spin<half::f16, 3>; 2]"), "[Spin<f16, 3>; 2]");
    }
}
