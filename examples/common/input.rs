//! Reading text files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads a whole file of at most `mebibytes` MiB, and drops any byte order mark.
pub fn read(path: &Path, mebibytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let most = mebibytes << 20;
    let read = File::open(path).and_then(|file| match file.metadata()?.len() {
        length if length > most => Ok(length),
        _ => file.take(most + 1).read_to_end(&mut bytes).map(|length| length as u64),
    });
    if read.map_err(|cause| cause.to_string())? > most {
        return Err(format!("it is larger than {mebibytes} MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// Returns the trimmed lines, each with its line number.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r').map(str::trim)))
}

/// Quotes the start of some text, for an error message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(60)))
}

pub fn finite(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{} is no finite number", quoted(text)))
}
