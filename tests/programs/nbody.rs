//! The `nbody` example.

use std::array::from_fn;

use crate::common::assert_says;
use crate::common::dice::Dice;
use crate::program::{Desk, Layout, layouts};

const HEADER: &str = "mass,x,y,z,vx,vy,vz\n";

fn result(desk: &Desk, layout: Layout, options: &str) -> Vec<[f64; 7]> {
    desk.json(layout, &format!("nbody in.csv --out out.csv {options}"));
    csv::Reader::from_path(desk.path("out.csv")).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn its_forces_are_those_of_direct_summation_exactly_or_nearly() {
    let desk = Desk::new();
    let dice = &mut Dice::new(2);
    let mut bodies = Vec::from_iter(
        (0..300).map(|_| from_fn::<_, 4, _>(|at| dice.between(if at == 0 { 0.0 } else { -2.0 }, 2.0).powi(3))),
    );
    (1..20).for_each(|twin| bodies[twin] = bodies[0]);
    desk.put(
        "in.csv",
        HEADER.to_owned() + &String::from_iter(bodies.iter().map(|[m, x, y, z]| format!("{m},{x},{y},{z},0,0,0\n"))),
    );
    let pull = |own: &[f64; 4], axis: usize| -> f64 {
        let squared = |other: &[f64; 4]| (1..4).map(|at| (other[at] - own[at]).powi(2)).sum::<f64>() + 0.01;
        bodies.iter().map(|other| other[0] * (other[axis] - own[axis]) * squared(other).powf(-1.5)).sum()
    };
    let exact = layouts(&[3]).into_iter().map(|layout| (layout, 0.0, 0.0..1e-12));
    for (layout, theta, errors) in exact.chain([(Layout::Sim(9), 0.5, 1e-6..1e-2)]) {
        let after = result(&desk, layout, &format!("--steps 1 --dt 1e-12 --softening 0.1 --theta {theta}"));
        let mut each = Vec::from_iter(bodies.iter().zip(&after).map(|(own, after)| {
            let norm = |part: &dyn Fn(usize) -> f64| (1..4).map(|axis| part(axis).powi(2)).sum::<f64>().sqrt();
            norm(&|axis| after[3 + axis] * 1e12 - pull(own, axis)) / norm(&|axis| pull(own, axis))
        }));
        each.sort_by(f64::total_cmp);
        assert!(after.len() == 300 && errors.contains(&each[150]), "{} at theta {theta}", each[150]);
    }
}

#[test]
fn two_bodies_on_more_ranks_go_round_each_other_and_are_drawn() {
    let desk = Desk::new();
    desk.put("in.csv", format!("{HEADER}2,0.5,0,0,0,1,0\n2,-0.5,0,0,0,-1,0\n"));
    let after = result(&desk, Layout::Threads(3), "--steps 100 --dt 0.015707963 --softening 0 --picture bodies.png");
    assert!((after[0][1] + 0.5).abs() < 1e-3 && (after[1][5] - 1.0).abs() < 1e-3 && desk.path("bodies.png").exists());
}

#[test]
fn a_table_is_read_as_people_save_it() {
    let desk = Desk::new();
    for text in [
        "\u{feff}VZ;Mass;x;y;z;vx;vy;\r\n\r\n6;1,5;1;2;3;4;5;\r\n;;;;;;;\r\n-6e-1;0;0;0;0;0;0;\r\n",
        "Two bodies, saved today\n\nname,\"mass (kg)\", X ,y,z,v_x,v_y,v_z\n\"#1, Zoë\",1.5,1,2,3,4,5,6\nb,0,0,0,0,0,0,-.6",
        "sep=\t\rmass\tx\ty\tz\tvx\tvy\tvz\r+1.5\t1\t2\t3\t4\t5\t6\r# a note\r0\t0\t0\t0\t0\t0\t-0.6",
        "# mass x y z vx vy vz\n1.5  1 2 3 4 5 6\n  0 0 0 0 0 0 -0.6\n",
    ] {
        desk.put("in.csv", text);
        let due = [[1.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -0.6]];
        assert_eq!(result(&desk, Layout::Threads(2), "--steps 0"), due, "{text}");
    }
    for (text, word) in [
        ("mass,x,y,vx,vy,vz\n1,0,0,0,0,0".into(), "no column \"z\""),
        ("mass,x,y,z,vx,vy,vz,X\n".into(), "\"x\" twice"),
        (format!("{HEADER}\n1,0,0,0,0,0,nan"), "line 3: column vz"),
        (format!("{HEADER}1,5,0,0,0,0,0,0"), "8 values"),
        (format!("{HEADER}1,0,0"), "3 values"),
        (format!("{HEADER}#N/A,0,0,0,0,0,0"), "#N/A"),
        (format!("name,{HEADER}\"a,1,0,0,0,0,0,0\n\"b,1,0,0,0,0,0,0"), "quote is not closed"),
        (format!("{HEADER}-1,0,0,0,0,0,0"), "below zero"),
        (HEADER.replace(',', ";") + "1.000;0,5;0;0;0;0;0", "decimal mark"),
        (HEADER.into(), "no bodies"),
        (String::new(), "empty"),
    ] {
        desk.put("in.csv", text);
        let job = desk.run(Layout::Threads(2), "nbody in.csv");
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["in.csv", word]);
    }
}

#[test]
fn a_row_that_may_not_be_a_body_is_named() {
    let desk = Desk::new();
    for label in ["Total", "# 2"] {
        desk.put("in.csv", format!("name,{HEADER}Sun,1,0,0,0,0,0,0\n{label},1,1,0,0,0,0,0\n"));
        desk.refuses("nbody in.csv", &[label, "or a body"]);
    }
}
