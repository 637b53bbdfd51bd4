//! What a scrape of `/metrics` costs, and whether the shards notice it.

use std::io::{self, Write};
use std::net::TcpStream;
use std::thread;

use testkit::Endpoint;

use crate::server::{Server, free_port};
use crate::tenants::{SHORT_SCRIPT, log_in, measure, start};

const SCRAPES: u32 = 10;

/// Returns the size of the response.
fn scrape(port: u16) -> u64 {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    io::copy(&mut stream, &mut io::sink()).unwrap()
}

/// Also returns the metrics port.
fn populated(tenants: usize, scripts: usize) -> (Server, u16) {
    let port = free_port();
    let server = start(&vec![""; tenants], &["--metrics-port", &port.to_string()]);
    for mut client in (0..tenants).filter(|_| scripts > 0).map(|tenant| log_in(&server, tenant)) {
        for number in 0..scripts {
            let script = format!("-- name: script {number}\n{SHORT_SCRIPT}");
            assert!(!client.call(&[b"EVAL", script.as_bytes(), b"1", b"key"]).is_error());
        }
    }
    (server, port)
}

pub fn run(_: &[String]) {
    println!("| Tenants | Scripts of each | CPU ms for a scrape | MB |\n|--:|--:|--:|--:|");
    for (tenants, scripts) in [(1, 5), (1000, 0), (1000, 5), (1000, 20), (10_000, 0)] {
        let (server, port) = populated(tenants, scripts);
        let (megabytes, before) = (scrape(port) as f64 / 1e6, server.cpu_time());
        (0..SCRAPES).for_each(|_| _ = scrape(port));
        let each_ms = ((server.cpu_time() - before) / SCRAPES).as_secs_f64() * 1e3;
        println!("| {tenants} | {scripts} | {each_ms:.1} | {megabytes:.2} |");
    }

    println!("\n| A short script among 1,000 tenants | p50 µs | p99 µs | p99.9 µs |\n|---|--:|--:|--:|");
    let (server, port) = populated(1000, 5);
    measure("with no scrapes", &server);
    thread::scope(|scope| {
        let measuring = scope.spawn(|| measure("with one scrape after another", &server));
        while !measuring.is_finished() {
            scrape(port);
        }
    });
}
