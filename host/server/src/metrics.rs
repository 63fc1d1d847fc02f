//! Figures for Prometheus. Anybody may read them, so none names a tenant.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::App;

/// Counters by the value of one label.
type Counters<T> = Family<[(&'static str, T); 1], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    requests: Counters<u16>,
    jobs: Counters<&'static str>,
    callbacks: Counters<&'static str>,
    job_seconds: Histogram,
    written_bytes: Counter,
    gauges: [Gauge; 5],
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("howdah"),
            requests: Family::default(),
            jobs: Family::default(),
            callbacks: Family::default(),
            job_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 12)),
            written_bytes: Counter::default(),
            gauges: Default::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Requests, by status code", metrics.requests.clone());
        registry.register("jobs", "Jobs that have ended, by status", metrics.jobs.clone());
        registry.register("callbacks", "Tries of callbacks, by outcome", metrics.callbacks.clone());
        registry.register("job_seconds", "How long jobs ran", metrics.job_seconds.clone());
        registry.register(
            "job_bytes",
            "Bytes that ended jobs wrote or passed over",
            metrics.written_bytes.clone(),
        );
        let gauges = [
            ("jobs_running", "Jobs that run now"),
            ("handles_open", "Handles that are open"),
            ("callbacks_waiting", "Callbacks that are still to be made"),
            ("tenant_memory_bytes", "What counts against tenant-memory"),
            ("tasks", "Tasks in the async runtime"),
        ];
        for ((name, help), gauge) in gauges.into_iter().zip(&metrics.gauges) {
            registry.register(name, help, gauge.clone());
        }
        metrics
    }

    pub fn count_request(&self, code: u16) {
        self.requests.get_or_create(&[("code", code)]).inc();
    }

    pub fn count_job(&self, has_succeeded: bool, time: Duration, bytes: u64) {
        self.jobs
            .get_or_create(&[("status", if has_succeeded { "success" } else { "failure" })])
            .inc();
        self.job_seconds.observe(time.as_secs_f64());
        self.written_bytes.inc_by(bytes);
    }

    pub fn count_callback(&self, outcome: &'static str) {
        self.callbacks.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn report(&self, app: &App) -> String {
        let figures = [
            app.jobs.count(),
            app.handles.count(),
            app.outbox.count(),
            app.site().host.tenant_memory_used() as usize,
            tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        ];
        for (gauge, figure) in self.gauges.iter().zip(figures) {
            gauge.set(figure as i64);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .map_or_else(|error| format!("# {error}"), |()| text)
    }
}
