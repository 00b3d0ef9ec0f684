//! `heat` and `md` with `--survive`.

use serde_json::Value;

use crate::common::assert_says;
use crate::common::process::finish;
use crate::md::{assert_energies, fluid};
use crate::program::{Desk, Layout, layouts};

fn with_losses(desk: &Desk, line: &str, losses: &str, seed: u64) -> Value {
    let mut command = desk.command(Layout::Sim(5), &format!("{line} --json"));
    let job = finish(command.env("RANKTOR_LOSE", losses).env("RANKTOR_SEED", seed.to_string()));
    assert_says(&job, &["status 0", "goes on with 3 of its 5 ranks"]);
    let report: Value = serde_json::from_str(&job.stdout).unwrap();
    assert!(report["ranks"] == 5 && report["ranks_left"] == 3 && report["resumed_from"].as_u64() > Some(0), "{report}");
    report
}

#[test]
fn heat_and_md_end_on_the_survivors_as_if_no_rank_was_lost() {
    let desk = Desk::new();
    let heat = "heat --size 12x11x10 --steps 800";
    desk.json(Layout::Threads(1), &format!("{heat} --out whole.npy"));
    for (seed, saving) in [(1, "--every 10"), (2, ""), (3, "--every 50 --checkpoint saved")] {
        with_losses(&desk, &format!("{heat} --survive {saving} --out left.npy"), "0@80ms..90ms,any@220ms", seed);
        assert!(std::fs::read(desk.path("left.npy")).unwrap() == std::fs::read(desk.path("whole.npy")).unwrap());
    }
    let (text, due) = fluid(40);
    desk.put("in.data", text);
    assert_energies(&with_losses(&desk, "md --data in.data --steps 40 --survive --every 2", "0@50ms,3@150ms", 0), due);
}

#[test]
fn a_job_says_at_its_start_if_its_mpi_cannot_survive() {
    for layout in layouts(&[2]) {
        let job = Desk::new().run(layout, "heat --size 9x9 --steps 5 --survive");
        let warnings = usize::from(!matches!(layout, Layout::Threads(_)));
        assert_eq!((job.status, job.stderr.matches("cannot survive a loss in place").count()), (0, warnings), "{job}");
    }
}
