//! Counts the words of text files.
//!
//! The example shows a group of actors that share a table. Every rank reads some of the text, and feeds each word to
//! the one actor that owns it. `feed` applies backpressure to the reader, and `quiet` waits until all is counted.

#[path = "../common/mod.rs"]
mod common;
mod text;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

use clap::Parser;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Counts the words of UTF-8 text files. Words are what lies between white space.
#[derive(Parser)]
#[command(name = "wordcount")]
struct Flags {
    /// The files [default: this program's own source]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: common::flags::Common,
}

/// The counts of the words that this rank owns.
#[derive(Default)]
struct Tally(HashMap<String, u64>);

impl Actor for Tally {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Count(String, u64);

impl Handler<Count> for Tally {
    type Result = ();
    fn handle(&mut self, Count(word, times): Count, _: &mut Context<Self>) {
        *self.0.entry(word).or_default() += times;
    }
}

#[derive(Message)]
#[rtype(result = "Summary")]
struct Summarise;

impl Handler<Summarise> for Tally {
    type Result = Summary;
    fn handle(&mut self, _: Summarise, _: &mut Context<Self>) -> Summary {
        Summary { words: self.0.values().sum(), distinct: self.0.len(), top: top_ten(self.0.drain().collect()) }
    }
}

remote!(Tally: Count);

#[derive(MessageResponse, Serialize, Deserialize)]
struct Summary {
    words: u64,
    distinct: usize,
    top: Vec<(String, u64)>,
}

impl Summary {
    /// No word has two owners, so the counts need no adding.
    fn merge(self, other: Self) -> Self {
        let top = top_ten([self.top, other.top].concat());
        Self { words: self.words + other.words, distinct: self.distinct + other.distinct, top }
    }
}

fn top_ten(mut counts: Vec<(String, u64)>) -> Vec<(String, u64)> {
    counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    counts.truncate(10);
    counts
}

async fn count(text: &str, tallies: &Group<Tally>, ranks: usize) -> ranktor::Result<()> {
    let mut counts = HashMap::<&str, u64>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    for (word, times) in counts {
        let owner = BuildHasherDefault::<DefaultHasher>::new().hash_one(word) as usize % ranks;
        tallies.on(owner).feed(Count(word.to_owned(), times)).await?;
    }
    Ok(())
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let runtime = flags.common.runtime();
    let job = runtime.run(async move |world| {
        let tallies = Group::new(&world, "tallies", Tally::default())?;
        if flags.files.is_empty() && world.rank() == 0 {
            count(include_str!("main.rs"), &tallies, world.size()).await?;
        }
        for piece in text::pieces(&flags.files)?.skip(world.rank()).step_by(world.size()) {
            count(&piece.read()?, &tallies, world.size()).await?;
        }
        world.quiet().await?;

        let own = tallies.local().send(Summarise).await?;
        let all = world.all_reduce(own, Summary::merge).await?;
        let table: String = all.top.iter().map(|(word, times)| format!("\n{times:>12}  {word}")).collect();
        let summary = format!("{} words, {} distinct{table}", all.words, all.distinct);
        Ok(flags.common.report(&world, json!(all), &summary)?)
    });
    job.map(drop)
}
