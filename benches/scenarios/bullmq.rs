//! BullMQ's add-and-process loop. `tests/interop/run bullmq` installs and compiles what this runs.

use std::process::Command;

use crate::report::Comparison;
use crate::server::{NO_JOURNAL, Server};

const JOBS: usize = 10_000;
const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/interop/node/build/bullmq-load.js");

pub fn run(_: &[String]) {
    let mut table = Comparison::new("Jobs per CPU second");
    for (name, flags) in [("no journal", NO_JOURNAL), ("journal", &["--appendonly", "yes"])] {
        table.row(name, |product| {
            let server = Server::start(product, flags);
            let before = server.cpu_time();
            let mut node = Command::new("node");
            node.args([PROGRAM, &JOBS.to_string()]).env("MOONSHARD_PORT", server.port.to_string());
            assert!(
                node.status().expect("node is on the PATH").success(),
                "run tests/interop/run bullmq first"
            );
            JOBS as f64 / (server.cpu_time() - before).as_secs_f64()
        });
    }
    table.finish();
}
