//! Benchmarks of the real binary over loopback, most of them beside Redis and Valkey.
//!
//! `cargo bench --bench scenarios -- NAME [FILTER]` runs one, and with no name they are listed. The peers
//! and `redis-benchmark` are found on the `PATH`. `MOONSHARD` names another build to measure.

mod bullmq;
mod chart;
mod families;
mod latency;
mod load;
mod memory;
mod persistence;
mod replication;
mod replier;
mod report;
mod scale;
mod scrapes;
mod server;
mod soak;
mod tenants;
#[path = "../workload.rs"]
mod workload;
mod workloads;

/// Gets the words that follow its name.
type Scenario = fn(&[String]);

const SCENARIOS: &[(&str, &str, Scenario)] = &[
    ("workloads", "the scripts in benches/workloads, pipelined", workloads::pipelined),
    ("unpipelined", "the same with no pipeline, beside a server that only replies", workloads::unpipelined),
    ("unseen", "the scripts in benches/unseen, which nothing is tuned for, pipelined", workloads::unseen),
    ("families", "plain commands on 10, 10,000 and 1,000,000 elements", families::run),
    ("bullmq", "BullMQ adding and processing jobs", bullmq::run),
    ("latency", "round trips on one connection", latency::run),
    ("memory", "resident bytes for each key or element", memory::run),
    ("scale", "16 shards, 10,000 connections and ten million keys", scale::run),
    (
        "neighbours",
        "one tenant's latency while another spins, floods or fills its memory",
        tenants::neighbours,
    ),
    ("weights", "how two busy tenants share the CPU", tenants::weights),
    ("crowds", "the cost of 10,000 idle tenants, and the throughput of 1,000 active ones", tenants::crowds),
    ("scrapes", "what a scrape of many tenants takes, and whether it delays a script", scrapes::run),
    ("replication", "what a replica costs its primary, and whether it keeps up", replication::run),
    ("journal", "the scripts with appendonly yes and everysec", persistence::journal),
    ("loading", "a start on ten million keys, or as many as given", persistence::loading),
    ("snapshot", "latency and memory while a snapshot is taken under writes", persistence::snapshot),
    ("soak", "polite and hostile tenants and a replica, for 1,800 seconds or as many as given", soak::run),
    ("chart", "draws docs/speed.svg from the tables in docs/performance.md", chart::run),
    (replier::NAME, "serves +OK on --port, for unpipelined", replier::serve),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match SCENARIOS.iter().find(|(name, ..)| words.first().is_some_and(|word| word == name)) {
        Some((_, _, run)) => run(&words[1..]),
        None => SCENARIOS.iter().for_each(|(name, summary, _)| println!("{name:14} {summary}")),
    }
}
