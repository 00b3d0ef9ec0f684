//! The metrics of a job, in Prometheus's text format.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};
use serde::{Deserialize, Serialize};

use super::meters::{ActorReading, BUCKETS, HandlerTimes};
use super::traffic::Traffic;

/// What a rank reports.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankMetrics {
    pub actors: BTreeMap<String, ActorReading>,
    /// The number of lost messages, by the types of the actor and of the message.
    pub lost: Vec<((String, String), u64)>,
    pub unsent_bytes: u64,
    pub unanswered: u64,
    pub traffic: Traffic,
}

/// A metric's name without its prefix, and its help text.
type Family = (&'static str, &'static str);

const UP: Family = ("rank_up", "Whether the rank has answered this request for metrics in time.");
const HANDLED: Family = ("messages_handled_total", "Messages whose handlers have begun.");
const TIMES: Family = ("handler_seconds", "The time until a handler returns. At high rates it is sampled.");
const QUEUED: Family = ("queued_messages", "Messages that have arrived, and wait for their handlers.");
const RESTARTS: Family = ("restarts_total", "Actors that were replaced after a panic.");
const LOST: Family = ("messages_lost_total", "Messages that had no effect, and whose senders could not be told.");
const UNSENT: Family = ("unsent_bytes", "Bytes of messages that wait for credit at their sender.");
const UNANSWERED: Family = ("unanswered_requests", "Requests of the rank that have no reply yet.");
const SENT: Family = ("transport_messages_total", "Messages that the transport has carried from the rank.");
const SENT_BYTES: Family = ("transport_bytes_total", "Bytes that the transport has carried from the rank.");

#[derive(Default)]
struct Families(BTreeMap<Family, (MetricType, Vec<Metric>)>);

impl Families {
    /// The values are those of the labels `rank`, `actor` and `message`, or of the first of these.
    fn add(&mut self, family: Family, kind: MetricType, values: &[&str], set: impl FnOnce(&mut Metric)) {
        let labels = ["rank", "actor", "message"].into_iter().zip(values).map(|(name, &value)| {
            let mut label = LabelPair::default();
            label.set_name(name.into());
            label.set_value(value.into());
            label
        });
        let mut metric = Metric::from_label(labels.collect());
        set(&mut metric);
        self.0.entry(family).or_insert((kind, Vec::new())).1.push(metric);
    }

    fn counter(&mut self, family: Family, labels: &[&str], value: u64) {
        let mut counter = Counter::default();
        counter.set_value(value as f64);
        self.add(family, MetricType::COUNTER, labels, |metric| metric.set_counter(counter));
    }

    fn gauge(&mut self, family: Family, labels: &[&str], value: u64) {
        let mut gauge = Gauge::default();
        gauge.set_value(value as f64);
        self.add(family, MetricType::GAUGE, labels, |metric| metric.set_gauge(gauge));
    }

    fn histogram(&mut self, family: Family, labels: &[&str], times: &HandlerTimes) {
        let buckets = BUCKETS.into_iter().zip(times.within).map(|(bound, count)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_sample_count(times.count);
        histogram.set_sample_sum(times.total.as_secs_f64());
        histogram.set_bucket(buckets.collect());
        self.add(family, MetricType::HISTOGRAM, labels, |metric| metric.set_histogram(histogram));
    }
}

/// Takes each rank's report, or `None` if the rank has not answered.
pub(crate) fn prometheus_text(ranks: &[Option<RankMetrics>]) -> String {
    let mut families = Families::default();
    for (rank, metrics) in ranks.iter().enumerate() {
        let rank = &rank.to_string();
        families.gauge(UP, &[rank], metrics.is_some().into());
        let Some(RankMetrics { actors, lost, unsent_bytes, unanswered, traffic }) = metrics else { continue };
        for (actor, ActorReading { restarts, queued, handlers }) in actors {
            families.counter(RESTARTS, &[rank, actor], *restarts);
            families.gauge(QUEUED, &[rank, actor], *queued);
            for (message, (handled, times)) in handlers {
                families.counter(HANDLED, &[rank, actor, message], *handled);
                families.histogram(TIMES, &[rank, actor, message], times);
            }
        }
        lost.iter().for_each(|((actor, message), count)| families.counter(LOST, &[rank, actor, message], *count));
        families.gauge(UNSENT, &[rank], *unsent_bytes);
        families.gauge(UNANSWERED, &[rank], *unanswered);
        families.counter(SENT, &[rank], traffic.messages);
        families.counter(SENT_BYTES, &[rank], traffic.bytes);
    }
    let families = families.0.into_iter().map(|((name, help), (kind, metrics))| {
        let mut family = MetricFamily::default();
        family.set_name(format!("ranktor_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(metrics);
        family
    });
    TextEncoder::new().encode_to_string(&Vec::from_iter(families)).expect("each family has a name and a metric")
}
