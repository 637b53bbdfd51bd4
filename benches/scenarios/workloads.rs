//! The benchmark scripts, beside the peers.

use testkit::Endpoint;

use crate::load::Load;
use crate::report::{Comparison, is_picked};
use crate::server::{NO_JOURNAL, Product, Server};
use crate::workload::Workload;

const TITLE: &str = "Thousand calls per CPU second";

/// Each product is started with `flags`.
pub fn compare(load: Load, flags: &[&str], filters: &[String]) {
    let mut table = Comparison::new(TITLE);
    for workload in Workload::all_in("workloads").iter().filter(|workload| is_picked(filters, &workload.name))
    {
        table.row(&workload.name, |product| {
            let server = Server::start(product, flags);
            server.connect().call(&[b"SCRIPT", b"LOAD", workload.source.as_bytes()]);
            load.run(&server, &workload.call()) / 1e3
        });
    }
    table.finish();
}

fn compare_plain(load: Load, filters: &[String]) {
    let mut table = Comparison::new(TITLE);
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

pub fn pipelined(filters: &[String]) {
    compare(Load::PIPELINED, NO_JOURNAL, filters);
    compare_plain(Load::PIPELINED, filters);
}

pub fn unpipelined(filters: &[String]) {
    compare(Load::UNPIPELINED, NO_JOURNAL, filters);
    compare_plain(Load::UNPIPELINED, filters);
}
