//! Metrics, statistics with no trace, and what goes to a `tracing` subscriber.

use std::time::Duration;

use ranktor::prelude::*;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::common::process::{finish, limited};
use crate::common::{self, assert_says, on, scaled, simulated, simulator};
use crate::counter::*;

/// Adds up the samples of a metric that have all these words.
fn sum(text: &str, name: &str, words: &[&str]) -> f64 {
    let lines = text.lines().filter(|line| line.starts_with(&format!("ranktor_{name}{{")));
    let lines = lines.filter(|line| words.iter().all(|word| line.contains(word)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn one_rank_gets_the_counts_of_all() {
    on(&[1, 3]).seeds(20).passes(async |world| {
        let member = Group::supervised(&world, "members", |_| Counter::default())?.on(0);
        let element = Array::new(&world, "elements", 1, |_| Counter::default())?.at(0);
        let published = world.publish(Counter::default().start());
        let entities = counters(1).build(&world)?;
        let count = scaled(&world, 5000, 20);
        for number in 0..count {
            [member, element, published].iter().for_each(|counter| counter.do_send(Numbered(world.rank(), number)));
            entities.at("a").do_send(Numbered(world.rank(), number))?;
        }
        world.quiet().await?;
        assert!(member.send(AddNow(1, How::ThenPanic)).await.is_err());
        assert!(add(&entities, "a", 1, How::ThenPanic).await.is_err());
        published.send(AddNow(1, How::ThenStop)).await?;
        published.do_send(Total());
        world.quiet().await?;
        if world.rank() == world.size() - 1 {
            let text = &world.metrics().await?;
            let ranks = world.size() as f64;
            let numbered = [r#"actor="Counter""#, r#"message="Numbered""#];
            assert_eq!(sum(text, "rank_up", &[]), ranks);
            assert_eq!(sum(text, "messages_handled_total", &numbered), 4.0 * count as f64 * ranks);
            assert_eq!(sum(text, "restarts_total", &[]), 2.0 * ranks);
            assert_eq!(sum(text, "messages_lost_total", &["Total"]), ranks);
            assert_eq!(sum(text, "queued_messages", &[]), 0.0);
            assert!(sum(text, "handler_seconds_count", &numbered) >= 2.0 * count as f64 * ranks);
            let file = tempfile::NamedTempFile::new()?;
            std::fs::write(&file, text)?;
            if world.seed() == 0 {
                let checked = finish(limited("sh").args(["-c", r#"promtool check metrics <"$0""#]).arg(file.path()));
                assert_eq!(checked.status, 0, "{checked}");
            }
        }
        Ok(())
    });
}

#[test]
fn queue_depths_count_inboxes_elements_and_entities_and_a_lost_rank_is_down() {
    let job = async |world: World| {
        let member = Group::new(&world, "members", Counter::default())?.on(1);
        let element = Array::new(&world, "elements", 3, |_| Counter::default())?.at(1);
        let entities = counters(1).build(&world)?;
        let key = (0..).map(|number| number.to_string()).find(|key| entities.rank_of(key) == 1).unwrap();
        if world.rank() == 0 {
            common::sleep_ms(1).await;
            for _ in 0..100 {
                [member, element].iter().for_each(|counter| counter.do_send(AddAtomic(1)));
                entities.at(&key).do_send(AddAtomic(1))?;
            }
            common::sleep_ms(10).await;
            let text = &world.metrics().await?;
            let queued = sum(text, "queued_messages", &[r#"rank="1""#]);
            assert!(queued > 240.0 && queued + sum(text, "messages_handled_total", &[]) == 300.0, "{text}");
            assert_eq!([sum(text, "rank_up", &[]), sum(text, "rank_up", &[r#"rank="2""#])], [2.0, 0.0]);
            return Err("checked".into());
        }
        Ok(())
    };
    let outcome = simulated(move || simulator(3).lose(2, Duration::from_millis(5)..=Duration::from_millis(5)).run(job));
    common::assert_fails(outcome, ErrorKind::Application, &["checked"]);
}

async fn chatter(world: World) -> Result<(), BoxError> {
    let member = Group::supervised(&world, "members", |_| Counter::default())?.on(1);
    if world.rank() == 0 {
        (0..3000).for_each(|number| member.do_send(Numbered(0, number)));
        assert!(member.send(AddNow(1, How::ThenPanic)).await.is_err());
    }
    Ok(())
}

#[test]
fn statistics_count_every_message_and_warnings_reach_standard_error() {
    if common::is_rerun() {
        return Runtime::builder().ranks(2).stats(true).run(chatter).map(drop).unwrap();
    }
    let job = finish(&mut common::again(limited));
    let row = |name| job.stderr.lines().find(|line| line.ends_with(name)).unwrap().split_whitespace().take(2);
    assert!(row("Counter, Numbered").eq(["handler", "3000"]) && row("::Numbered").eq(["send", "3000"]), "{job}");
    assert_says(&job.stderr, &["ranktor: warning: rank 1: `Counter`, handling `AddNow`"]);
}

#[test]
fn a_subscriber_gets_the_warnings_and_a_span_for_each_handler() {
    if common::is_rerun() {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_span_events(FmtSpan::CLOSE).init();
        return Runtime::builder().ranks(2).run(chatter).map(drop).unwrap();
    }
    let job = finish(&mut common::again(limited));
    assert_eq!(job.stdout.matches(r#"handler{actor="Counter" of="Numbered" rank=1 sender=0}"#).count(), 3000, "{job}");
    assert_says(&job.stdout, &["WARN ranktor: rank 1: `Counter`, handling `AddNow`"]);
    assert!(!job.stderr.contains("warning"), "{job}");
}
