//! Makes one server on loopback follow another under seeded random commands, and compares their data.

use std::thread::sleep;
use std::time::{Duration, Instant};

use moonshard_testkit::{Client, Endpoint, Templates, dump};

const USAGE: &str = "usage: migration PRIMARY_PORT REPLICA_PORT [FAMILY_OR_COMMAND_TO_LEAVE_OUT ...]";
const COMMANDS_PER_ROUND: usize = 150;
const PATIENCE: Duration = Duration::from_secs(120);
const SCRIPT: &[u8] = b"redis.call('incr', 'scripts') return redis.pcall(unpack(ARGV))";

/// Sends commands from scripts and from transactions, where none blocks. Each family has a database.
fn load(primary: &mut Client, left_out: &[String], seed: u64) {
    let is_left_out = |word: &[u8]| left_out.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
    let families = Templates::all().into_iter().filter(|(name, _)| !is_left_out(name.as_bytes()));
    for (database, (_, templates)) in families.enumerate() {
        primary.query(&format!("SELECT {database}"));
        for (index, sample) in templates.samples(seed).take(COMMANDS_PER_ROUND).enumerate() {
            if sample.words[0].eq_ignore_ascii_case(b"flushall") || is_left_out(&sample.words[0]) {
                continue;
            }
            let script = [&b"EVAL"[..], SCRIPT, b"0"].map(Vec::from).into_iter().filter(|_| index % 2 == 0);
            primary.query("MULTI");
            primary.call_words(&script.chain(sample.words).collect::<Vec<_>>());
            primary.query("EXEC");
        }
    }
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [port, replica, left_out @ ..] = args.as_slice() else { panic!("{USAGE}") };
    let [mut primary, mut replica] = [port, replica].map(|port| Client::connect(port.parse().expect(USAGE)));

    load(&mut primary, left_out, 1);
    assert_eq!(replica.ask(&format!("REPLICAOF 127.0.0.1 {port}")), "+OK");
    load(&mut primary, left_out, 2);
    let deadline = Instant::now() + PATIENCE;
    while !replica.ask("INFO replication").contains("master_link_status:up") {
        assert!(Instant::now() < deadline, "the link does not come up");
        sleep(Duration::from_millis(10));
    }
    for seed in 3..6 {
        load(&mut primary, left_out, seed);
        assert_eq!(primary.ask("WAIT 1 0"), ":1");
        let expected = dump(&mut primary);
        expected.compare(&dump(&mut replica), 0).unwrap_or_else(|difference| panic!("{difference}"));
        println!("equal data in {} keys", expected.key_count());
    }
}
