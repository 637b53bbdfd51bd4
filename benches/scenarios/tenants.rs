//! What tenants cost, and how well they are kept from slowing one another.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use testkit::{Client, Endpoint};

use crate::server::{Product, Server};

pub const SHORT_SCRIPT: &str = "return redis.call('incr', KEYS[1])";
const BUSY_SCRIPT: &str = "local sum = 0 for i = 1, 10000 do sum = sum + i end return sum";
const WARM_UP: Duration = Duration::from_millis(500);
const MEASURED: Duration = Duration::from_secs(3);

/// Tenant `N` is called `tN`, and so are its user and password. Connections start as an operator.
pub fn start(settings: &[&str], flags: &[&str]) -> Server {
    let mut text = "[tenants.default.users.default]\noperator = true\n".to_owned();
    for (number, settings) in settings.iter().enumerate() {
        _ = writeln!(text, "[tenants.t{number}]\n{settings}\nusers.t{number}.password = 't{number}'");
    }
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    Server::start(Product::Moonshard, &[&["--config", file.path().to_str().unwrap()], flags].concat())
}

pub fn log_in(server: &Server, tenant: usize) -> Client {
    let mut client = server.connect();
    assert_eq!(client.ask(&format!("AUTH t{tenant} t{tenant}")), "+OK");
    client
}

/// `redis-benchmark`, until this is dropped.
struct Flood(Child);

impl Flood {
    fn start(server: &Server, tenant: usize, flags: &str, words: &[&str]) -> Self {
        let flags = format!("-q -p {} --user t{tenant} -a t{tenant} -n 100000000 {flags}", server.port);
        let mut command = Command::new("redis-benchmark");
        command.args(flags.split(' ')).args(words).stdout(Stdio::null());
        Self(command.spawn().expect("redis-benchmark is on the PATH"))
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        assert!(self.0.try_wait().unwrap().is_none(), "the load ended early");
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Prints a row of percentiles for a short script that tenant 0 runs every millisecond.
pub fn measure(name: &str, server: &Server) {
    let (mut client, mut times) = (log_in(server, 0), Vec::new());
    sleep(WARM_UP);
    let end = Instant::now() + MEASURED;
    while Instant::now() < end {
        let (key, started) = (format!("key{}", times.len() % 64), Instant::now());
        assert!(!client.call(&[b"EVAL", SHORT_SCRIPT.as_bytes(), b"1", key.as_bytes()]).is_error());
        times.push(started.elapsed().as_micros());
        sleep(Duration::from_millis(1));
    }
    times.sort();
    let [p50, p99, p999] = [500, 990, 999].map(|rank| times[times.len() * rank / 1000]);
    println!("| {name} | {p50} | {p99} | {p999} |");
}

/// Tenant 0 runs a short script every millisecond, while tenant 1 does its worst.
pub fn neighbours(_: &[String]) {
    println!("| Beside a tenant that | p50 µs | p99 µs | p99.9 µs |\n|---|--:|--:|--:|");
    let fresh =
        || start(&["", "maxmemory = '64mb'\nmaxmemory-policy = 'allkeys-lru'\nlua-time-limit = 0"], &[]);
    measure("is idle", &fresh());

    let server = fresh();
    let mut spinners: Vec<_> = (0..16).map(|_| log_in(&server, 1)).collect();
    for (number, client) in spinners.iter_mut().enumerate() {
        client.send(&format!("EVAL 'while true do end' 1 key{number}"));
    }
    measure("spins scripts from 16 connections", &server);
    drop(server);

    let floods = [
        (
            "floods deep pipelines",
            "-c 16 -P 1000 -r 100000",
            &["EVAL", SHORT_SCRIPT, "1", "key:__rand_int__"][..],
        ),
        ("fills its memory", "-c 16 -P 64 -r 100000000 -d 1000 -t set", &[]),
    ];
    for (name, flags, words) in floods {
        let server = fresh();
        let _flood = Flood::start(&server, 1, flags, words);
        measure(name, &server);
    }
}

/// Two tenants that each want all of the CPU, with weights 1 and 3.
pub fn weights(_: &[String]) {
    println!("| Connections | Share of weight 1 | Share of weight 3 |\n|---|--:|--:|");
    for connections in [[8, 8], [400, 8], [1000, 20]] {
        let server = start(&["cpu-weight = 1", "cpu-weight = 3"], &[]);
        let _floods = [0, 1].map(|tenant| {
            let flags = format!("-c {} -P 16 -r 10000", connections[tenant]);
            Flood::start(&server, tenant, &flags, &["EVAL", BUSY_SCRIPT, "1", "key:__rand_int__"])
        });
        let mut operator = server.connect();
        // Both run one script, so calls are a measure of CPU that owes nothing to the daemon's own clock.
        let mut calls_after = |time| {
            sleep(time);
            ["t0", "t1"].map(|name| {
                let info = operator.query(&format!("TENANT INFO {name}"));
                info.field("requests").and_then(|count| count.as_integer()).unwrap() as f64
            })
        };
        let (before, after) = (calls_after(WARM_UP), calls_after(MEASURED));
        let share = 100.0 * (after[0] - before[0]) / (after[0] - before[0] + after[1] - before[1]);
        println!("| {} and {} | {share:.1}% | {:.1}% |", connections[0], connections[1], 100.0 - share);
    }
}

/// Calls per CPU second from 1,000 connections, which are spread over `tenants`.
fn throughput(tenants: usize) -> f64 {
    const PIPELINE: usize = 32;
    let server = start(&vec![""; tenants], &[]);
    let connect = |number: usize| {
        let request = |index| format!("EVAL \"{SHORT_SCRIPT}\" 1 key:{number}:{index}\r\n");
        (log_in(&server, number % tenants), (0..PIPELINE).map(request).collect::<String>())
    };
    let mut clients: Vec<_> = (0..1000).map(connect).collect();
    let mut run = |rounds: usize| {
        for _ in 0..rounds {
            clients.iter_mut().for_each(|(client, requests)| client.send_raw(requests.as_bytes()));
            clients
                .iter_mut()
                .for_each(|(client, _)| (0..PIPELINE).for_each(|_| assert!(!client.receive().is_error())));
        }
        rounds * clients.len() * PIPELINE
    };
    // A journal's first sync is of its folders too.
    run(10);
    sleep(MEASURED);
    let before = server.cpu_time();
    run(100) as f64 / (server.cpu_time() - before).as_secs_f64()
}

/// `idle` or `active` runs that half alone.
pub fn crowds(words: &[String]) {
    for (half, run) in [("idle", idle_crowds as fn()), ("active", active_crowd)] {
        if words.iter().all(|word| word == half) {
            run();
        }
    }
}

fn idle_crowds() {
    const IDLE: usize = 10_000;
    println!("| Shards | KB for each idle tenant | CPU with 1 | CPU with {IDLE} |\n|--:|--:|--:|--:|");
    for shards in ["2", "16", "64"] {
        let [(few_bytes, few_cpu), (many_bytes, many_cpu)] = [1, IDLE].map(|count| {
            let server = start(&vec![""; count], &["--shards", shards]);
            // The heap is tidied once, soon after the start.
            sleep(MEASURED);
            let before = server.cpu_time();
            sleep(MEASURED);
            let percent = 100.0 * (server.cpu_time() - before).div_duration_f64(MEASURED);
            (server.info("used_memory_rss"), percent)
        });
        let each_kb = (many_bytes - few_bytes) / IDLE as f64 / 1e3;
        println!("| {shards} | {each_kb:.1} | {few_cpu:.2}% | {many_cpu:.2}% |");
    }
}

fn active_crowd() {
    let (one, many) = (throughput(1), throughput(1000));
    println!(
        "\nCalls per CPU second: {one:.0} with 1 tenant, {many:.0} with 1,000, which is {:.0}%.",
        100.0 * many / one
    );
}
