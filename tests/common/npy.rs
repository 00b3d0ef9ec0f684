//! `.npy` files, made and taken apart without ranktor.

use std::path::Path;

/// A file of format version 1, with any text for a header.
pub fn with_header(text: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(text.len() as u16 + 1).to_le_bytes()[..], text.as_bytes(), b"\n", data].concat()
}

pub fn file(dtype: &str, fortran: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let order = if fortran { "True" } else { "False" };
    with_header(&format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({shape}), }}"), data)
}

pub fn read<T: npyz::Deserialize>(path: &Path) -> (Vec<usize>, Vec<T>) {
    let array = npyz::NpyFile::new(std::io::BufReader::new(std::fs::File::open(path).unwrap())).unwrap();
    (array.shape().iter().map(|&length| length as usize).collect(), array.into_vec().unwrap())
}
