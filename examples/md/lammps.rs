//! LAMMPS data files of atomic style: a title, a header of counts and bounds, and sections of numbered lines.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::atom_types::AtomTypes;
use crate::common::input::{finite, lines, quoted};
use crate::potential::Mixture;

/// The things that the header may count, provided that the count is zero.
const UNSUPPORTED: [&str; 8] =
    ["bonds", "angles", "dihedrals", "impropers", "ellipsoids", "lines", "triangles", "bodies"];

pub struct Data {
    pub bounds: [Range<f64>; 3],
    pub mixture: Mixture,
    /// The atoms, sorted by id.
    pub atoms: Vec<Atom>,
}

pub struct Atom {
    pub id: u64,
    pub position: [f64; 3],
    pub velocity: [f64; 3],
    pub mass: f64,
    /// The atom's row in the mixture.
    pub kind: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Header,
    Atoms,
    Velocities,
    Masses,
    /// Each line has this many atom types before the coefficients.
    Coefficients(usize),
    Labels,
}

#[derive(Default)]
struct Reader {
    types: AtomTypes,
    section: Section,
    count: Option<usize>,
    bounds: [Option<Range<f64>>; 3],
    /// The position and the type of each atom.
    positions: BTreeMap<u64, ([f64; 3], usize)>,
    velocities: Option<BTreeMap<u64, [f64; 3]>>,
    /// The number of columns in the lines under `Atoms`.
    columns: Option<usize>,
}

fn whole<T: std::str::FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("{} is no whole number", quoted(word)))
}

fn vector(numbers: [&str; 3]) -> Result<[f64; 3], String> {
    let [x, y, z] = numbers.map(finite);
    Ok([x?, y?, z?])
}

fn record<T>(atoms: &mut BTreeMap<u64, T>, id: &str, value: T) -> Result<(), String> {
    atoms.insert(whole(id)?, value).map_or(Ok(()), |_| Err(format!("atom {id} is listed twice")))
}

impl Reader {
    fn header(&mut self, words: &[&str]) -> Result<(), String> {
        let axis = |low: &str, high: &str| {
            ["x", "y", "z"].iter().position(|axis| [low, high] == ["lo", "hi"].map(|end| format!("{axis}{end}")))
        };
        match *words {
            [count, "atoms" | "atom"] => self.count = Some(whole(count)?),
            [count, what] if UNSUPPORTED.contains(&what) => {
                return if whole::<u64>(count)? == 0 {
                    Ok(())
                } else {
                    Err(format!("it has {count} {what}, and md has none"))
                };
            }
            [count, _, "types" | "type"] | [count, "extra", _, "per", "atom"] => drop(whole::<u64>(count)?),
            [low, high, first, second] if let Some(axis) = axis(first, second) => {
                let range = finite(low)?..finite(high)?;
                self.bounds[axis] = Some(Some(range).filter(|range| !range.is_empty()).ok_or("the box is empty")?);
            }
            [xy, xz, yz, "xy", "xz", "yz"] if [xy, xz, yz].map(finite) == [Ok(0.0), Ok(0.0), Ok(0.0)] => {}
            [.., "xy", "xz", "yz"] | [.., "avec" | "bvec" | "cvec"] => {
                return Err("its box is tilted (triclinic), and md takes only an orthogonal one".into());
            }
            _ => return Err(format!("{} is no line of a data file's header", quoted(&words.join(" ")))),
        }
        Ok(())
    }

    fn heading(&mut self, words: &[&str], comment: &[&str]) -> Result<(), String> {
        // A comment of one word names the style, perhaps with an accelerator's suffix.
        let check_style = |wanted: &str| match comment {
            [style]
                if !["", "/opt", "/omp", "/kk", "/gpu", "/intel"]
                    .map(|suffix| format!("{wanted}{suffix}"))
                    .contains(&style.to_string()) =>
            {
                Err(format!("its style is {}, and md takes {wanted}", quoted(style)))
            }
            _ => Ok(()),
        };
        self.section = match *words {
            ["atoms"] => check_style("atomic").map(|()| Section::Atoms)?,
            ["velocities"] => Section::Velocities,
            ["masses"] => Section::Masses,
            ["pair" | "pairij", "coeffs"] => {
                check_style("lj/cut")?;
                Section::Coefficients(if words[0] == "pair" { 1 } else { 2 })
            }
            ["atom", "type", "labels"] => Section::Labels,
            _ => return Err(format!("md cannot honour a section {}", quoted(&words.join(" ")))),
        };
        if self.section == Section::Velocities {
            self.velocities.get_or_insert_default();
        }
        Ok(())
    }

    fn entry(&mut self, words: &[&str]) -> Result<(), String> {
        match (self.section, words) {
            (Section::Header, _) => self.header(words),
            // The last three values are image flags, which do not matter: positions are wrapped into the box anyway.
            (Section::Atoms, &[id, kind, x, y, z, ref images @ ..]) if [0, 3].contains(&images.len()) => {
                let is_alike = *self.columns.get_or_insert(words.len()) == words.len();
                is_alike.then_some(()).ok_or("some atoms have image flags, and some have none")?;
                images.iter().try_for_each(|image| whole::<i64>(image).map(drop))?;
                record(&mut self.positions, id, (vector([x, y, z])?, self.types.number_of(kind)?))
            }
            (Section::Atoms, _) => Err(format!(
                "an atom has {} values, where atomic style has id, type, x, y, z and perhaps 3 image flags",
                words.len()
            )),
            (Section::Velocities, &[id, x, y, z]) => {
                record(self.velocities.get_or_insert_default(), id, vector([x, y, z])?)
            }
            (Section::Masses, &[kind, mass]) => self.types.set_mass(kind, mass),
            (Section::Coefficients(types), _) if (types + 2..=types + 3).contains(&words.len()) => {
                self.types.set_coefficients(&words[..types], &words[types..])
            }
            (Section::Labels, &[kind, label]) => self.types.set_label(kind, label),
            _ => Err(format!("{} has too few or too many values for its section", quoted(&words.join(" ")))),
        }
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let (text, comment) = line.split_once('#').unwrap_or((line, ""));
        let [words, comment] = [text, comment].map(|part| Vec::from_iter(part.split_whitespace()));
        // Masses and coefficients may start with a type's label.
        match (words.first(), words.last()) {
            (Some(first), Some(last)) if first.starts_with(char::is_alphabetic) && last.parse::<f64>().is_err() => {
                self.heading(&words, &comment)
            }
            (Some(_), _) => self.entry(&words),
            _ => Ok(()),
        }
    }

    fn finish(self, cutoff: f64) -> Result<Data, String> {
        let count = self.count.ok_or("it has no line such as \"100 atoms\"")?;
        let listed = self.positions.len();
        let [Some(x), Some(y), Some(z)] = self.bounds else {
            return Err("it needs the lines \"xlo xhi\", \"ylo yhi\" and \"zlo zhi\"".into());
        };
        if listed != count || count == 0 {
            return Err(format!(
                "its header has {count} atoms, and it lists {listed}; it needs some, and may be cut short"
            ));
        }
        let velocity = |id| match &self.velocities {
            Some(all) if all.len() > count => Err(format!("it has {} velocities for {count} atoms", all.len())),
            Some(all) => all.get(&id).copied().ok_or_else(|| format!("atom {id} has no velocity; it may be cut short")),
            None => Ok([0.0; 3]),
        };
        let (mixture, kinds) = self.types.resolve(self.positions.values().map(|&(_, number)| number), cutoff)?;
        let atoms = self.positions.into_iter().map(|(id, (position, number))| {
            let (mass, kind) = kinds[&number];
            Ok(Atom { id, position, velocity: velocity(id)?, mass, kind })
        });
        Ok(Data { bounds: [x, y, z], mixture, atoms: atoms.collect::<Result<_, String>>()? })
    }
}

/// `cutoff` is for the pairs that have none of their own.
pub fn parse(text: &str, cutoff: f64) -> Result<Data, String> {
    let mut reader = Reader::default();
    let mut has_begun = false;
    for (number, line) in lines(text) {
        let line = line.to_lowercase();
        if has_begun {
            reader.line(&line).map_err(|cause| format!("line {number}: {cause}"))?;
        } else {
            // The title may be missing, or have several lines. Only the first may start with a number.
            let starts_with_number = line.split_whitespace().next().is_some_and(|word| finite(word).is_ok());
            match starts_with_number.then(|| reader.line(&line)) {
                Some(Err(cause)) if number > 1 => return Err(format!("line {number}: {cause}")),
                outcome => has_begun = outcome == Some(Ok(())),
            }
        }
    }
    reader.finish(cutoff)
}
