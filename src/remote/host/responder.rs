//! What the handlers of an actor need in order to reply, and to be observed.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;

use crate::base::{Error, HandlerNames, Rank, Result, contained_panic, lock};
use crate::bridge::{ActorId, ActorType, Address, Bridge, ListedMessage, Parcel, RequestId, Unfinished};
use crate::observe::{Activity, ActorMeters, HandlerMeter};
use crate::rank::RankHandle;

/// Takes an actor's successful replies instead of the bridge, to send them later.
pub(crate) trait ReplyHolder: Send + Sync {
    fn hold(&self, to: Rank, request: RequestId, reply: Parcel);

    /// Called when a handler's future has ended, if its message asked for no reply.
    fn hold_unanswered(&self, method: u16);
}

pub(crate) struct Responder {
    pub handle: Arc<RankHandle>,
    pub actor: ActorId,
    pub unfinished: Arc<Unfinished>,
    pub meters: Arc<ActorMeters>,
    /// The handlers of `meters`, which every message reaches sooner from here.
    handler_meters: Arc<[HandlerMeter]>,
    /// The text that a trace appends to the names of the handlers, or `None` if they are not recorded.
    pub trace_suffix: Option<String>,
    pub holder: Option<Arc<dyn ReplyHolder>>,
    /// The panic that ended the previous instance of a supervised actor.
    last_panic: Mutex<Option<Error>>,
}

impl Responder {
    /// `is_shared` says that the handlers may run on other threads than the rank's.
    pub fn new(
        handle: &Arc<RankHandle>,
        actor: ActorId,
        of: ActorType,
        is_shared: bool,
        unfinished: Arc<Unfinished>,
    ) -> Self {
        let names = of.messages.iter().filter(|_| !of.is_built_in()).map(|listed| &listed.names);
        let meters = handle.meters.of(of.name, is_shared, names);
        Self {
            handle: handle.clone(),
            actor,
            unfinished,
            handler_meters: meters.handlers.clone(),
            meters,
            trace_suffix: None,
            holder: None,
            last_panic: None.into(),
        }
    }

    /// Returns a responder for another element of the same array, or another entity.
    pub fn sibling(&self) -> Self {
        Self {
            handle: self.handle.clone(),
            actor: self.actor,
            unfinished: self.unfinished.clone(),
            meters: self.meters.clone(),
            handler_meters: self.handler_meters.clone(),
            trace_suffix: self.trace_suffix.clone(),
            holder: None,
            last_panic: None.into(),
        }
    }

    #[inline]
    pub fn reply(&self, to: Rank, request: RequestId, reply: Result<Parcel>) {
        match (&self.holder, reply) {
            (Some(holder), Ok(reply)) => holder.hold(to, request, reply),
            (_, reply) => self.handle.with_bridge(move |bridge| bridge.outbound.reply(to, request, reply)),
        }
    }

    /// Replies with the reason why the actor has ended in the middle of a request.
    #[cold]
    pub(super) fn reply_stopped(&self, to: Rank, request: RequestId) {
        let address = Address::new(self.handle.rank, self.actor);
        let panic = lock(&self.last_panic).clone();
        self.handle.with_bridge(move |Bridge { outbound, .. }| {
            outbound.reply(to, request, Err(panic.unwrap_or_else(|| outbound.stopped(address))));
        });
    }

    /// Fails the request of a handler that is panicking, if the panic is contained. Any other panic ends the job, and
    /// an error reply might be reported as the cause instead.
    #[cold]
    pub(super) fn refuse_panicked(&self, to: Rank, request: Option<RequestId>) {
        if let Some((request, panic)) = request.zip(contained_panic()) {
            self.reply(to, request, Err(panic.on_rank(self.handle.rank.0)));
        }
    }

    /// Records why a supervised instance has ended: for this panic, or because it stopped itself.
    pub fn note_end(&self, panic: Option<&Error>) {
        *lock(&self.last_panic) = panic.cloned();
    }

    pub fn count_restart(&self) {
        self.meters.restarts.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns `None` for a built-in actor.
    #[inline(always)]
    pub(super) fn meter(&self, method: u16) -> Option<&HandlerMeter> {
        self.handler_meters.get(ListedMessage::index(method))
    }

    /// Counts a message. Returns a guard for the time of its handler, if anything wants to know that.
    #[inline(always)]
    pub(super) fn observe<'a>(
        &'a self,
        meter: Option<&'a HandlerMeter>,
        sender: Rank,
        names: HandlerNames,
    ) -> Option<Box<Observation<'a>>> {
        let meter = meter.filter(|meter| meter.count());
        let is_wanted = meter.is_some() || self.trace_suffix.is_some() || LevelFilter::current() >= LevelFilter::DEBUG;
        is_wanted.then(|| Observation::new(self, meter, sender, names))
    }

    /// Returns a command that makes the actor read its inbox again, after the other actors have run.
    pub fn resume_later(&self) -> impl FnOnce(&mut Bridge) + Send + use<> {
        let actor = self.actor;
        move |bridge| bridge.inbound.resume_later(&mut bridge.outbound.port, actor)
    }
}

/// Records a handler when it ends, even by a panic. Otherwise every later arrow of its flow in a trace would be off by
/// one.
pub(super) struct Observation<'a> {
    responder: &'a Responder,
    meter: Option<&'a HandlerMeter>,
    sender: Rank,
    names: HandlerNames,
    _span: EnteredSpan,
    start: Instant,
}

impl<'a> Observation<'a> {
    #[cold]
    fn new(responder: &'a Responder, meter: Option<&'a HandlerMeter>, sender: Rank, names: HandlerNames) -> Box<Self> {
        let rank = responder.handle.rank.0;
        let span =
            tracing::debug_span!(target: "ranktor", "handler", actor = names.0, of = names.1, rank, sender = sender.0);
        Box::new(Self { responder, meter, sender, names, _span: span.entered(), start: Instant::now() })
    }
}

impl Drop for Observation<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let Responder { handle, trace_suffix, .. } = self.responder;
        self.meter.inspect(|meter| meter.add_sample(self.start));
        if let Some((recorder, suffix)) = handle.recorder().zip(trace_suffix.as_ref()) {
            let (actor, message) = self.names;
            let flow = (self.sender, handle.rank, self.responder.actor.0);
            recorder.record(Activity::Handler, &format_args!("{actor}, {message}{suffix}"), self.start, Some(flow));
        }
    }
}
