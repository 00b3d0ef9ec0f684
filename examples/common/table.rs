//! Bodies in CSV files, with a row for each.

use std::path::Path;

use ranktor::AtomicFile;

use super::input::{finite, quoted};

/// The labels of the summary rows that spreadsheets add below a table, in the form that [`name`] returns.
const SUMMARIES: [&str; 16] = [
    "total",
    "totals",
    "subtotal",
    "grandtotal",
    "sum",
    "sums",
    "average",
    "avg",
    "mean",
    "median",
    "summe",
    "gesamt",
    "ergebnis",
    "somme",
    "suma",
    "totale",
];

/// Returns the records, each with the byte offset at which it starts.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, csv::StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let records = reader.into_records().map(|record| record.expect("text in memory can be read"));
    records.map(|record| (record.position().map_or(0, |position| position.byte() as usize), record))
}

/// Normalises a heading: `# V_x (km/s)` becomes `vx`.
fn name(heading: &str) -> String {
    let before_unit = heading.split(['(', '[']).next().unwrap_or_default();
    String::from_iter(before_unit.chars().filter(|letter| letter.is_alphanumeric())).to_lowercase()
}

/// The separator, and the number of the record that names the most columns. Titles may come before it.
fn find_header(text: &str, columns: &[&str]) -> (u8, usize) {
    let candidates = [b',', b';', b'\t', b'|', b' '].into_iter().flat_map(|separator| {
        records(text, separator).take(100).enumerate().map(move |(number, (_, record))| {
            let names = Vec::from_iter(record.iter().map(name));
            (columns.iter().filter(|&&column| !names.iter().any(|name| name == column)).count(), separator, number)
        })
    });
    candidates.min_by_key(|&(missing, ..)| missing).map_or((b',', 0), |(_, separator, number)| (separator, number))
}

fn is_comment(record: &csv::StringRecord) -> bool {
    &record[0] == "#" || record[0].starts_with("# ") || record.len() == 1 && record[0].starts_with('#')
}

/// Returns the values of each row in these columns. Those that are named in `amounts` cannot be below zero.
pub fn parse<const N: usize>(text: &str, columns: [&str; N], amounts: &[&str]) -> Result<Vec<[f64; N]>, String> {
    let (separator, header) = find_header(text, &columns);
    // Runs of spaces are one separator.
    let cells = |record: csv::StringRecord| match separator {
        b' ' => record.iter().filter(|cell| !cell.is_empty()).collect(),
        _ => record,
    };
    let mut records = records(text, separator).skip(header).map(|(start, record)| (start, cells(record)));
    let (_, headings) = records.next().ok_or("it is empty")?;
    let names = Vec::from_iter(headings.iter().filter(|&heading| (separator, heading) != (b' ', "#")).map(name));
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let place = |column: &&str| match Vec::from_iter((0..names.len()).filter(|&place| names[place] == *column))[..] {
        [place] => Ok(place),
        [] => Err(format!("it has no column {column:?}; its header has to name {}", columns.join(", "))),
        _ => Err(format!("it has the column {column:?} twice")),
    };
    let places = columns.iter().map(place).collect::<Result<Vec<_>, _>>()?;

    // With semicolons as separators a comma may be the decimal mark. A file that uses both marks is refused.
    let mut marks = [None, None];
    let mut number = |cell: &str| {
        for (seen, mark) in
            marks.iter_mut().zip(['.', ',']).filter(|(seen, mark)| seen.is_none() && cell.contains(*mark))
        {
            *seen = (separator == b';' || mark == '.').then(|| quoted(cell));
        }
        match &marks {
            [Some(point), Some(comma)] => {
                Err(format!("{point} and {comma} leave the decimal mark in doubt; write only one"))
            }
            [_, Some(_)] => finite(&cell.replace(',', ".")),
            _ => finite(cell),
        }
    };
    let mut body = |record: &csv::StringRecord| {
        if record.len() < named || record.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} values, and the header has {named}", record.len()));
        }
        if record.iter().any(|cell| cell.contains(['\r', '\n']) && cell.matches(char::from(separator)).count() >= 6) {
            return Err("a quote is not closed, and takes in the next rows".into());
        }
        let mut labels = record.iter().enumerate().filter(|(place, _)| !places.contains(place)).map(|(_, cell)| cell);
        if let Some(label) = labels.find(|label| SUMMARIES.contains(&&*name(label))) {
            return Err(format!("the row {} may be a summary or a body; remove it, or rename the body", quoted(label)));
        }
        if is_comment(record) {
            return Err(format!(
                "the row {} may be a comment or a body; remove the row or its `#`",
                quoted(&record[0])
            ));
        }
        let mut body = [0.0; N];
        for ((value, &place), column) in body.iter_mut().zip(&places).zip(columns) {
            *value =
                number(record.get(place).unwrap_or_default()).map_err(|cause| format!("column {column}: {cause}"))?;
            if *value < 0.0 && amounts.contains(&column) {
                return Err(format!("the {column} {value} is below zero"));
            }
        }
        Ok(body)
    };
    let line = |start: usize| {
        let start = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        1 + text[..start].replace("\r\n", "\n").matches(['\r', '\n']).count()
    };
    let has_numbers = |record: &csv::StringRecord| {
        let is_number = |&place: &usize| record.get(place).is_some_and(|cell| finite(&cell.replace(',', ".")).is_ok());
        record.iter().skip(names.len()).all(str::is_empty) && places.iter().all(is_number)
    };
    let filled = records.filter(|(_, record)| {
        record.iter().any(|cell| !cell.is_empty()) && (!is_comment(record) || has_numbers(record))
    });
    let bodies = filled.map(|(start, record)| body(&record).map_err(|cause| format!("line {}: {cause}", line(start))));
    Some(bodies.collect::<Result<Vec<_>, _>>()?).filter(|bodies| !bodies.is_empty()).ok_or("it has no bodies".into())
}

pub fn write<const N: usize>(
    path: &Path,
    columns: [&str; N],
    mut bodies: impl Iterator<Item = [f64; N]>,
) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(AtomicFile::create(path)?);
    writer.write_record(columns)?;
    bodies.try_for_each(|body| writer.serialize(&body[..]))?;
    Ok(writer.into_inner().map_err(|cause| cause.into_error())?.commit()?)
}
