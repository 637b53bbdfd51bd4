//! Append-only files that are cut short, damaged or laid out in unusual ways.

use std::fs;

use fastrand::Rng;
use moonshard_storage::rdb::payload;
use testkit::{Endpoint, encoded};

use crate::allocation::largest_in;
use crate::server::{Server, fixture};

fn commands(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| encoded(&line.split(' ').collect::<Vec<_>>())).collect()
}

fn folder(files: &[(&str, &[u8])]) -> Result<Server, String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let outcome = Server::import(folder.path()).map(|(server, _)| server);
    outcome.map_err(|error| error.to_string().replace(folder.path().to_str().unwrap(), ""))
}

#[test]
fn a_torn_tail_loses_only_its_last_command_or_transaction() {
    let pieces =
        [commands(&["INCR n"]), b"#TS:1\r\n".to_vec(), commands(&["MULTI", "INCR n", "INCR n", "EXEC"])];
    let (bytes, ends) = (pieces.concat(), [1, 2, 3].map(|count| pieces[..count].concat().len()));
    for len in 0..=bytes.len() {
        let (mut server, omissions) = Server::import_bytes(&bytes[..len]).unwrap();
        let whole = ends.iter().filter(|&&end| end <= len).count();
        assert_eq!(server.ask("GET n"), ["nil", "\"1\"", "\"1\"", "\"3\""][whole]);
        assert_eq!(omissions.torn_bytes == 0, len == 0 || ends.contains(&len), "{len}");
    }
}

#[test]
fn the_base_comes_first_and_history_is_not_read() {
    let manifest = b"# note\nfile \"a b\" seq 2 type i\nfile gone seq 1 type h\ntype b seq 1 file base\nfile c seq 3 type i\n";
    let [base, first, second] = ["SET k 1", "APPEND k 2", "APPEND k 3"].map(|line| commands(&[line]));
    let mut server =
        folder(&[("x.manifest", manifest), ("base", &base), ("a b", &first), ("c", &second)]).unwrap();
    assert_eq!(server.ask("GET k"), "\"123\"");
    let torn = folder(&[("x.manifest", manifest), ("base", &base), ("a b", &first[..9]), ("c", &second)]);
    assert_eq!(torn.err().unwrap(), "/a b: at offset 0: the file ends too early");
}

#[test]
fn a_bad_manifest_is_refused() {
    for (manifest, expected) in [
        ("file ../x type b", "/x.manifest: line 1: the file is not in this folder"),
        ("file x type b\nfile y type b", "/x.manifest: line 2: this is a second base file"),
        ("file x", "/x.manifest: line 1: there is no type"),
        ("", "/x.manifest: the manifest lists no file"),
        ("file x type i", "/x: No such file or directory (os error 2)"),
    ] {
        assert_eq!(folder(&[("x.manifest", manifest.as_bytes())]).err().unwrap(), expected);
    }
    assert!(folder(&[]).err().unwrap().contains("the folder has 0 append-only manifests"));
}

#[test]
fn nothing_is_skipped_in_silence() {
    for (tail, expected) in [
        (commands(&["JSON.SET doc $ 1"]), "\"JSON.SET doc\": this command cannot be imported"),
        (commands(&["LPUSH k 1"]), "\"LPUSH k\": WRONGTYPE"),
        (commands(&["SELECT 16"]), "ERR DB index is out of range"),
        (b"SET k 2\r\n".to_vec(), "this is neither RDB data nor a command"),
        (b"*-1\r\n".to_vec(), "a length is damaged"),
    ] {
        let error = Server::import_bytes(&[commands(&["SET k 1"]), tail].concat()).err().unwrap();
        assert!(error.problem.to_string().starts_with(&format!("at offset 27: {expected}")), "{error}");
    }
}

#[test]
fn scripts_and_libraries_follow_their_commands() {
    let [a, b, c] = ["a", "b", "c"].map(|name| format!("#!lua name={name}\n").into_bytes());
    let bytes = [
        encoded(&[&b"function"[..], b"load", &a]),
        encoded(&[&b"FUNCTION"[..], b"RESTORE", &payload::of_libraries([&b, &c]), b"flush"]),
        commands(&["function delete b", "script load old", "script flush", "SCRIPT LOAD new"]),
    ];
    let code = Server::import_bytes(&bytes.concat()).unwrap().0.loaded.code;
    assert!(code.libraries.values().eq([&c]) && code.scripts.keys().eq([b"new"]));
}

#[test]
fn a_command_with_a_huge_reply_takes_no_memory() {
    let file = commands(&["SADD s member", "SRANDMEMBER s -10000000", "SADD s other"]);
    let largest = largest_in(|| assert_eq!(Server::import_bytes(&file).unwrap().0.ask("SCARD s"), ":2"));
    assert!(largest < 1 << 20, "{largest}");
}

#[test]
fn corruption_never_panics() {
    let (file, mut rng) = (fs::read(fixture("redis-6.2/appendonly.aof")).unwrap(), Rng::with_seed(3));
    let is_refused = |_: &usize| {
        let mut damaged = file.clone();
        damaged[rng.usize(file.len() - 400..file.len())] = *rng.choice(b"0123456789*$#-\r\n").unwrap();
        Server::import_bytes(&damaged).is_err()
    };
    assert!((0..200).filter(is_refused).count() > 100);
}
