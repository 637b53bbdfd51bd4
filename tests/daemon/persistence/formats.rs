//! Keeps the files of earlier format versions loading. The folders `tests/fixtures/format-N` never change.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{OK, expect, files_in};
use crate::harness::Daemon;

#[test]
fn the_files_of_format_version_1_load() {
    let folder = TempDir::new().unwrap();
    let (fixture, copy) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"), folder.path());
    fs::create_dir_all(copy.join("data/tenants/default")).unwrap();
    for file in files_in(&fixture.join("tenants/default")) {
        fs::copy(&file, copy.join("data").join(file.strip_prefix(&fixture).unwrap())).unwrap();
    }
    let mut daemon = Daemon::start_in(folder, &[]);
    daemon.restart(&[]);
    expect(
        &mut daemon.connect(),
        &[
            ("MGET string counter", r#"["text", "2"]"#),
            ("PEXPIRETIME string", ":32503680000000"),
            ("LRANGE list 0 -1", r#"["a", "b", "c"]"#),
            ("SMEMBERS set", r#"["1", "2"]"#),
            ("ZRANGE zset 0 -1 WITHSCORES", r#"["a", "1.5", "b", "2"]"#),
            ("HPEXPIRETIME hash FIELDS 2 timed plain", "[:32503680000000, :-1]"),
            ("XPENDING stream group", r#"[:1, "1-1", "1-1", [["consumer", "1"]]]"#),
            ("EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0", ":1"),
            ("EVALSHA 7f923f79fe76194c868d7e1d0820de36700eb649 0", ":2"),
            ("FCALL saved 0", r#""saved""#),
            ("FCALL journaled 0", r#""journaled""#),
            ("SELECT 12", OK),
            ("GET elsewhere", r#""12""#),
        ],
    );
}
