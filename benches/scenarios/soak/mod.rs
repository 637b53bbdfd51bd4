//! Polite and hostile tenants share a primary and its replica for a long time. A failed check is a panic.

mod actors;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use testkit::{Client, Endpoint, dump};

use self::actors::{ACTORS, Actor, BANK, TENANTS, Turn, audit};
use crate::report::median;
use crate::server::{Product, Server};
use crate::tenants::{self, log_in};

/// A polite client whose turn takes longer is starved. It allows for a machine with other work.
const PATIENCE: Duration = Duration::from_secs(5);
/// How far the last quarter's resident memory may lie above the second's. The first warms up.
const GROWTH: f64 = 1.1;
/// Small, so that they are full, and turn over, early on.
const FLAGS: &str = "--shards 3 --repl-backlog-size 1mb --auto-aof-rewrite-min-size 16mb";

/// Ends the soak when any of its threads ends.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// The times of its turns, in order of length.
fn play(actor: &Actor, seed: u64, server: &Server, has_ended: &AtomicBool) -> Vec<Duration> {
    let (_ending, client, mut times) = (Ending(has_ended), log_in(server, actor.tenant), Vec::new());
    let mut turn = Turn { server, client, random: Rng::with_seed(seed), stalled: Vec::new() };
    while !has_ended.load(SeqCst) {
        let started = Instant::now();
        (actor.act)(&mut turn);
        times.push(started.elapsed());
        sleep(Duration::from_millis(turn.random.u64(..=2 * actor.pause_ms)));
    }
    times.sort();
    times
}

#[track_caller]
fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(50));
    }
}

fn field(client: &mut Client, name: &str) -> String {
    let info = String::from_utf8_lossy(client.query("INFO").as_bytes().unwrap()).into_owned();
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().into()
}

/// Each second's resident megabytes of both nodes. Meanwhile the replica is read, and takes full copies.
fn watch(nodes: [&Server; 2], seconds: u64, has_ended: &AtomicBool) -> Vec<[f64; 2]> {
    let (_ending, end, mut samples) =
        (Ending(has_ended), Instant::now() + Duration::from_secs(seconds), Vec::new());
    while Instant::now() < end && !has_ended.load(SeqCst) {
        sleep(Duration::from_secs(1));
        samples.push(nodes.map(|node| node.info("used_memory_rss") / 1e6));
        audit(&mut log_in(nodes[1], BANK));
        if samples.len() % 20 == 0 {
            // A write of its own takes the tenant off its primary's history.
            let (mut operator, name) = (nodes[1].connect(), samples.len() / 20 % TENANTS.len());
            operator.query(&format!("ACL SETUSER promoter{name} tenant=t{name} on >p ~* +@all operator"));
            let follow = format!("REPLICAOF 127.0.0.1 {}", nodes[0].port);
            for line in [&format!("AUTH promoter{name} p"), "REPLICAOF NO ONE", "SET stray 1", &follow] {
                assert_eq!(operator.ask(line), "+OK", "{line}");
            }
        }
    }
    samples
}

fn compare_tenants(primary: &Server, replica: &Server) {
    println!("\n| Tenant | Equal keys | Requests | Kills | Reruns | Evictions | Full copies | Resumptions |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for tenant in 0..TENANTS.len() {
        let [mut ours, mut theirs] = [primary, replica].map(|node| log_in(node, tenant));
        wait_until("the clients to go", || field(&mut ours, "connected_clients") == "1");
        let position =
            |client: &mut _| ["master_replid", "master_repl_offset"].map(|name| field(client, name));
        wait_until("the replica to catch up", || position(&mut ours) == position(&mut theirs));
        assert_eq!(field(&mut theirs, "unexpected_error_replies"), "0");
        let names =
            "total_commands_processed script_kills script_reruns evicted_keys sync_full sync_partial_ok";
        let figures: Vec<_> = names.split(' ').map(|name| field(&mut ours, name)).collect();
        let [ours, theirs] = [ours, theirs].map(|mut client| dump(&mut client));
        ours.compare(&theirs, 0).unwrap_or_else(|difference| panic!("t{tenant}: {difference}"));
        println!("| t{tenant} | {} | {} |", ours.key_count(), figures.join(" | "));
    }
}

/// Takes the number of seconds, which is 1,800 unless given.
pub fn run(words: &[String]) {
    let seconds = words.first().map_or(1800, |word| word.parse().expect("the duration is in seconds"));
    let flags: Vec<_> = FLAGS.split(' ').collect();
    let primary = tenants::start(&TENANTS, &flags);
    let following = ["--shards", "2", "--replicaof", "127.0.0.1", &primary.port.to_string()];
    let replica = Server::start(Product::Moonshard, &[&flags[2..], &following].concat());
    wait_until("the replica's tenants", || {
        replica.connect().query("TENANT LIST").items().len() > TENANTS.len()
    });

    let has_ended = AtomicBool::new(false);
    let (samples, times) = std::thread::scope(|scope| {
        let (primary, has_ended) = (&primary, &has_ended);
        let start = |(seed, actor)| scope.spawn(move || play(actor, seed, primary, has_ended));
        let threads: Vec<_> = (1..).zip(&ACTORS).map(start).collect();
        let samples = watch([primary, &replica], seconds, has_ended);
        (samples, threads.into_iter().map(|thread| thread.join().ok()).collect::<Vec<_>>())
    });

    println!("| A client that | Turns | p50 ms | p99 ms | Worst ms |\n|---|--:|--:|--:|--:|");
    // After a failure, the others' times tell whether the whole daemon stalled.
    let finished: Vec<_> =
        ACTORS.iter().zip(times).filter_map(|(actor, times)| Some((actor, times?))).collect();
    for (actor, times) in &finished {
        let [p50, p99, worst] =
            [50, 99, 100].map(|rank| times[(times.len() - 1) * rank / 100].as_secs_f64() * 1e3);
        println!("| {} | {} | {p50:.1} | {p99:.1} | {worst:.0} |", actor.name, times.len());
    }
    assert_eq!(finished.len(), ACTORS.len(), "a client has failed");
    println!("\n| Node | Median resident MB by quarter | Share of a core |\n|---|---|--:|");
    let memories = [(0, "primary", &primary), (1, "replica", &replica)].map(|(column, name, node)| {
        let quarters = samples.chunks(samples.len().div_ceil(4));
        let medians: Vec<_> =
            quarters.map(|rows| median(rows.iter().map(|row| row[column]).collect())).collect();
        println!("| {name} | {medians:.0?} | {:.2} |", node.cpu_time().as_secs_f64() / seconds as f64);
        medians
    });
    compare_tenants(&primary, &replica);
    for (actor, times) in finished.iter().filter(|(actor, _)| actor.is_polite) {
        assert!(times.iter().all(|&time| time < PATIENCE), "the client that {} was starved", actor.name);
    }
    assert!(memories.iter().all(|medians| medians[3] <= medians[1] * GROWTH), "memory has grown");
}
