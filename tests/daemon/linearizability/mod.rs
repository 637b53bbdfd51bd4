//! What concurrent clients are told fits one order of their requests, by the Porcupine checker.
//!
//! `ROUNDS=n` makes the runs longer. A seed fixes the requests, and not how they interleave.

mod load;
mod model;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use porcupine_rs::{Operation, check_operations};
use testkit::{Client, Endpoint};

use self::load::Recorder;
use self::model::{CLIENTS, Exchange, NUMBERS, Request, Server};
use crate::harness::{Daemon, wait_for};
use crate::probes::*;

const PIPELINES: usize = 20;

/// Counts a client out even if it panics, so that the killer ends.
struct Leaving<'a>(&'a AtomicUsize);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn kill_one(client: &mut Client, random: &mut Rng) {
    let Some(run) = random.choice(client.query("SCRIPT RUNNING").items()).cloned() else { return };
    let reply = client.ask(&match random.u8(..3) {
        0 if run.field("age_ms").unwrap().as_integer() > Some(5) => "SCRIPT KILL".into(),
        1 => format!("SCRIPT KILL SHARD {}", run.field("shard").unwrap().as_integer().unwrap()),
        _ => format!("SCRIPT KILL RUN {}", text(run.field("run").unwrap())),
    });
    assert!(reply == "+OK" || reply.starts_with("-NOTBUSY"), "{reply}");
}

fn record(daemon: &Daemon, seed: u64) -> Vec<Operation<Server>> {
    let zeros: String = (0..NUMBERS).map(|index| format!(" n{index} 0")).collect();
    daemon.connect().run(&["FLUSHALL", &format!("MSET{zeros}")]);
    let (clock, active) = (AtomicI64::new(0), AtomicUsize::new(CLIENTS));
    let histories = in_parallel(daemon, CLIENTS + 1, |number, mut client| {
        let mut random = Rng::with_seed(seed << 8 | number as u64);
        if number == CLIENTS {
            while active.load(SeqCst) > 0 {
                kill_one(&mut client, &mut random);
                sleep(Duration::from_micros(random.u64(..2000)));
            }
            return Vec::new();
        }
        let _leaving = Leaving(&active);
        let mut recorder =
            Recorder { client, number, random: random.fork(), clock: &clock, history: Vec::new() };
        for _ in 0..PIPELINES {
            recorder.pipeline((0..random.usize(1..4)).map(|_| load::request(&mut random)).collect());
        }
        // The first may meet a broken watch.
        recorder.pipeline(vec![load::survey(), load::survey()]);
        recorder.history
    });
    histories.concat()
}

fn check(shards: &str, busy_after_ms: &str) {
    let rounds = std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let daemon = Daemon::start(&["--shards", shards, "--lua-time-limit", busy_after_ms]);
    let mut counts = BTreeMap::<_, usize>::new();
    let mut round = |seed| {
        let history = record(&daemon, seed);
        if !check_operations(&history) {
            history.iter().for_each(|one| println!("{}..{} {:?}", one.call_time, one.return_time, one.op));
            panic!("the history of seed {seed} is not linearizable");
        }
        for Exchange { request, replies, .. } in history.iter().map(|operation| &operation.op) {
            let is_blocking = matches!(request, Request::Command(line) if line.starts_with("BL"));
            let kinds = [
                ("requests", true),
                ("blocking pops", is_blocking && !replies[0].starts_with(['n', '-'])),
                ("broken watches", !is_blocking && replies[0] == "nil-array"),
                ("killed", replies.iter().any(|reply| reply == KILLED)),
            ];
            kinds.into_iter().for_each(|(kind, is)| *counts.entry(kind).or_default() += usize::from(is));
        }
        counts.insert("reruns", daemon.connect().figure("script_reruns"));
        counts.values().all(|&count| count > 0).then_some(())
    };
    (1..rounds).for_each(|seed| _ = round(seed));
    let mut seeds = rounds..;
    wait_for("kills, reruns, blocking pops and broken watches", || round(seeds.next()?));
    println!("{shards} shards: {counts:?}");
}

#[test]
fn on_two_shards() {
    check("2", "50");
}

#[test]
fn on_five_shards() {
    check("5", "50");
}

#[test]
fn with_busy_refusals() {
    check("3", "1");
}

/// A client, the times of sending and of the answer, a request, and its reply.
type Row<'a> = (usize, i64, i64, Request, &'a str);

fn is_linearizable(rows: &[Row<'_>]) -> bool {
    let mut turns = [0; CLIENTS];
    let operation = |(client, call_time, return_time, request, reply): Row<'_>| {
        turns[client] += 1;
        let op = Exchange { client, turn: turns[client] - 1, request, replies: vec![reply.into()] };
        Operation::<Server> { client_id: None, call_time, return_time, op, metadata: None }
    };
    check_operations(&rows.iter().cloned().map(operation).collect::<Vec<_>>())
}

#[test]
fn the_checker_rejects_each_kind_of_bad_history() {
    let command = |line: &str| Request::Command(line.into());
    let both = || Request::Script { lines: vec!["INCR n0".into(), "INCR n1".into()], is_atomic: false };
    // Each ends in a request whose reply is right, and has a wrong one beside it.
    let histories = [
        (
            "a stale read",
            vec![(0, 0, 1, command("INCR n0"), ":1"), (1, 2, 3, command("GET n0"), "\"1\"")],
            "\"0\"",
        ),
        (
            "a lost update",
            vec![(0, 0, 3, command("INCR n0"), ":1"), (1, 1, 2, command("INCR n0"), ":2")],
            ":1",
        ),
        (
            "half a script",
            vec![(0, 0, 3, both(), "[:1, :1]"), (1, 1, 2, command("MGET n0 n1"), r#"["0", "0"]"#)],
            r#"["1", "0"]"#,
        ),
        (
            "a killed script's write",
            vec![(0, 0, 3, both(), KILLED), (1, 1, 2, command("INCR n0"), ":1")],
            ":2",
        ),
        (
            "a rerun's second write",
            vec![(0, 0, 1, both(), "[:1, :1]"), (1, 2, 3, command("INCR n0"), ":2")],
            ":3",
        ),
        (
            "a pipeline out of order",
            vec![(0, 0, 1, command("SET n0 5"), "+OK"), (0, 0, 2, command("GET n0"), "\"5\"")],
            "\"0\"",
        ),
        (
            "a watch that misses a write",
            vec![
                (0, 0, 1, command("WATCH n0"), "+OK"),
                (1, 2, 3, command("INCR n0"), ":1"),
                (0, 4, 5, Request::Transaction(vec![command("INCR n1")]), "nil-array"),
            ],
            ":1",
        ),
        (
            "an element that is popped twice",
            vec![
                (0, 1, 2, command("RPUSH l0 7"), ":1"),
                (1, 0, 3, command("BLPOP l0 1"), r#"["l0", "7"]"#),
                (2, 0, 4, command("BLPOP l0 1"), "nil-array"),
            ],
            r#"["l0", "7"]"#,
        ),
    ];
    for (fault, mut rows, wrong_reply) in histories {
        assert!(is_linearizable(&rows), "{fault}");
        rows.last_mut().unwrap().4 = wrong_reply;
        assert!(!is_linearizable(&rows), "{fault}");
    }
}
