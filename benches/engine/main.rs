//! Criterion benchmarks of the layers of a call: `cargo bench --bench engine`.

mod rig;
#[path = "../workload.rs"]
mod workload;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use moonshard::Daemon;
use moonshard::config::Config;
use resp::Requests;
use rig::{PIPELINE, Rig};
use testkit::{Client, Endpoint};
use workload::Workload;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn parsing(criterion: &mut Criterion) {
    let (pipelines, mut requests) =
        (rig::pipelines(&Workload::all_in("workloads")[0].call()), Requests::default());
    criterion.benchmark_group("parsing").throughput(Throughput::Elements(PIPELINE as u64)).bench_function(
        "EVALSHA",
        |bencher| {
            bencher.iter(|| {
                rig::split(&mut requests, &pipelines[0]);
                while black_box(requests.front()).is_some() {
                    requests.pop();
                }
            });
        },
    );
}

/// Times a request from its bytes to its reply's, counting `elements` for each.
fn in_process(
    criterion: &mut Criterion,
    (group, name): (&str, &str),
    rig: &Rig,
    words: &[String],
    elements: usize,
) {
    let connections = [rig::pipelines(words)];
    criterion
        .benchmark_group(group)
        .throughput(Throughput::Elements((PIPELINE * elements) as u64))
        .bench_function(name, |bencher| {
            bencher.iter_custom(|rounds| rig.run(&connections, rounds as usize));
        });
}

fn commands(criterion: &mut Criterion) {
    let rig = Rig::new(1);
    in_process(criterion, ("command", "SET"), &rig, &words("SET key:__rand_int__ value"), 1);
    in_process(criterion, ("command", "GET"), &rig, &words("GET key:__rand_int__"), 1);
    let script = "for _ = 1, 100 do redis.call('GET', KEYS[1]) end";
    in_process(
        criterion,
        ("redis.call", "GET"),
        &rig,
        &["EVAL", script, "1", "key:__rand_int__"].map(String::from),
        100,
    );
}

fn workloads(criterion: &mut Criterion) {
    for workload in Workload::all_in("workloads") {
        let rig = Rig::new(1);
        rig.load_script(&workload.source);
        in_process(criterion, ("workload", &workload.name), &rig, &workload.call(), 1);
    }
}

/// Wall time for two connections of one tenant, on one shard and on two.
fn scaling(criterion: &mut Criterion) {
    let router = keyspace::Router::new(2, 0);
    let slice = |key: &String| router.slice_of(key.as_bytes());
    let workloads = Workload::all_in("workloads");
    for (name, spans_shards) in [("fixed_window", false), ("transfer", true)] {
        let workload = workloads.iter().find(|workload| workload.name == name).unwrap();
        let connections = [0, 1].map(|own| {
            rig::pipelines_where(&workload.call(), |call| {
                slice(&call[3]) == own && (!spans_shards || slice(&call[4]) != own)
            })
        });
        let mut group =
            criterion.benchmark_group(if spans_shards { "scaling/spanning" } else { "scaling/independent" });
        for shards in [1, 2] {
            let rig = Rig::new(shards);
            rig.load_script(&workload.source);
            group.throughput(Throughput::Elements(2 * PIPELINE as u64)).bench_function(
                format!("{shards} shards"),
                |bencher| {
                    bencher.iter_custom(|rounds| rig.run(&connections, rounds as usize));
                },
            );
        }
    }
}

fn round_trip(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let daemon =
        Daemon::start(Config { port: 0, metrics_port: 0, dir: folder.path().into(), ..Config::default() })
            .unwrap();
    let mut client = Client::connect(daemon.port());
    let running = std::thread::spawn(|| daemon.run());
    criterion
        .bench_function("round trip", |bencher| bencher.iter(|| client.call(&[b"EVAL", b"return 1", b"0"])));
    client.send("SHUTDOWN NOSAVE");
    running.join().unwrap();
}

criterion_group!(benches, parsing, commands, workloads, scaling, round_trip);
criterion_main!(benches);
