//! Every recorded case gives Redis's replies, whatever the shard count.

use testkit::{cases, files_in};

use crate::harness::Daemon;

fn check_all(shards: usize) {
    let usual = Daemon::with_shards(shards);
    let deterministic = Daemon::start(&["--shards", &shards.to_string(), "--deterministic-scripts", "yes"]);
    let (mut count, mut failures) = (0, Vec::new());
    for (file, text) in files_in("cases") {
        let daemon = if file.starts_with("deterministic") { &deterministic } else { &usual };
        for case in cases::parse(&text) {
            count += 1;
            failures
                .extend(case.check(&mut daemon.connect()).err().map(|failure| format!("{file}: {failure}")));
        }
    }
    assert!(count > 500, "only {count} cases were found");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn on_one_shard() {
    check_all(1);
}

#[test]
fn on_two_shards() {
    check_all(2);
}

#[test]
fn on_seven_shards() {
    check_all(7);
}
