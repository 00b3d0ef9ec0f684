//! Runs the [waves](super::waves) that tell when the whole job is quiescent, for the calls that wait for that.

use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::collectives::Caller;
use super::waves::{Wave, Waves};
use super::wire::{PieceKind, Port};
use crate::observe::{Relevance, Wait};

pub(crate) struct Quiescence {
    pub waves: Waves,
    callers: VecDeque<(Rc<Caller>, oneshot::Sender<()>)>,
    /// When a wave last advanced on this rank, by its `WaitClock`.
    last_moved: u64,
}

impl Quiescence {
    pub fn new(waves: Waves) -> Self {
        Self { waves, callers: VecDeque::new(), last_moved: 0 }
    }

    /// Joins the next round of waves. All ranks must call this equally often.
    pub fn join(&mut self, port: &mut Port, caller: Rc<Caller>) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.callers.push_back((caller, sender));
        self.last_moved = port.status.clock.now();
        self.waves.ask();
        port.wake();
        receiver
    }

    /// Reports this rank's counts. The wave must be due, and the rank idle.
    pub fn report(&mut self, port: &mut Port) {
        self.waves.report(port.counts);
        self.advance(port);
    }

    pub fn receive(&mut self, port: &mut Port, wave: Wave) {
        self.waves.receive(wave);
        self.advance(port);
    }

    fn advance(&mut self, port: &mut Port) {
        let is_quiet = std::mem::take(&mut self.waves.has_ended);
        self.waves.outgoing.drain(..).for_each(|(to, wave)| port.send_control(to, PieceKind::Wave, 0, &wave));
        // An embedded rank returns to its program now, and its children poll until they have the verdict.
        if is_quiet && port.status.is_embedded {
            port.links.flush_all();
            self.waves.children.iter().for_each(|&child| port.links.transport().flush_blocking(child));
        }
        self.last_moved = port.status.clock.now();
        if let Some((_, waiter)) = self.callers.pop_front_if(|_| is_quiet) {
            let _may_have_left = waiter.send(());
        }
        port.wake();
    }

    /// Returns the time since which a wave has waited for this rank alone, if one does.
    pub fn blocking(&self) -> Option<u64> {
        self.waves.is_due().then_some(self.last_moved)
    }

    /// Returns the oldest caller's wait. It is marked as expected, because a busy job may take any time to become
    /// quiescent. Only the rank that blocks a wave has a cause to report.
    pub fn waiting(&self) -> Option<Wait> {
        self.callers.front().map(|(caller, _)| Wait {
            text: format!("{}, and waits until the job is quiet", caller.signature()),
            since: self.last_moved,
            relevance: Relevance::Expected,
        })
    }
}
