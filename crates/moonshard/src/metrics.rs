//! The Prometheus exposition. Shards count in cells of their own, which a scrape only reads.

use std::sync::Arc;

use metrics::{counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;
use shards::{Counter, Engine, Quota, Tenant};

const COUNTERS: [(Counter, &str, &str); 7] = [
    (Counter::Requests, "moonshard_requests_total", "Requests answered."),
    (Counter::Forwarded, "moonshard_forwarded_total", "Times that a request went to a shard's inbox."),
    (Counter::ScriptCalls, "moonshard_script_calls_total", "Scripts and functions run."),
    (Counter::ScriptKills, "moonshard_script_kills_total", "Scripts stopped by request or by a limit."),
    (Counter::ScriptReruns, "moonshard_script_reruns_total", "Scripts run again to take more slices."),
    (Counter::ExpiredKeys, "moonshard_expired_keys_total", "Keys removed at their deadline."),
    (Counter::EvictedKeys, "moonshard_evicted_keys_total", "Keys removed for maxmemory."),
];

pub(crate) struct Metrics {
    engine: Arc<Engine>,
}

impl Metrics {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine }
    }

    /// Each scrape fills a new recorder, so that a series lasts no longer than what it describes.
    pub(crate) fn render(&self) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&recorder, || {
            describe_gauge!("moonshard_build_info", "Always 1, labelled with the version.");
            gauge!("moonshard_build_info", "version" => crate::VERSION).set(1);
            self.engine.tenants().iter().for_each(|tenant| record_tenant(tenant));
        });
        recorder.handle().render()
    }
}

fn record_tenant(tenant: &Tenant) {
    let (labels, totals) = ([("tenant", tenant.name().to_owned())], tenant.totals());
    for (counter, name, help) in COUNTERS {
        describe_counter!(name, help);
        counter!(name, &labels).absolute(totals[counter]);
    }
    describe_counter!("moonshard_errors_total", "Error replies.");
    counter!("moonshard_errors_total", &labels).absolute(totals.errors.values().sum());
    describe_counter!(
        "moonshard_quota_refusals_total",
        "Requests, scripts and connections refused or ended, by quota."
    );
    for (quota, name) in Quota::ALL {
        let labels = [labels[0].clone(), ("quota", name.into())];
        counter!("moonshard_quota_refusals_total", &labels).absolute(totals.refusals(quota));
    }
    let keys = (0..keyspace::DATABASES).map(|database| tenant.database_size(database).keys).sum();
    let gauges = [
        ("moonshard_memory_bytes", "What the tenant's data takes.", tenant.memory_bytes()),
        ("moonshard_keys", "Keys in all databases.", keys),
        ("moonshard_connections", "Open connections.", tenant.clients().len()),
    ];
    for (name, help, value) in gauges {
        describe_gauge!(name, help);
        gauge!(name, &labels).set(value as f64);
    }
}
