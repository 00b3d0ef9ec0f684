//! The atom types of a LAMMPS data file: their labels, masses and coefficients.

use std::collections::{BTreeMap, BTreeSet};

use crate::common::input::{finite, quoted};
use crate::potential::{Coefficients, Mixture};

/// The table of a mixture has an entry for each pair of the types that its atoms have.
const MOST_TYPES: usize = 1000;

/// An epsilon, a sigma and perhaps a cutoff.
type Listed = (f64, f64, Option<f64>);

/// A file names a type by its number, or by a label that an earlier section has defined. Here each type gets a number
/// in the order of first mention.
#[derive(Default)]
pub struct AtomTypes {
    numbers: BTreeMap<String, usize>,
    /// Labels of several types. They are ambiguous, since the reader ignores letter case.
    ambiguous: BTreeSet<String>,
    names: Vec<String>,
    masses: BTreeMap<usize, f64>,
    /// The lines of `Pair Coeffs` and of `PairIJ Coeffs`. The smaller number comes first.
    coefficients: BTreeMap<[usize; 2], Listed>,
    lists_pairs: bool,
}

/// A line may be repeated, but not contradicted.
fn insert<K: Ord, V: PartialEq + Copy>(map: &mut BTreeMap<K, V>, key: K, value: V, what: &str) -> Result<(), String> {
    if *map.entry(key).or_insert(value) == value { Ok(()) } else { Err(format!("an earlier line has other {what}")) }
}

impl AtomTypes {
    pub fn number_of(&mut self, word: &str) -> Result<usize, String> {
        if self.ambiguous.contains(word) {
            return Err(format!("the label {} stands for several types; use their numbers", quoted(word)));
        }
        let name = match word.parse::<u32>() {
            Ok(number) => number.to_string(),
            Err(_) if word.starts_with(char::is_alphabetic) => word.into(),
            Err(_) => return Err(format!("{} is no whole number", quoted(word))),
        };
        Ok(*self.numbers.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        }))
    }

    pub fn set_label(&mut self, kind: &str, label: &str) -> Result<(), String> {
        let number = self.number_of(kind)?;
        match *self.numbers.entry(label.into()).or_insert(number) {
            known if known == number => {}
            known if self.names[known] == label => {
                return Err(format!("the label {} is used before this line", quoted(label)));
            }
            _ => drop(self.ambiguous.insert(label.into())),
        }
        Ok(())
    }

    pub fn set_mass(&mut self, kind: &str, word: &str) -> Result<(), String> {
        let mass =
            Some(finite(word)?).filter(|&mass| mass > 0.0).ok_or(format!("a mass of {word} is not above zero"))?;
        let number = self.number_of(kind)?;
        insert(&mut self.masses, number, mass, "masses for this type")
    }

    /// Takes one type or two, and two numbers or three.
    pub fn set_coefficients(&mut self, kinds: &[&str], words: &[&str]) -> Result<(), String> {
        let number = |place: usize, what: &str| match finite(words[place])? {
            number if number > 0.0 || number == 0.0 && place < 2 => Ok(number),
            _ => Err(format!("{what} of {} is out of range", words[place])),
        };
        let cutoff = (words.len() == 3).then(|| number(2, "a cutoff")).transpose()?;
        let listed = (number(0, "an epsilon")?, number(1, "a sigma")?, cutoff);
        let mut pair = [self.number_of(kinds[0])?, self.number_of(kinds[kinds.len() - 1])?];
        pair.sort_unstable();
        self.lists_pairs |= kinds.len() == 2;
        insert(&mut self.coefficients, pair, listed, "coefficients for this type")
    }

    /// Two types that have no line of their own are mixed geometrically, as LAMMPS does by default.
    fn between(&self, one: usize, other: usize, cutoff: f64) -> Result<Coefficients, String> {
        let listed = |one: usize, other: usize| match self.coefficients.get(&[one.min(other), one.max(other)]) {
            Some(&(epsilon, sigma, own)) => Ok(Coefficients { epsilon, sigma, cutoff: own.unwrap_or(cutoff) }),
            None => {
                Err(format!("it has no coefficients for the atom types {} and {}", self.names[one], self.names[other]))
            }
        };
        if one == other || self.lists_pairs {
            return listed(one, other);
        }
        let [one, other] = [listed(one, one)?, listed(other, other)?];
        let mean = |one: f64, other: f64| (one * other).sqrt();
        let cutoff = mean(one.cutoff, other.cutoff);
        Ok(Coefficients { epsilon: mean(one.epsilon, other.epsilon), sigma: mean(one.sigma, other.sigma), cutoff })
    }

    /// Returns the mixture of the types that the atoms have, and for each of those types its mass and its kind in the
    /// mixture.
    pub fn resolve(&self, of_atoms: impl Iterator<Item = usize>, cutoff: f64) -> Result<(Mixture, Kinds), String> {
        let mut used = Vec::from_iter(BTreeSet::from_iter(of_atoms));
        used.sort_by_key(|&number| &self.names[number]);
        let is_pure = self.coefficients.is_empty();
        if !is_pure && used.len() > MOST_TYPES {
            return Err(format!("its atoms have {} types, and md takes {MOST_TYPES}", used.len()));
        }
        let pairs = used.iter().flat_map(|&one| used.iter().map(move |&other| self.between(one, other, cutoff)));
        let mixture = if is_pure { Mixture::pure(cutoff) } else { Mixture(pairs.collect::<Result<_, _>>()?) };
        let kinds = used.iter().zip(0..).map(|(&number, kind)| {
            let mass = if self.masses.is_empty() { Some(&1.0) } else { self.masses.get(&number) };
            let mass = *mass.ok_or_else(|| format!("it has no mass for the atom type {}", self.names[number]))?;
            Ok((number, (mass, if is_pure { 0 } else { kind })))
        });
        Ok((mixture, kinds.collect::<Result<_, String>>()?))
    }
}

pub type Kinds = BTreeMap<usize, (f64, u32)>;
