//! Five kernels on any rank's device, joined by events: z = ln((a + exp(b)) * (2 * c)).
//!
//! The example shows a device as a queue of work. Rank 0 issues all copies and kernels without waiting for any, and the
//! device runs each when its inputs are ready. The rank that has the device needs no code for it.

#[path = "common/mod.rs"]
mod common;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Computes z = ln((a + exp(b)) * (2 * c)) on a rank's device, which is its GPU if it has one.
#[derive(Parser)]
#[command(name = "pipeline")]
struct Flags {
    /// The .npy files of a, b and c: one axis each, equally long [default: a million made-up numbers]
    #[arg(value_names = ["A", "B", "C"], num_args = 3, action = clap::ArgAction::Set)]
    inputs: Vec<PathBuf>,
    /// The rank whose device does the work
    #[arg(long, value_name = "RANK", default_value_t = 0)]
    on: usize,
    /// Write z to this .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: common::flags::Common,
}

#[derive(Serialize, Deserialize)]
enum Formula {
    Exp(Buffer<f32>),
    Sum(Buffer<f32>, Buffer<f32>),
    Twice(Buffer<f32>),
    Product(Buffer<f32>, Buffer<f32>),
    Ln(Buffer<f32>),
}

/// Sets a buffer to a formula.
#[derive(Serialize, Deserialize)]
struct Stage(Buffer<f32>, Formula);

impl Kernel<1> for Stage {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        let value = match &self.1 {
            Formula::Exp(x) => c.get(x, [0]).exp(),
            Formula::Sum(x, y) => c.get(x, [0]) + c.get(y, [0]),
            Formula::Twice(x) => 2.0 * c.get(x, [0]),
            Formula::Product(x, y) => c.get(x, [0]) * c.get(y, [0]),
            Formula::Ln(x) => c.get(x, [0]).ln(),
        };
        c.set(&self.0, value);
    }
}

remote_kernel!(Stage);

fn load(paths: &[PathBuf]) -> Result<Vec<Bulk<f32>>, BoxError> {
    if paths.is_empty() {
        return Ok((1..=3)
            .map(|array| (0..1_000_000).map(|at| 1.0 + (at * array % 1000) as f32 / 500.0).collect())
            .collect());
    }
    let mut arrays: Vec<Bulk<f32>> = Vec::new();
    for path in paths {
        let array = ranktor::read_npy(path)?;
        let name = path.display();
        let &[length] = array.shape() else {
            return Err(format!("{name} has the shape {:?}; it needs one axis", array.shape()).into());
        };
        if let Some(first) = arrays.first().filter(|first| first.len() != length) {
            return Err(format!("{name} has {length} numbers, and {} has {}", paths[0].display(), first.len()).into());
        }
        arrays.push(array.into_raw_vec_and_offset().0.into());
    }
    Ok(arrays)
}

async fn drive(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let device = Device::on(world, flags.on);
    let info = device.info().await?;
    flags.out.iter().try_for_each(|path| common::flags::check_writable(path))?;
    let inputs = load(&flags.inputs)?;
    let length = inputs[0].len();
    let start = Instant::now();

    // Each stage overwrites one of its inputs, so three buffers are enough.
    let [a, b, c] = [(); 3].map(|()| device.alloc::<f32>(length));
    let has = [&a, &b, &c].into_iter().zip(inputs).map(|(buffer, data)| buffer.write(0, data)).collect::<Vec<_>>();
    // The buffers' dependencies alone would impose this order too. Events can also order work that shares no buffer.
    let stage = |to: &Buffer<f32>, formula, after: &[&Event]| {
        device.launch(Stage(to.clone(), formula)).after(&Event::all(after.iter().copied())).enqueue()
    };
    let exp = stage(&b, Formula::Exp(b.clone()), &[&has[1]]);
    let sum = stage(&a, Formula::Sum(a.clone(), b.clone()), &[&has[0], &exp]);
    let twice = stage(&c, Formula::Twice(c.clone()), &[&has[2]]);
    let product = stage(&a, Formula::Product(a.clone(), c.clone()), &[&sum, &twice]);
    let done = stage(&a, Formula::Ln(a.clone()), &[&product]);
    let z = a.read(..);

    let issued = start.elapsed();
    let enqueued = done.enqueued().await.map(|()| start.elapsed())?;
    let z = z.await?;
    let finished = start.elapsed();
    flags.out.iter().try_for_each(|path| ranktor::write_npy(path, &[length], &z))?;

    let [issue_s, enqueue_s, finish_s] = [issued, enqueued, finished].map(|time| time.as_secs_f64());
    let figures = json!({ "length": length, "device": info.kind.to_string(), "issue_s": issue_s, "enqueue_s": enqueue_s, "finish_s": finish_s });
    let summary = format!(
        "{length} numbers on rank {} ({}): issued after {issued:.1?}, enqueued after {enqueued:.1?}, finished after {finished:.1?}",
        flags.on, info.kind
    );
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let runtime = flags.common.runtime();
    runtime.run(async move |world| if world.rank() == 0 { drive(&world, &flags).await } else { Ok(()) }).map(drop)
}
