//! What the server counts, and shows to Prometheus.

use hyper::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::status::Status;

pub(super) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub(super) struct Metrics {
    pub(super) connections: Counter,
    pub(super) evictions: Counter,
    pub(super) failures: Counter,
    /// By the first digit of the status, from 2.
    responses: [Counter; 4],
}

impl Metrics {
    pub(super) fn count_response(&self, status: StatusCode) {
        self.responses.get(usize::from(status.as_u16() / 100 - 2)).map(Counter::inc);
    }

    pub(super) fn encode(&self, status: &Status) -> String {
        let mut registry = Registry::with_prefix("mockingbird");
        let responses = Family::<_, Counter>::default();
        for (class, count) in ["2xx", "3xx", "4xx", "5xx"].into_iter().zip(&self.responses) {
            responses.get_or_create(&[("status", class)]).inc_by(count.get());
        }
        registry.register("responses", "Answers on the public port", responses);
        for (name, help, counter) in [
            ("connections", "Connections accepted", &self.connections),
            ("evictions", "Connections closed to make room", &self.evictions),
            ("failures", "Failed tries at publishing, mirroring or loading", &self.failures),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, value) in status.gauges() {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text).unwrap_or_default()
    }
}
