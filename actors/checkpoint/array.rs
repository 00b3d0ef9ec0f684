//! Arrays of plain data in `.npy` files, of which each rank writes or reads some rows.

use std::alloc::Layout;
use std::path::{Path, PathBuf};

use npyz::{DType, Endianness, WriteOptions, WriterBuilder};

use super::checked::CheckedReader;
use super::writer::{CheckedWriter, cannot_write};
use super::{damaged, manifest};
use crate::actors::io::ParallelFile;
use crate::base::{Result, error};

/// The type and the shape of an array, as its `.npy` header and the manifest describe them.
pub(super) struct ArrayForm {
    dtype: String,
    shape: Vec<u64>,
    bytes: u64,
    element: Option<manifest::Opaque>,
}

/// For a number or nested arrays of numbers, returns numpy's type code, the number's size and the arrays' lengths.
fn numbers(type_name: &str) -> Option<(char, usize, Vec<u64>)> {
    if let Some((inner, length)) =
        type_name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.rsplit_once("; "))
    {
        let (letter, size, lengths) = numbers(inner)?;
        return Some((letter, size, [vec![length.parse().ok()?], lengths].concat()));
    }
    let letter = type_name.chars().next()?;
    let bits = type_name.get(1..)?;
    let bits = if bits == "size" { usize::BITS as usize } else { bits.parse().ok()? };
    ("fiu".contains(letter) && bits <= 64).then_some((letter, bits / 8, Vec::new()))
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
        let (letter, each, lengths) = numbers(type_name).unwrap_or(('V', layout.size(), Vec::new()));
        let element =
            (letter == 'V').then(|| manifest::Opaque { name: without_paths(type_name), alignment: layout.align() });
        let order = if each == 1 || letter == 'V' { Endianness::Irrelevant } else { Endianness::of_machine() };
        let shape = Vec::from_iter(shape.iter().map(|&length| length as u64).chain(lengths));
        let bytes = shape.iter().fold(each as u64, |bytes, &length| bytes.saturating_mul(length));
        Self { dtype: format!("{}{letter}{each}", order.to_str()), shape, bytes, element }
    }

    pub fn of<T>(shape: &[usize]) -> Self {
        Self::new(shape, std::any::type_name::<T>(), Layout::new::<T>())
    }

    fn header(&self) -> std::io::Result<Vec<u8>> {
        let dtype = DType::Plain(self.dtype.parse().map_err(std::io::Error::other)?);
        WriteOptions::new_header_only().dtype(dtype).shape(&self.shape).writer(Vec::new()).write_header_only()
    }
}

pub(super) struct ArrayWriter {
    writer: CheckedWriter,
    form: ArrayForm,
    start: u64,
}

impl ArrayWriter {
    pub fn open(path: PathBuf, form: ArrayForm, writes_header: bool) -> Result<Self> {
        let header = form.header().map_err(|cause| cannot_write(&path, cause))?;
        let mut writer = CheckedWriter::open(path)?;
        writer.file.write_at(0, if writes_header { &header } else { &[] })?;
        Ok(Self { writer, form, start: header.len() as u64 })
    }

    /// Returns the file, and the offset at which its data starts.
    pub fn data(&mut self) -> (&mut ParallelFile, u64) {
        (&mut self.writer.file, self.start)
    }

    /// `position` counts bytes from the start of the data.
    pub fn write_at(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        self.writer.file.write_at(self.start + position, bytes)
    }

    pub fn finish(self, column: Option<&str>) -> Result<manifest::File> {
        let ArrayForm { dtype, shape, bytes, element } = self.form;
        let column = column.map(String::from);
        Ok(manifest::File {
            column,
            dtype: Some(dtype),
            shape: Some(shape),
            element,
            ..self.writer.finish(self.start + bytes)?
        })
    }
}

pub(super) struct ArrayReader {
    source: CheckedReader,
    start: u64,
}

/// Fails unless the file has this form. `what` names the thing being restored, for the error.
pub(super) fn check_form(
    checkpoint: &Path,
    file: &manifest::File,
    form: &ArrayForm,
    what: &dyn std::fmt::Display,
) -> Result<()> {
    let path = checkpoint.join(&file.name);
    let ArrayForm { dtype, shape, .. } = form;
    let (Some(saved_dtype), Some(saved_shape)) = (&file.dtype, &file.shape) else {
        return Err(error!(Mismatch, "{what} is plain data, and {} has it through serde", path.display()));
    };
    if (saved_dtype, saved_shape) != (dtype, shape) {
        return Err(error!(
            Mismatch,
            "{what} has the shape {shape:?} and the type {dtype}, and {} has {saved_shape:?} and {saved_dtype}",
            path.display()
        ));
    }
    if let Some((own, saved)) = form.element.as_ref().zip(file.element.as_ref()).filter(|(own, saved)| own != saved) {
        return Err(error!(
            Mismatch,
            "{what} has the type `{}`, aligned to {}, and {} has `{}`, aligned to {}",
            own.name,
            own.alignment,
            path.display(),
            saved.name,
            saved.alignment
        ));
    }
    file.bytes.checked_sub(form.bytes).map(drop).ok_or_else(|| damaged(&path, "it is too short for its shape"))
}

impl ArrayReader {
    /// The form must have been [checked](check_form).
    pub fn open(checkpoint: &Path, file: &manifest::File, form: &ArrayForm) -> Result<Self> {
        Ok(Self { source: CheckedReader::open(checkpoint, file)?, start: file.bytes - form.bytes })
    }

    pub fn read_at(&mut self, position: u64, bytes: &mut [u8]) -> Result<()> {
        self.source.read_at(self.start + position, bytes)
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
