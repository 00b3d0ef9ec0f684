//! Cuts text files into pieces that ranks can read on their own.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ranktor::BoxError;

const PIECE: u64 = 256 << 10;

/// The most consecutive bytes with no ASCII white space.
const LONGEST_WORD: u64 = 64 << 20;

/// The words that start after the first ASCII white space from `start` on, and up to the first from `start + PIECE` on.
/// Such a byte is never part of a longer character, so neighbouring pieces agree on where they meet.
pub struct Piece<'a> {
    path: &'a Path,
    start: u64,
}

/// Lists the pieces of these files. Every rank gets the same list.
pub fn pieces(paths: &[PathBuf]) -> Result<impl Iterator<Item = Piece<'_>>, BoxError> {
    let length = |path: &PathBuf| match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(metadata.len().max(1)),
        Ok(_) => Err(format!("cannot read {}: it is not a regular file", path.display())),
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
    };
    let lengths = paths.iter().map(length).collect::<Result<Vec<_>, _>>()?;
    let starts = |length: u64| (0..length).step_by(PIECE as usize);
    Ok(paths.iter().zip(lengths).flat_map(move |(path, length)| starts(length).map(move |start| Piece { path, start })))
}

impl Piece<'_> {
    pub fn read(&self) -> Result<String, BoxError> {
        self.try_read().map_err(|cause| format!("cannot read {}: {cause}", self.path.display()).into())
    }

    fn try_read(&self) -> Result<String, BoxError> {
        let mut file = BufReader::new(File::open(self.path)?);
        file.seek(SeekFrom::Start(self.start))?;
        let mut bytes = Vec::new();
        file.by_ref().take(PIECE).read_to_end(&mut bytes)?;
        let first = if self.start == 0 { Some(0) } else { bytes.iter().position(u8::is_ascii_whitespace) };
        let Some(first) = first else { return Ok(String::new()) };

        loop {
            let ahead = file.fill_buf()?;
            let length = ahead.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
            if length == 0 {
                break;
            }
            bytes.extend_from_slice(&ahead[..length]);
            file.consume(length);
            if bytes.len() as u64 > PIECE + LONGEST_WORD {
                return Err(
                    format!("it has more than 64 MiB with no space or line break, near byte {}", self.start).into()
                );
            }
        }

        let not_text =
            |good: usize| format!("byte {} is not UTF-8; save the file as UTF-8", self.start + (first + good) as u64);
        let text = str::from_utf8(&bytes[first..]).map_err(|error| not_text(error.valid_up_to()))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }
}
