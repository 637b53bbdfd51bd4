//! A journal or an append-only file is refused, or gives sound data.
//!
//! | First byte | The rest is |
//! |---|---|
//! | `M` | A whole segment |
//! | `R` | The commands of one record, which gets the right checksums |
//! | `A` | An append-only file |
//! | Other | Inline commands, which are easier to mutate than RESP, and get a record each |
#![no_main]

use std::fs;
use std::sync::LazyLock;

use crc32c::crc32c;
use moonshard_storage::aof::Source;
use moonshard_storage::{Folder, Loaded};

/// Emptied by `fuzz/run`, since a fuzzer never unwinds.
static FOLDER: LazyLock<Folder> = LazyLock::new(|| Folder::new(tempfile::tempdir().unwrap().keep()));

fn segment(records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [&b"MOONJRNL\x01"[..], &[0; 11]].concat();
    bytes.extend(crc32c(&bytes).to_le_bytes());
    for commands in records {
        let length = (commands.len() as u64).to_le_bytes();
        bytes.extend(&length[..5]);
        bytes.extend(&(!crc32c(&length)).to_le_bytes()[..3]);
        bytes.extend(crc32c(commands).to_le_bytes());
        bytes.extend(commands);
    }
    bytes
}

fn load(input: &[u8], loaded: &mut Loaded) -> bool {
    let path = FOLDER.path.join(format!("journal-{:020}.log", 0));
    let records: Vec<_> = match input {
        [b'M', ..] => {
            fs::write(path, input).unwrap();
            return FOLDER.load(loaded, &|_| true).is_ok() && loaded.findings.records > 0;
        }
        [b'A', file @ ..] => {
            fs::write(&path, file).unwrap();
            return loaded.import(Source::open(&path).unwrap(), |_| {}).is_ok();
        }
        [b'R', commands @ ..] => vec![commands.to_vec()],
        _ => {
            let lines = input.split(|&byte| byte == b'\n').skip(1).filter_map(resp::split_words);
            lines.map(|words| testkit::encoded(&words)).collect()
        }
    };
    fs::write(path, segment(&records)).unwrap();
    let is_whole = FOLDER.load(loaded, &|_| true).is_ok();
    assert!(loaded.findings.torn.is_none());
    assert_eq!(is_whole, loaded.findings.records == records.len() as u64);
    loaded.findings.records > 0
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| moonshard_fuzz::data::check(|loaded| load(input, loaded)));
