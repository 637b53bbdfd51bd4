//! What durability costs: the journal beside the peers', a start on a large snapshot, and a snapshot under load.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use testkit::Endpoint;

use crate::load::Load;
use crate::report::Comparison;
use crate::server::{Product, Server};
use crate::workloads;

const JOURNAL: &[&str] = &["--appendonly", "yes", "--appendfsync", "everysec"];
const NO_COMPACTION: &[&str] = &["--auto-aof-rewrite-percentage", "0"];
const WRITERS: usize = 4;

fn key_count(words: &[String], default: usize) -> usize {
    words.first().map_or(default, |word| word.parse().expect("a number of keys"))
}

pub fn journal(filters: &[String]) {
    for (title, load) in [("Pipelined", Load::PIPELINED), ("Unpipelined", Load::UNPIPELINED)] {
        println!("{title}\n");
        // A peer compacts in a child process, whose time would not be counted.
        workloads::compare(load, &[JOURNAL, NO_COMPACTION].concat(), filters);
    }
}

pub fn loading(words: &[String]) {
    let (keys, mut table) =
        (key_count(words, 10_000_000), Comparison::new("Thousand keys loaded per second"));
    let flags = [JOURNAL, NO_COMPACTION].concat();
    let mut servers = Product::ALL.map(|product| {
        let mut server = Server::start(product, &flags);
        server.fill("'SET', 'key:' .. n, 'val:' .. n", keys);
        server.kill_when_idle();
        server
    });
    for source in ["journal", "snapshot"] {
        table.row(source, |product| {
            let (server, started) = (&mut servers[product as usize], Instant::now());
            server.start_again();
            let rate = keys as f64 / started.elapsed().as_secs_f64() / 1e3;
            assert_eq!(server.connect().query("DBSIZE").as_integer(), Some(keys as i64));
            server.kill_when_idle();
            rate
        });
        for server in servers.iter_mut().filter(|_| source == "journal") {
            server.start_again();
            server.connect().ask("BGREWRITEAOF");
            server.kill_when_idle();
        }
    }
    table.finish();
}

pub fn snapshot(words: &[String]) {
    let keys = key_count(words, 2_000_000);
    let server = Server::start(Product::Moonshard, &[JOURNAL, NO_COMPACTION].concat());
    server.fill("'SET', 'key:' .. n, string.rep('v', 100)", keys);
    println!(
        "| {WRITERS} writers, {keys} keys | Seconds | Writes a second | p50, µs | p99, µs | Memory added |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    under_writes(&server, keys, "no snapshot", |elapsed| elapsed.as_secs() >= 2);
    for _ in 0..3 {
        server.connect().ask("BGSAVE");
        under_writes(&server, keys, "snapshot", |_| server.info("rdb_bgsave_in_progress") == 0.0);
    }
}

/// Overwrites keys at random until `is_over`, and prints a row.
fn under_writes(server: &Server, keys: usize, name: &str, is_over: impl Fn(Duration) -> bool) {
    let (base_bytes, started, stops) =
        (server.info("used_memory_rss"), Instant::now(), AtomicBool::new(false));
    let write = || {
        let (mut client, mut times) = (server.connect(), Vec::new());
        while !stops.load(Relaxed) {
            let (key, sent) = (format!("key:{:012}", fastrand::usize(..keys)), Instant::now());
            assert!(!client.call(&[b"SET", key.as_bytes(), &[b'w'; 100]]).is_error());
            times.push(sent.elapsed().as_micros());
        }
        times
    };
    let mut peak_bytes = base_bytes;
    let mut times: Vec<_> = scope(|scope| {
        let writers = [(); WRITERS].map(|()| scope.spawn(write));
        loop {
            sleep(Duration::from_millis(20));
            peak_bytes = peak_bytes.max(server.info("used_memory_rss"));
            if is_over(started.elapsed()) {
                break;
            }
        }
        stops.store(true, Relaxed);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    times.sort_unstable();
    let (seconds, [p50, p99]) =
        (started.elapsed().as_secs_f64(), [50, 99].map(|rank| times[times.len() * rank / 100]));
    let (rate, added) = (times.len() as f64 / seconds, (peak_bytes / base_bytes - 1.0) * 100.0);
    println!("| {name} | {seconds:.1} | {rate:.0} | {p50} | {p99} | {added:.1}% |");
}
