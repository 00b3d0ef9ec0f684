//! `heat` and `md` go on from their checkpoints, whatever ended the run before.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::common::process::{finish, limited};
use crate::common::{alone, assert_says};
use crate::md::{assert_energies, fluid};
use crate::program::{Desk, Layout, examples, layouts};

pub const HEAT: &str = "heat --size 20x30x10 --checkpoint saved";

pub fn assert_resumes(desk: &Desk, least: u64) -> u64 {
    let step = desk.run(Layout::Threads(1), &format!("{HEAT} --steps 0")).stderr;
    let step: u64 = step.split("at step ").nth(1).and_then(|rest| rest.split(',').next()?.parse().ok()).expect(&step);
    let report = desk.json(Layout::Threads(3), &format!("{HEAT} --steps {} --out resumed.npy", step + 3));
    desk.json(Layout::Threads(1), &format!("heat --size 20x30x10 --steps {} --out whole.npy", step + 3));
    let [resumed, whole] = ["resumed.npy", "whole.npy"].map(|name| std::fs::read(desk.path(name)).unwrap());
    assert!(step >= least && report["resumed_from"] == step && resumed == whole, "{report}");
    step + 3
}

pub fn latest(desk: &Desk) -> Option<std::ffi::OsString> {
    desk.path("saved")
        .read_dir()
        .ok()?
        .filter_map(|entry| Some(entry.ok()?.file_name()))
        .filter(|name| *name > *"c")
        .max()
}

pub fn await_newer(desk: &Desk, before: Option<std::ffi::OsString>) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while latest(desk) == before && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Returns once it has saved.
fn start(desk: &Desk, command: &mut Command) -> Child {
    let before = latest(desk);
    let job = command.current_dir(desk.path("")).stdout(Stdio::piped()).spawn().unwrap();
    await_newer(desk, before);
    job
}

#[test]
fn heat_and_md_end_as_if_they_had_never_stopped() {
    let desk = Desk::new();
    let (text, due) = fluid(40);
    desk.put("in.data", text);
    let whole = desk.json(Layout::Threads(1), "md --data in.data --steps 40");
    for layout in layouts(&[2]) {
        drop(std::fs::remove_dir_all(desk.path("saved")));
        assert!(desk.json(layout, &format!("{HEAT} --steps 10 --every 4"))["resumed_from"].is_null());
        assert_eq!((latest(&desk).unwrap(), assert_resumes(&desk, 10)), ("checkpoint-000003".into(), 13));
        desk.json(layout, &format!("md --data in.data --steps 15 --checkpoint {layout:?}"));
        let report = desk.json(Layout::Threads(3), &format!("md --data in.data --steps 40 --checkpoint {layout:?}"));
        assert_eq!(report["resumed_from"], 15);
        assert_energies(&report, due);
        assert_eq!([&report["pe"], &report["ke"]], [&whole["pe"], &whole["ke"]]);
    }
    desk.refuses("heat --size 9x9 --checkpoint in.data/saved", &["in.data/saved"]);
}

#[test]
fn md_saves_every_so_many_steps_and_at_a_signal() {
    let desk = Desk::new();
    let turn = alone();
    let options = "--lattice 4 --checkpoint saved --steps 200000 --every 20 --ranks 2 --json";
    let job = start(&desk, Command::new(examples().join("md")).args(options.split(' ')));
    // The first is of step 0.
    await_newer(&desk, latest(&desk));
    assert_eq!(finish(Command::new("sh").args(["-c", &format!("kill -USR1 {}", job.id())])).status, 0);
    let output = job.wait_with_output().unwrap();
    drop(turn);
    let step = serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["steps"].as_u64().unwrap();
    let report = desk.json(Layout::Threads(3), &format!("md --lattice 4 --checkpoint saved --steps {}", step + 1));
    assert!(output.status.success() && (20..200_000).contains(&step) && report["resumed_from"] == step, "{report}");
}

#[test]
fn a_kill_at_any_moment_or_a_full_disk_leaves_the_last_checkpoint() {
    let desk = Desk::new();
    let mut step = 1;
    let arguments = || HEAT.split(' ').skip(1).chain(["--ranks", "2", "--steps", "5000", "--every", "1"]);
    for delay in 0..6 {
        let turn = alone();
        let mut job = start(&desk, Command::new(examples().join("heat")).args(arguments()));
        std::thread::sleep(Duration::from_micros(1300 * delay));
        job.kill().and_then(|()| job.wait()).unwrap();
        drop(turn);
        step = assert_resumes(&desk, step);
    }
    let script = r#"trap '' XFSZ; ulimit -f 20; exec "$@""#;
    let full = finish(
        limited("sh")
            .args(["-c", script, "sh"])
            .arg(examples().join("heat"))
            .args(arguments())
            .current_dir(desk.path("")),
    );
    assert_says(&full, &["status 1", "cannot write 0-box-u.npy", "saved"]);
    assert_eq!((desk.path("saved").read_dir().unwrap().count(), assert_resumes(&desk, step)), (3, step + 3));
}

/// Its `srun` is a launcher of this machine's, and its `scontrol` only takes notes. `scripts/slurm` has a real Slurm.
#[test]
fn the_slurm_script_has_a_job_saved_at_its_signal_and_requeues_only_that() {
    let desk = Desk::new();
    let launcher = if cfg!(feature = "mpi") { "mpirun -n 2" } else { "" };
    // srun passes SIGUSR2 on to the ranks. MPICH's launcher does that only with SIGTERM.
    let srun = format!(
        r#"[ "$1" != --version ] && [ "$3 $4" = "-n 8" ] || exit; shift 4
        [ -n "{launcher}" ] && mpirun --version | grep -q HYDRA || exec {launcher} "$@"
        {launcher} "$@" &
        trap 'kill $!' USR2
        while kill -0 $! 2>/dev/null; do wait $!; done
        wait $!"#
    );
    for (name, text) in [("srun", srun), ("scontrol", "echo \"$@\" >>asked".into())] {
        desk.put(name, format!("#!/bin/bash\n{text}\n"));
        std::fs::set_permissions(desk.path(name), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let batch = |options: &str| {
        let mut command = Command::new("bash");
        let path = std::env::var("PATH").unwrap();
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/slurm.sh")).arg(examples().join("heat"));
        command.args(HEAT.split(' ').skip(1)).args(options.split(' ')).current_dir(desk.path(""));
        let programs = examples().join("..");
        command.env("PATH", format!("{}:{}:{path}", desk.path("").display(), programs.display()));
        command.env("SLURM_JOB_ID", "17").env("SLURM_JOB_CPUS_PER_NODE", "3(x2),2");
        command.envs(crate::common::process::launcher().get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    };
    let turn = alone();
    let job = start(&desk, &mut batch("--steps 200000 --every 300 --json"));
    assert_eq!(finish(Command::new("sh").args(["-c", &format!("kill -USR1 {}", job.id())])).status, 0);
    let output = job.wait_with_output().unwrap();
    drop(turn);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let step = assert_resumes(&desk, 300);
    assert!(output.status.success() && report["steps"] == step - 3 && step < 200_000, "{report}");
    assert_eq!(
        [format!("--steps {}", step + 1), "--steps 0".into()].map(|options| finish(&mut batch(&options)).status),
        [0, 1]
    );
    assert_eq!(std::fs::read_to_string(desk.path("asked")).unwrap(), "requeue 17\n");
}

#[test]
fn heat_and_md_say_that_they_resume_and_refuse_other_physics_or_another_input() {
    let desk = Desk::new();
    desk.put("in.data", fluid(0).0);
    let md = "md --data in.data --checkpoint atoms";
    for (line, change) in [(HEAT, "--alpha 0.01"), (HEAT, "--boundary mirror"), (md, "--cutoff 2")] {
        desk.json(Layout::Threads(2), &format!("{line} --steps 2"));
        assert_says(&desk.run(Layout::Threads(1), &format!("{line} --steps 2")).stderr, &["resuming from step 2"]);
        desk.refuses(&format!("{line} --steps 4 {change}"), &[change.split(' ').next().unwrap(), "and was"]);
    }
    desk.put("in.data", fluid(0).0.replacen("1 1 0.0", "1 1 0.1", 1));
    desk.refuses(&format!("{md} --steps 4"), &["the input is in.data", "and was"]);
}
