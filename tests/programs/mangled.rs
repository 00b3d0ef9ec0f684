//! The examples' readers, on files that are spoilt at random, with little memory.

use crate::common::dice::Dice;
use crate::common::npy;
use crate::common::process::{capped, finish};
use crate::program::{Desk, examples};

const CASES: usize = 100;

const WORDS: [&str; 12] =
    ["", "-1", "0", "999999999", "18446744073709551615", "1e308", "nan", "\n", "\"", ",", "\u{feff}", "\0"];

fn mangled(whole: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    for _ in 0..=dice.below(3) {
        let start = dice.below(bytes.len() + 1);
        let end = bytes.len().min(start + dice.below(4));
        match dice.below(8) {
            0 => bytes.truncate(start),
            1 => bytes.extend_from_within(start..),
            2 => drop(bytes.splice(start..end, [dice.below(256) as u8])),
            _ => drop(bytes.splice(start..end, WORDS[dice.below(WORDS.len())].bytes())),
        }
    }
    bytes
}

/// Each file is taken, or refused by its name.
fn check(program: &str, arguments: &str, whole: &[u8]) {
    let desk = Desk::new();
    let mut refused = 0;
    for seed in 0..=CASES {
        let bytes = if seed == 0 { whole.into() } else { mangled(whole, &mut Dice::new(seed)) };
        desk.put("input", &bytes);
        let mut command = capped(examples().join(program));
        let job = finish(command.args(arguments.split(' ')).args(["--ranks", "1"]).current_dir(desk.path("")));
        let is_refused =
            seed > 0 && job.status == 1 && job.stderr.contains("input") && !job.stderr.contains("panicked");
        assert!(job.status == 0 || is_refused, "seed {seed}, {:?}: {job}", bytes.escape_ascii().to_string());
        refused += usize::from(is_refused);
    }
    assert!(refused > 0);
}

#[test]
fn a_mangled_pattern_is_read_or_named() {
    check("life", "input --size 16x16 --generations 1", b"#N Glider\nx = 3, y = 3, rule = B3/S23\nbob$2bo$3o!\n");
}

#[test]
fn a_mangled_table_is_read_or_named() {
    check("nbody", "input --steps 0", b"mass,x,y,z,vx,vy,vz\n1,0,0,0,0,0.5,0\n2.5,1,0,0,0,-0.2,0\n1,0,3,0,0.1,0,0\n");
}

#[test]
fn a_mangled_data_file_is_read_or_named() {
    let text = "two\n\n2 atoms\n1 atom types\n0 6 xlo xhi\n0 6 ylo yhi\n0 6 zlo zhi\n\nMasses\n\n1 1\n\n\
                Atoms # atomic\n\n1 1 1 1 1\n2 1 2.1 1 1\n\nVelocities\n\n1 0 0 1\n2 0 1 0\n";
    check("md", "--data input --steps 0", text.as_bytes());
}

#[test]
fn a_mangled_array_is_read_or_named() {
    check("heat", "--init input --steps 1", &npy::file("<i2", true, &[3, 4], &[7; 24]));
}

#[test]
fn mangled_text_is_read_or_named() {
    check("wordcount", "input", "Zoë saß\u{a0}da,\r\n und las 書.".as_bytes());
}
