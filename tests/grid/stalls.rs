//! Ranks that do not make the same calls on a grid.

use std::time::Duration;

use ranktor::prelude::*;

use crate::common::{assert_fails, line_after, on, simulated, simulator, sleep_ms};

fn line(world: &World, name: &str) -> ranktor::Result<Field<u8, 1>> {
    Grid::builder(name, [3000]).build(world)?.field("u").build()
}

#[test]
fn a_save_on_some_ranks_ends_the_job_when_the_others_have_returned() {
    let words = ["saves field \"u\"", &line_after(5), "rank 1 has returned"];
    on(&[2]).fails(ErrorKind::Mismatch, &words, async |world| {
        let u = line(&world, "line")?;
        let folder = tempfile::tempdir()?;
        if world.rank() == 0 {
            u.save(folder.path().join("u.npy")).await?;
        }
        Ok(())
    });
}

#[test]
fn an_exchange_names_only_the_neighbour_that_is_late() {
    let late = format!("rank 1 exchanges field \"u\" of grid \"line\" at {}, and waits for rank 2", line_after(5));
    let job = on(&[3]).with(|job| job.stall_timeout(Duration::from_millis(500)));
    job.fails(ErrorKind::Stall, &[&late], async |world| {
        let u = line(&world, "line")?;
        sleep_ms(if world.rank() == 2 { 1_000_000 } else { 0 }).await;
        Ok(u.exchange().await?)
    });
}

#[test]
fn a_misspelt_name_shows_in_the_simulator_s_report() {
    let job = async |world: World| Ok(line(&world, ["line", "lien"][world.rank()])?.exchange().await?);
    let words = ["rank 0 exchanges field \"u\" of grid \"line\"", "rank 1 exchanges field \"u\" of grid \"lien\""];
    assert_fails(simulated(move || simulator(2).run(job)), ErrorKind::Stall, &words);
}
