//! The life of one rank, on a thread of its own.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::thread::JoinHandle;

use actix::System;

use super::{Home, Node, World};
use crate::bridge::{Progress, on_park};
use crate::error::{BoxError, Error, Result, error};
use crate::transport::Transport;

/// As much as a main thread usually has, since the closure stands in for `main`.
const STACK: usize = 8 << 20;

/// The user's closure.
pub(super) trait Main<T>: AsyncFn(World) -> Result<T, BoxError> + Send + Sync + 'static {}
impl<T, F: AsyncFn(World) -> Result<T, BoxError> + Send + Sync + 'static> Main<T> for F {}

/// The thread is a fresh one, since actix cannot start inside another runtime. If it or its result is `None`, the job
/// has failed.
pub(super) fn spawn<T: Send + 'static>(
    home: Arc<Home>,
    connect: impl FnOnce() -> Box<dyn Transport> + Send + 'static,
    main: Arc<impl Main<T>>,
) -> Option<JoinHandle<Option<T>>> {
    let (running, own) = (home.job.enter(), home.clone());
    let thread = std::thread::Builder::new().name(format!("rank {}", home.rank)).stack_size(STACK).spawn(move || {
        let _running = running;
        let outcome = catch_unwind(AssertUnwindSafe(|| run(Node::new(own.clone(), connect()), main)));
        Node::set_current(None);
        outcome.unwrap_or_else(|_| Err(error!(Panic, "its thread panicked"))).map_err(|error| own.fail(error)).ok()
    });
    thread.map_err(|cause| home.fail(error!(Launch, "cannot start its thread: {cause}; use fewer ranks"))).ok()
}

fn run<T: 'static>(node: Rc<Node>, main: Arc<impl Main<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(|| Node::current().iter().for_each(|node| on_park(node)))
        .build()
        .map_err(|cause| error!(Launch, "cannot start its runtime: {cause}; use fewer ranks"))?;
    Node::set_current(Some(node.clone()));
    let runner = System::with_tokio_rt(|| runtime);
    let system = System::current();
    node.home.register(system.id());

    let result = runner.block_on(serve(node.clone(), main)).inspect_err(|error| node.home.fail(error.clone()));

    // Stopping the system stops its other arbiters, and meanwhile the actors let go here stop as actix would have them.
    node.release_actors();
    system.stop();
    let _exit_code = runner.run_with_code();
    node.home.unregister(system.id());
    if node.home.job.failure().is_none() {
        node.bridge().close();
    }
    let unfinished = node.bridge().abandon();
    drop(unfinished);
    result
}

async fn serve<T: 'static>(node: Rc<Node>, main: Arc<impl Main<T>>) -> Result<T> {
    actix::spawn(Progress::new(node.clone()));
    let world = World::new(node.clone());
    // A task is woken at less cost than the future of `block_on`.
    let mut life = actix::spawn(async move {
        let value = main(world.clone()).await.map_err(Error::from_closure)?;
        world.end().await?;
        world.node().bridge().check_nothing_is_held().map(|()| value)
    });
    let mut failed = pin!(node.home.job.failed());
    let result = poll_fn(|cx| match failed.as_mut().poll(cx) {
        Poll::Ready(()) => Poll::Ready(Ok(Err(Error::ended()))),
        Poll::Pending => pin!(&mut life).poll(cx),
    });
    let result = result.await.unwrap_or_else(|_| Err(error!(Panic, "its closure panicked")));
    life.abort();
    result
}
