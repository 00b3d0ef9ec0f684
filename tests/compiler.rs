//! A beginner's mistakes give a first compiler error that says what to do.

mod common;

use std::process::Command;

use common::assert_says;
use common::process::{finish, limited};

const PROGRAM: &str = r#"
use ranktor::prelude::*;

struct Worker;

impl Actor for Worker {
    type Context = Context<Self>;
}

#[derive(serde::Serialize, serde::Deserialize)] // of the reply
struct Answer;

#[derive(Message)]
#[derive(serde::Serialize, serde::Deserialize)] // of the message
#[rtype(result = "Option<Answer>")]
struct Ask;

#[derive(Message, serde::Serialize, serde::Deserialize)]
#[rtype(result = "()")]
struct Tell;

impl Handler<Ask> for Worker {
    type Result = Option<Answer>;
    fn handle(&mut self, _: Ask, _: &mut Context<Self>) -> Option<Answer> { None }
}

impl Handler<Tell> for Worker {
    type Result = ();
    fn handle(&mut self, _: Tell, _: &mut Context<Self>) {}
}

remote!(Worker: Ask, Tell);

pub fn work(world: &World) -> ranktor::Result<()> {
    Group::new(world, "workers", Worker)?.on(0).do_send(Tell);
    Grid::builder("box", [4]).build(world)?.field::<f64>("u").build().map(drop)
}
"#;

/// The libraries that a user's crate would depend on, as `--extern` takes them.
fn libraries() -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--no-run", "--test=compiler", "--locked", "--message-format=json", "--no-default-features"]);
    // The same features, so that nothing is built.
    let features =
        [("default", cfg!(feature = "default")), ("cuda", cfg!(feature = "cuda")), ("mpi", cfg!(feature = "mpi"))];
    let job = finish(cargo.args(features.iter().filter(|feature| feature.1).flat_map(|feature| ["-F", feature.0])));
    assert_eq!(job.status, 0, "{job}");
    let messages = Vec::from_iter(job.stdout.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
    Vec::from_iter(["ranktor", "actix", "serde"].map(|name| {
        let is_it =
            |message: &&serde_json::Value| message["target"]["name"] == name && message["profile"]["test"] == false;
        format!("{name}={}", messages.iter().find(is_it).unwrap()["filenames"][0].as_str().unwrap())
    }))
}

#[test]
fn each_mistake_is_named_with_its_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let libraries = libraries();
    let compile = |source: &str| {
        std::fs::write(folder.path().join("user.rs"), source).unwrap();
        let mut rustc = limited("rustc");
        rustc.args(["user.rs", "--edition=2024", "--crate-type=lib", "--emit=metadata"]).current_dir(&folder);
        let others = std::path::Path::new(libraries[0].split_once('=').unwrap().1).parent().unwrap();
        finish(rustc.args(libraries.iter().flat_map(|library| ["--extern", library])).arg("-L").arg(others))
    };
    let right = compile(PROGRAM);
    assert_eq!((right.status, &*right.stderr), (0, ""));
    let serde = "#[derive(serde::Serialize, serde::Deserialize)] // of the";
    for (old, new, words) in [
        ("remote!(Worker: Ask, Tell);", "", ["`Worker` cannot receive", "`remote!(Worker: "]),
        ("Ask, Tell);", "Ask);", ["does not accept `Tell`", "`remote!(Worker: .., Tell);`"]),
        (&format!("{serde} message"), "", ["`Ask` or its reply cannot travel", "derive `Message`, `Serialize`"]),
        (&format!("{serde} reply"), "", ["`Ask` or its reply cannot travel", "the type in its `rtype`"]),
        ("::<f64>", "::<String>", ["`String` is not plain data", "bytemuck::Pod"]),
    ] {
        let said = compile(&PROGRAM.replace(old, new)).stderr;
        assert_says(&said.split("error[").nth(1).unwrap_or(&said), &words);
    }
}
