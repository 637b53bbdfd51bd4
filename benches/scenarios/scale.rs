//! What one call costs as shards, connections and keys grow.

use testkit::Endpoint;

use crate::load::Load;
use crate::report::{is_picked, median};
use crate::server::{Product, Server};
use crate::workload::Workload;

const SMALL: (usize, usize, usize) = (2, 50, 10_000);
const LARGE: (usize, usize, usize) = (16, 10_000, 10_000_000);

/// A filter picks rows by their sizes, as in `16/10000/10000000`. The first row is always run.
pub fn run(filters: &[String]) {
    println!(
        "| Shards | Connections | Keys | CPU nanoseconds a call | Against the first |\n|--:|--:|--:|--:|--:|"
    );
    let workloads = Workload::all_in("workloads");
    let workload = workloads.iter().find(|workload| workload.name == "fixed_window").unwrap();
    // Windows that outlast the run, so that every call finds its key.
    let mut call = workload.call();
    *call.last_mut().unwrap() = "3600000".into();
    let mut first = None;
    let one_at_a_time =
        [(LARGE.0, SMALL.1, SMALL.2), (SMALL.0, LARGE.1, SMALL.2), (SMALL.0, SMALL.1, LARGE.2)];
    let larger = one_at_a_time.into_iter().chain([LARGE]);
    let picked =
        larger.filter(|(shards, clients, keys)| is_picked(filters, &format!("{shards}/{clients}/{keys}")));
    for (shards, clients, keys) in [SMALL].into_iter().chain(picked) {
        let server =
            Server::start(Product::Moonshard, &["--appendonly", "no", "--shards", &shards.to_string()]);
        server.fill("'SET', 'fw:' .. n, 1, 'EX', 3600", keys);
        server.connect().call(&[b"SCRIPT", b"LOAD", workload.source.as_bytes()]);
        let load = Load { calls: 3_200_000, clients, keys, ..Load::PIPELINED };
        let nanos = 1e9 / median((0..3).map(|_| load.run(&server, &call)).collect());
        println!(
            "| {shards} | {clients} | {keys} | {nanos:.0} | {:.2} |",
            nanos / *first.get_or_insert(nanos)
        );
    }
}
