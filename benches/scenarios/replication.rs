//! What a replica costs its primary, and whether it keeps up.

use testkit::Endpoint;

use crate::load::Load;
use crate::report::{is_picked, median};
use crate::server::{Product, Server};
use crate::workload::Workload;

const ROUNDS: usize = 3;

/// Calls per CPU second of a primary alone, of one with a replica, and of that replica.
fn measure(load: Load, workload: &Workload, flags: &[&str]) -> [f64; 3] {
    let start = || {
        let server = Server::start(Product::Moonshard, flags);
        server.connect().call(&[b"SCRIPT", b"LOAD", workload.source.as_bytes()]);
        server
    };
    let alone = load.run(&start(), &workload.call());
    let (primary, replica) = (start(), start());
    replica.connect().query(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    let catch_up = || assert_eq!(primary.connect().ask("WAIT 1 0"), ":1");
    catch_up();
    let before = replica.cpu_time();
    let followed = load.run(&primary, &workload.call());
    catch_up();
    assert_eq!(primary.info("sync_full"), 1.0, "the replica was dropped");
    [alone, followed, load.calls as f64 / (replica.cpu_time() - before).as_secs_f64()]
}

/// A filter picks workloads. Other words are flags of both daemons, such as `--appendonly=no`.
pub fn run(words: &[String]) {
    let (flags, filters): (Vec<_>, Vec<_>) = words.iter().cloned().partition(|word| word.starts_with("--"));
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    println!(
        "| Thousand calls per CPU second | Pipeline | Alone | With a replica | Cost | The replica | Its lead |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for workload in
        Workload::all_in("workloads").iter().filter(|workload| is_picked(&filters, &workload.name))
    {
        for load in [Load::PIPELINED, Load::UNPIPELINED] {
            let rounds: Vec<_> = (0..ROUNDS).map(|_| measure(load, workload, &flags)).collect();
            let [alone, followed, replica] =
                [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column]).collect()) / 1e3);
            let (cost, lead) = (100.0 * (1.0 - followed / alone), replica / followed);
            let (name, pipeline) = (&workload.name, load.pipeline);
            println!(
                "| {name} | {pipeline} | {alone:.0} | {followed:.0} | {cost:.0}% | {replica:.0} | {lead:.1}x |"
            );
        }
    }
}
