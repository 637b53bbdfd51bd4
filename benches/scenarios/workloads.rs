//! The benchmark scripts, beside the peers.

use testkit::Endpoint;

use crate::load::Load;
use crate::report::{Comparison, is_picked};
use crate::server::{NO_JOURNAL, Product, Server};
use crate::workload::Workload;

const TITLE: &str = "Thousand calls per CPU second";
const CHECKED_CALLS: usize = 500;
/// Few, so that the checked calls come back to their keys and reach each branch.
const CHECKED_KEYS: usize = 20;

fn picked(folder: &str, filters: &[String]) -> Vec<Workload> {
    Workload::all_in(folder).into_iter().filter(|workload| is_picked(filters, &workload.name)).collect()
}

/// A server with the workload's code and data.
fn prepared(product: Product, flags: &[&str], workload: &Workload) -> Server {
    let server = Server::start(product, flags);
    let kind = if workload.call()[0] == "FCALL" { "FUNCTION" } else { "SCRIPT" };
    let reply = server.connect().call(&[kind, "LOAD", &workload.source].map(str::as_bytes));
    assert!(!reply.is_error(), "{}: {reply}", workload.name);
    for (count, add) in workload.field("fill").map(|fill| fill.split_once(' ').expect("a count and a call")) {
        server.fill(add, count.parse().unwrap());
    }
    server
}

/// Each product is started with `flags`.
fn compare_scripts(mut table: Comparison, workloads: &[Workload], load: Load, flags: &[&str]) {
    for workload in workloads {
        let calls = workload.field("calls").next().map_or(load.calls, |calls| calls.parse().unwrap());
        table.row(&workload.name, |product| {
            Load { calls, ..load }.run(&prepared(product, flags, workload), &workload.call()) / 1e3
        });
    }
    table.finish();
}

pub fn compare(load: Load, flags: &[&str], filters: &[String]) {
    compare_scripts(Comparison::new(TITLE), &picked("workloads", filters), load, flags);
}

fn compare_plain(mut table: Comparison, load: Load, filters: &[String]) {
    let set = ["SET", "key:__rand_int__", "0123456789abcdef"];
    for words in
        [&["GET", "key:__rand_int__"][..], &set].into_iter().filter(|words| is_picked(filters, words[0]))
    {
        table.row(words[0], |product: Product| {
            let server = Server::start(product, NO_JOURNAL);
            Load { calls: 100_000, ..Load::PIPELINED }.run(&server, &set);
            load.run(&server, words) / 1e3
        });
    }
    table.finish();
}

/// A rate means nothing unless the work is the same.
fn check_replies(workload: &Workload) {
    let servers = [Product::Moonshard, Product::Redis].map(|product| prepared(product, NO_JOURNAL, workload));
    let (mut clients, mut random) = (servers.each_ref().map(Server::connect), fastrand::Rng::with_seed(1));
    for _ in 0..CHECKED_CALLS {
        let fill_in =
            |word: &String| word.replace("__rand_int__", &format!("{:012}", random.usize(..CHECKED_KEYS)));
        let call: Vec<_> = workload.call().iter().map(fill_in).map(String::into_bytes).collect();
        let [ours, theirs] = clients.each_mut().map(|client| client.call_words(&call));
        assert!(!ours.is_error() && ours == theirs, "{}: {ours}, and on Redis {theirs}", workload.name);
    }
}

pub fn pipelined(filters: &[String]) {
    compare(Load::PIPELINED, NO_JOURNAL, filters);
    compare_plain(Comparison::new(TITLE), Load::PIPELINED, filters);
}

pub fn unpipelined(filters: &[String]) {
    let workloads = picked("workloads", filters);
    compare_scripts(Comparison::with_replier(TITLE), &workloads, Load::UNPIPELINED, NO_JOURNAL);
    compare_plain(Comparison::with_replier(TITLE), Load::UNPIPELINED, filters);
}

pub fn unseen(filters: &[String]) {
    let workloads = picked("unseen", filters);
    workloads.iter().for_each(check_replies);
    compare_scripts(Comparison::new(TITLE), &workloads, Load::PIPELINED, NO_JOURNAL);
}
