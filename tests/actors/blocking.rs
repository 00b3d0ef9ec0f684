//! An actor that never gives its rank's thread back is named from another thread.

use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::process::{finish, limited};
use crate::common::{again, assert_says, is_rerun, uses_mpi};

struct Spinner;

impl Actor for Spinner {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Spin;

impl Handler<Spin> for Spinner {
    type Result = ();

    fn handle(&mut self, _: Spin, context: &mut Context<Self>) {
        context.notify(Spin);
    }
}

remote!(Spinner: Spin);

#[test]
fn the_watchdog_warns_and_the_stall_timeout_ends_the_job() {
    if is_rerun() {
        let job =
            Runtime::builder().stall_warning(Some(Duration::from_secs(2))).stall_timeout(Some(Duration::from_secs(3)));
        let outcome = job.run(async |world| {
            let spinners = Array::new(&world, "spinners", 4, |_| Spinner)?;
            if world.rank() == 0 {
                spinners.at(3).do_send(Spin);
            }
            Ok(())
        });
        return drop(outcome.unwrap());
    }
    let on = |transport| finish(again(limited).envs([("RANKTOR_TRANSPORT", transport), ("RANKTOR_RANKS", "2")]));
    for job in [on("threads"), on("sim")].into_iter().chain(uses_mpi().then(|| crate::common::again_under_mpirun(2))) {
        assert!(![0, 124].contains(&job.status), "{job}");
        assert_says(
            &job.stderr,
            &["warning: rank 1 has been blocked", "element 3 of array \"spinners\"", "Spinner", "3s"],
        );
    }
}
