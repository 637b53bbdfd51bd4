//! Drives a server with `redis-benchmark`, which favours none of the products.

use std::process::Command;

use crate::server::Server;

#[derive(Clone, Copy)]
pub struct Load {
    pub calls: usize,
    pub clients: usize,
    pub pipeline: usize,
    /// `__rand_int__` in a word becomes a number below this.
    pub keys: usize,
}

impl Load {
    pub const PIPELINED: Self = Self { calls: 400_000, clients: 50, pipeline: 32, keys: 10_000 };
    pub const UNPIPELINED: Self = Self { calls: 100_000, pipeline: 1, ..Self::PIPELINED };

    /// Returns calls per second of the server's CPU time, which holds even if the client is the bottleneck.
    pub fn run(self, server: &Server, words: &[impl AsRef<str>]) -> f64 {
        let Self { calls, clients, pipeline, keys } = self;
        let flags = format!("-q -p {} -n {calls} -c {clients} -P {pipeline} -r {keys}", server.port);
        let mut command = Command::new("redis-benchmark");
        command.args(flags.split(' ')).args(words.iter().map(AsRef::as_ref));
        let before = server.cpu_time();
        let output = command.output().expect("redis-benchmark is on the PATH");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !errors.contains("Error"), "{command:?} failed: {errors}");
        calls as f64 / (server.cpu_time() - before).as_secs_f64()
    }
}
