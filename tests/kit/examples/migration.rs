//! Makes one server on loopback follow another under seeded random commands, and compares their data.

use std::thread::sleep;
use std::time::{Duration, Instant};

use moonshard_testkit::{Client, Endpoint, Templates, dump};

const USAGE: &str = "usage: migration PRIMARY_PORT REPLICA_PORT [--from-peer] [[copy:]WORD[+WORD] ...]
A command that has such words, or is of such a family, is left out. With copy:, that is only until the full copy is over.";
const COMMANDS_PER_ROUND: usize = 300;
const ROUNDS: u64 = 8;
/// Longer than `<soon>` in the templates, so that nothing expires between two dumps.
const SHORT_DEADLINES: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);
const SCRIPT: &[u8] = b"redis.call('incr', 'scripts') return redis.pcall(unpack(ARGV))";

struct Load<'a> {
    primary: Client,
    /// Redis and Valkey tell no replica of a second delivery, or of a consumer that has got nothing.
    is_from_peer: bool,
    left_out: Vec<&'a str>,
}

impl Load<'_> {
    /// Sends commands from scripts and from transactions, where none blocks. Each family has a database.
    fn send(&mut self, seed: u64) {
        for (database, (family, templates)) in Templates::all().into_iter().enumerate() {
            self.primary.query(&format!("SELECT {database}"));
            for (index, sample) in templates.samples(seed).take(COMMANDS_PER_ROUND).enumerate() {
                if self.leaves_out(&family, &sample.words) {
                    continue;
                }
                let script =
                    [&b"EVAL"[..], SCRIPT, b"0"].map(Vec::from).into_iter().filter(|_| index % 2 == 0);
                self.primary.query("MULTI");
                self.announce_consumer(&sample.words);
                self.primary.call_words(&script.chain(sample.words).collect::<Vec<_>>());
                self.primary.query("EXEC");
            }
        }
    }

    fn leaves_out(&self, family: &str, words: &[Vec<u8>]) -> bool {
        let has = |name: &str| {
            name == family || words.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        let delivers_again = || group_reads(words).is_some_and(|(_, ids)| ids.iter().any(|id| id != b">"));
        has("flushall")
            || self.left_out.iter().any(|names| names.trim_start_matches("copy:").split('+').all(has))
            || self.is_from_peer && delivers_again()
    }

    fn announce_consumer(&mut self, words: &[Vec<u8>]) {
        let (keys, names) = match group_reads(words) {
            _ if !self.is_from_peer || words.len() < 4 => return,
            Some((keys, _)) => (keys, &words[2..4]),
            None if words[0].ends_with(b"CLAIM") => (&words[1..2], &words[2..4]),
            None => return,
        };
        for key in keys {
            self.primary.call(&[b"XGROUP", b"CREATECONSUMER", key, &names[0], &names[1]]);
        }
    }
}

/// The keys and ids of an `XREADGROUP`.
fn group_reads<W: AsRef<[u8]>>(words: &[W]) -> Option<(&[W], &[W])> {
    let start = words.iter().position(|word| word.as_ref() == b"STREAMS")? + 1;
    (words[0].as_ref() == b"XREADGROUP").then(|| words[start..].split_at((words.len() - start) / 2))
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [port, replica, options @ ..] = args.as_slice() else { panic!("{USAGE}") };
    let [primary, mut replica] = [port, replica].map(|port| Client::connect(port.parse().expect(USAGE)));
    let (flags, left_out): (Vec<_>, _) =
        options.iter().map(String::as_str).partition(|&option| option == "--from-peer");
    let mut load = Load { primary, is_from_peer: !flags.is_empty(), left_out };

    load.send(1);
    assert_eq!(replica.ask(&format!("REPLICAOF 127.0.0.1 {port}")), "+OK");
    load.send(2);
    let deadline = Instant::now() + PATIENCE;
    while !replica.ask("INFO replication").contains("master_link_status:up") {
        assert!(Instant::now() < deadline, "the link does not come up");
        sleep(Duration::from_millis(10));
    }
    load.left_out.retain(|names| !names.starts_with("copy:"));
    for seed in 3..ROUNDS {
        load.send(seed);
        sleep(SHORT_DEADLINES);
        assert_eq!(load.primary.ask("WAIT 1 0"), ":1");
        let expected = dump(&mut load.primary);
        expected.compare(&dump(&mut replica), 0).unwrap_or_else(|difference| panic!("{difference}"));
        println!("equal data in {} keys", expected.key_count());
    }
}
