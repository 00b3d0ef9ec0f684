//! Rules, as RLE files name them.

#[derive(Clone, Copy)]
pub struct Rule {
    /// Bit n is set if a dead cell with n neighbours is born, and bit 9 + n if a live one survives.
    pub table: u32,
    /// Width and height, if the rule names them.
    pub torus: Option<[usize; 2]>,
}

impl Rule {
    pub const CONWAY: Self = Self { table: 1 << 3 | 0b1100 << 9, torus: None };

    /// Parses `B3/S23`, `S23/B3`, `B3S23`, `23/3` or `Life`, in any case, with or without a torus such as `:T64,48`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let plain = text.to_lowercase().replace(char::is_whitespace, "");
        let (counts, shape) = plain.split_once(':').map_or((&*plain, None), |(counts, shape)| (counts, Some(shape)));
        let table = table(counts).ok_or(format!("its rule {text:?} is no B/S rule, such as B3/S23"))?;
        let torus =
            shape.map(|shape| torus(shape).ok_or(format!("its rule {text:?} is for another shape than a torus")));
        Ok(Self { table, torus: torus.transpose()? })
    }
}

fn table(counts: &str) -> Option<u32> {
    let (born, survive) = match (counts.strip_prefix('b'), counts.strip_prefix('s')) {
        _ if counts == "life" => return Some(Rule::CONWAY.table),
        (Some(rest), _) => rest.split_once("/s").or(rest.split_once('s'))?,
        (_, Some(rest)) => rest.split_once("/b").or(rest.split_once('b')).map(|(survive, born)| (born, survive))?,
        _ => counts.split_once('/').map(|(survive, born)| (born, survive))?,
    };
    let bits = |digits: &str| digits.chars().try_fold(0, |bits, digit| Some(bits | 1 << digit.to_digit(9)?));
    Some(bits(born)? | bits(survive)? << 9)
}

/// One number stands for a square.
fn torus(shape: &str) -> Option<[usize; 2]> {
    let lengths = shape.strip_prefix('t')?;
    let (width, height) = lengths.split_once(',').unwrap_or((lengths, lengths));
    let length = |text: &str| text.parse().ok().filter(|&length| length > 0);
    Some([length(width)?, length(height)?])
}
