//! The `embedded` example's library, inside C programs that use MPI themselves.

use crate::common::process::{Finished, finish, limited, mpirun};
use crate::common::{alone, assert_says};
use crate::program::{Desk, examples};

const HOST: &str = include_str!("../../examples/embedded/host.c");

fn build_and_run(source: &str, ranks: usize, shared: &str) -> Finished {
    let desk = Desk::new();
    let _turn = alone();
    desk.put("host.c", source);
    let mut compiler = limited("mpicc");
    compiler.args(["-Wall", "-Werror", "-o"]).args([desk.path("host"), desk.path("host.c")]);
    let built = finish(compiler.arg("-L").arg(examples()).arg("-lembedded"));
    assert_eq!(built.status, 0, "{built}");
    finish(mpirun(ranks, desk.path("host")).env("LD_LIBRARY_PATH", examples()).env("RANKTOR_SHARED_MEMORY", shared))
}

#[test]
fn half_of_a_c_program_s_ranks_keep_a_field_between_calls_and_all_go_on_using_mpi() {
    let steps: String = (1..=25).map(|step| format!("step {step}: the 1 is in cell {}\n", step % 10)).collect();
    for (ranks, shared) in [(2, "on"), (6, "on"), (6, "off")] {
        let job = build_and_run(HOST, ranks, shared);
        let due = format!("{steps}the ranks add up to {}\n", ranks * (ranks - 1) / 2);
        assert_eq!((job.status, &job.stdout), (0, &due), "{job}");
    }
}

#[test]
fn a_host_s_mistakes_are_named_and_harm_nothing() {
    let declarations = HOST.split_once("int main").unwrap().0;
    let main = "int main(void) {
        MPI_Init(NULL, NULL);
        #ifdef OPEN_MPI
        const int wrong = 12345;
        #else // MPICH itself ends the job at a number that it does not know.
        const int wrong = 0;
        #endif
        int refused = drift_start(MPI_Comm_c2f(MPI_COMM_NULL), 10) + drift_start(wrong, 10);
        if (drift_start(MPI_Comm_c2f(MPI_COMM_WORLD), 10)) return 1;
        MPI_Finalize();
        return refused + drift_finish() + drift_start(0, 10) != 4;
    }";
    let job = build_and_run(&format!("{declarations}{main}"), 2, "on");
    assert_eq!(job.status, 0, "{job}");
    assert_eq!(job.stderr.matches("it is no communicator").count(), 4, "{job}");
    assert_says(&job.stderr, &["call its `finish` first", "cannot start again"]);
}
