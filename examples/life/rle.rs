//! Patterns in the RLE format: comments, a header such as `x = 3, y = 3, rule = B3/S23`, and runs such as `b2o$2o$bo!`.

use std::ops::Range;

use crate::common::input::lines;
use crate::rule::Rule;

pub struct Pattern<'a> {
    text: &'a str,
    /// The runs come after this line.
    header: usize,
    pub rule: Rule,
    /// The width and height in the header, or those of the live cells if they are larger.
    pub size: [usize; 2],
}

fn is_header(line: &str) -> bool {
    let key = line.split_once('=').map(|(key, _)| key.trim().to_lowercase());
    key.is_some_and(|key| ["x", "y", "rule"].contains(&&*key))
}

/// Tells a line of runs from a title, which has other characters before its first `$` or `!`.
fn has_runs(line: &str) -> bool {
    let is_tag = |tag: char| tag.is_numeric() || tag.is_whitespace() || "bo.xyzaBOXYZA".contains(tag);
    line.trim_start_matches(is_tag).starts_with(['$', '!'])
}

impl<'a> Pattern<'a> {
    /// The header may be missing. Other lines before it are a title, and whatever follows the `!` is a note.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut pattern = Self { text, header: 0, rule: Rule::CONWAY, size: [0; 2] };
        for (number, line) in lines(text).take_while(|&(_, line)| !has_runs(line)) {
            // Some programs write a position after `#r`, in place of a rule.
            let is_position = |rest: &&str| rest.split_whitespace().all(|word| word.parse::<i64>().is_ok());
            if let Some(rule) =
                line.strip_prefix("#r").filter(|rest| !is_position(rest) && rest.contains(char::is_numeric))
            {
                pattern.rule = Rule::parse(rule.trim())?;
            } else if is_header(line) {
                pattern.header = number;
                pattern.take_header(line).map_err(|cause| format!("line {number}: {cause}"))?;
                break;
            }
        }
        let mut size = pattern.size;
        pattern.runs(|row, columns| size = [size[0].max(columns.end), size[1].max(row.saturating_add(1))])?;
        Ok(Self { size, ..pattern })
    }

    fn take_header(&mut self, line: &str) -> Result<(), String> {
        let mut rest = line;
        while let Some((key, after)) = rest.split_once('=') {
            let key = key.trim().to_lowercase();
            // A rule comes last, and may have a comma of its own.
            if key == "rule" {
                self.rule = Rule::parse(after.trim().trim_end_matches([',', ';']))?;
                return Ok(());
            }
            let value;
            (value, rest) = after.trim_start().split_once([',', ';', ' ', '\t']).unwrap_or((after.trim(), ""));
            rest = rest.trim_start_matches([',', ';', ' ', '\t']);
            let axis = ["x", "y"].iter().position(|&name| name == key).ok_or(format!("{key:?} is not x, y or rule"))?;
            self.size[axis] = value.parse().map_err(|_| format!("{key} is {value:?}, and must be a whole number"))?;
        }
        if rest.is_empty() { Ok(()) } else { Err(format!("{rest:?} is not x, y or rule")) }
    }

    /// Calls `alive` with the row and the columns of each run of live cells.
    pub fn runs(&self, mut alive: impl FnMut(usize, Range<usize>)) -> Result<(), String> {
        let mut row = 0_usize;
        let mut column = 0_usize;
        let mut count = None::<usize>;
        for (number, line) in lines(self.text).skip(self.header).filter(|(_, line)| !line.starts_with('#')) {
            for tag in line.chars().filter(|tag| !tag.is_whitespace()) {
                if let Some(digit) = tag.to_digit(10) {
                    count = Some(count.unwrap_or(0).saturating_mul(10).saturating_add(digit as usize));
                    continue;
                }
                let length = count.take().unwrap_or(1);
                match tag.to_ascii_lowercase() {
                    _ if length == 0 => return Err(format!("line {number}: a run has the length 0")),
                    '!' => return Ok(()),
                    '$' => (row, column) = (row.saturating_add(length), 0),
                    'b' | '.' => column = column.saturating_add(length),
                    'o' | 'x' | 'y' | 'z' | 'a' => {
                        alive(row, column..column.saturating_add(length));
                        column = column.saturating_add(length);
                    }
                    _ => return Err(format!("line {number}: {tag:?} is not b, o, $ or !, so this is no RLE in UTF-8")),
                }
            }
        }
        Err("no `!` ends its pattern, so it is cut short or is no RLE".into())
    }
}
