//! Round trips on one connection with no pipeline.

use std::time::Instant;

use testkit::Endpoint;

use crate::report::median;
use crate::server::{NO_JOURNAL, Product, Server};
use crate::workload::Workload;

const ROUNDS: usize = 15;
const CALLS: usize = 2000;

pub fn run(_: &[String]) {
    println!("| Microseconds, median / p99 | moonshard | Redis | Valkey |\n|---|--:|--:|--:|");
    let servers = Product::ALL.map(|product| Server::start(product, NO_JOURNAL));
    for workload in Workload::all_in("workloads")
        .iter()
        .filter(|workload| ["fixed_window", "token_bucket"].contains(&&*workload.name))
    {
        let call = workload.call();
        let call: Vec<_> = call.iter().map(String::as_bytes).collect();
        let round = |server: &Server| {
            let mut client = server.connect();
            client.call(&[b"SCRIPT", b"LOAD", workload.source.as_bytes()]);
            let time = |_| {
                let started = Instant::now();
                assert!(!client.call(&call).is_error());
                started.elapsed().as_secs_f64() * 1e6
            };
            let mut times: Vec<_> = (0..CALLS).map(time).collect();
            times.sort_by(f64::total_cmp);
            [times[CALLS / 2], times[CALLS * 99 / 100]]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.each_ref().map(round)).collect();
        let cell = |product: usize| {
            let [p50, p99] =
                [0, 1].map(|which| median(rounds.iter().map(|round| round[product][which]).collect()));
            format!("{p50:.1} / {p99:.1}")
        };
        println!("| {} | {} | {} | {} |", workload.name, cell(0), cell(1), cell(2));
    }
}
