//! `moonshard import` and `moonshard export`, and what `RESTORE` leaves in the journal.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use testkit::{Client, Endpoint};

use crate::harness::{Daemon, moonshard};
use crate::probes::Probe;

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/peers");

/// What the command printed, as an error if it failed.
fn run(folder: &TempDir, args: &[&str]) -> Result<String, String> {
    let output = moonshard().current_dir(folder).args(args).output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

fn serve(dir: &Path) -> (Daemon, Client) {
    let daemon = Daemon::start(&["--shards", "3", "--dir", dir.to_str().unwrap()]);
    let mut client = daemon.connect();
    client.wait_until_loaded();
    (daemon, client)
}

#[test]
fn data_comes_in_is_changed_and_goes_out_whole() {
    let folder = TempDir::new().unwrap();
    let report = run(&folder, &["import", &format!("{PEERS}/valkey-9.1")]).unwrap();
    assert!(
        report.contains("reading: 100%") && report.contains("imported 28 keys and 1 libraries"),
        "{report}"
    );

    let (daemon, mut client) = serve(&folder.path().join("data"));
    let payload = client.query("DUMP stream");
    assert_eq!(
        client.call(&[b"RESTORE", b"copy", b"9000000", payload.as_bytes().unwrap()]).to_string(),
        "+OK"
    );
    let libraries = client.query("FUNCTION DUMP");
    client.query("FUNCTION FLUSH");
    assert_eq!(client.call(&[b"FUNCTION", b"RESTORE", libraries.as_bytes().unwrap()]).to_string(), "+OK");
    let expected = testkit::dump(&mut client);
    for args in [["export", "out.rdb"], ["import", &format!("{PEERS}/redis-8.8")]] {
        assert!(
            run(&folder, &args).unwrap_err().contains("in use by another moonshard; stop the daemon first")
        );
    }
    drop(daemon);

    assert!(
        run(&folder, &["export", "out.rdb"])
            .unwrap()
            .contains("29 keys and 1 libraries to out.rdb as RDB 12")
    );
    assert_eq!(fs::metadata(folder.path().join("out.rdb")).unwrap().permissions().mode() & 0o777, 0o600);
    run(&folder, &["import", "out.rdb", "--dir", "other"]).unwrap();
    let (_daemon, mut client) = serve(&folder.path().join("other"));
    assert_eq!(expected.compare(&testkit::dump(&mut client), 0), Ok(()));
    assert_eq!(client.ask("FCALL hello 0"), "\"hi\"");
}

#[test]
fn nothing_is_replaced_unless_asked_and_a_failure_changes_nothing() {
    let (folder, source) = (TempDir::new().unwrap(), format!("{PEERS}/redis-6.2/dump.rdb"));
    let fails = |args: &[&str], cause: &str| {
        let report = run(&folder, args).unwrap_err();
        assert!(report.contains(cause), "{report}");
    };
    fails(&["export", "out.rdb"], "the tenant \"default\" has no files");
    fails(&["import", &source, "--tenant", "../x"], "a tenant's name");
    run(&folder, &["import", &source]).unwrap();
    fails(&["import", &source], "--force replaces it");
    run(&folder, &["import", &source, "--tenant", "acme"]).unwrap();

    fs::write(folder.path().join("cut.rdb"), &fs::read(&source).unwrap()[..700]).unwrap();
    fails(&["import", "cut.rdb", "--force"], "cut.rdb: at offset 700");
    fails(&["export", "cut.rdb"], "--force replaces it");
    fails(&["export", "data/tenants/acme/dump.rdb", "--force"], "among the tenants' own files");
    assert!(
        run(&folder, &["export", "cut.rdb", "--force"])
            .unwrap()
            .contains("23 keys and 0 libraries to cut.rdb as RDB 11")
    );

    // This SET has long expired.
    fs::write(
        folder.path().join("old.aof"),
        "*5\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n$4\r\nPXAT\r\n$1\r\n1\r\n*1\r\n",
    )
    .unwrap();
    let report = run(&folder, &["import", "old.aof", "--force"]).unwrap();
    assert!(report.contains("in the last 4 bytes") && report.contains("imported 0 keys"), "{report}");
    run(&folder, &["import", &source]).unwrap();
}
