//! Writes the first inputs of each fuzz target into `FOLDER/TARGET`, from the cases, templates and fixtures.

use std::fs;
use std::path::{Path, PathBuf};

use moonshard_fuzz::server::{PEERS, Server};
use moonshard_storage::rdb::{Item, Reader};
use testkit::{Endpoint, Templates, cases, encoded, files_in, words};

const CHECKSUM_BYTES: usize = 8;

struct Seeds {
    folder: PathBuf,
    count: usize,
}

impl Seeds {
    fn add(&mut self, target: &str, parts: &[&[u8]]) {
        self.count += 1;
        fs::create_dir_all(self.folder.join(target)).unwrap();
        fs::write(self.folder.join(target).join(format!("seed-{}", self.count)), parts.concat()).unwrap();
    }

    fn add_unsealed(&mut self, sealed: &[u8]) {
        self.add("rdb", &[&sealed[..sealed.len().saturating_sub(CHECKSUM_BYTES)]]);
    }

    fn add_cases(&mut self) {
        let files = files_in("cases");
        for step in files.iter().flat_map(|(_, text)| cases::parse(text)).flat_map(|case| case.steps) {
            let words = words(&step.command);
            match (&words[0][..], &words[1..]) {
                (b"RESTORE", [_, _, payload, ..]) => self.add_unsealed(payload),
                (b"KEYS", [pattern]) => self.add("glob", &[pattern, b"\nhello"]),
                (b"EVAL", [source, ..]) => {
                    self.add("resp", &[b"\x04", &encoded(&words), step.command.as_bytes(), b"\r\n"]);
                    self.add_literals(&String::from_utf8_lossy(source));
                }
                _ => {}
            }
        }
    }

    fn add_literals(&mut self, source: &str) {
        let literals: Vec<_> = source.split('\'').skip(1).step_by(2).map(str::as_bytes).collect();
        for (index, literal) in literals.iter().enumerate() {
            if source.contains("cjson.decode") {
                self.add("cjson", &[literal]);
            } else if source.contains("struct.") {
                self.add("struct", &[literal, b"\n\x02a record\0of some length, \xff\xfe\0"]);
            } else if ["find", "match", "gsub"].iter().any(|name| source.contains(name)) {
                self.add("pattern", &[literal, b"\n", literals[index.saturating_sub(1)]]);
            }
        }
    }

    fn add_templates(&mut self) {
        for (_, templates) in Templates::all() {
            for seed in 0..30 {
                let (mut server, samples) =
                    (Server::new(), templates.samples(seed).take(25).collect::<Vec<_>>());
                let wire: Vec<_> = samples.iter().flat_map(|sample| encoded(&sample.words)).collect();
                let lines: String = samples.iter().map(|sample| format!("\n{sample}")).collect();
                self.add("journal", &[lines.as_bytes()]);
                self.add("journal", &[[b"R", b"A"][seed as usize % 2], &wire]);
                samples.iter().for_each(|sample| drop(server.call_words(&sample.words)));
                self.add_unsealed(&server.save());
            }
        }
    }

    fn add_fixtures(&mut self) {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
        for peer in PEERS {
            let file = fs::read(fixtures.join("peers").join(peer).join("dump.rdb")).unwrap();
            let (mut reader, mut start) = (Reader::new(&file[..], Default::default()).unwrap(), 9);
            // A file of each item alone, in the encoding that its server chose.
            while let Some(item) = reader.next_item().unwrap() {
                let (is_aux, end) = (matches!(item, Item::Aux { .. }), reader.offset() as usize);
                if !is_aux {
                    self.add("rdb", &[&file[..9], &file[start..end], b"\xff"]);
                }
                start = end;
            }
        }
        let journal =
            fs::read(fixtures.join("format-1/tenants/default/journal-00000000000000000753.log")).unwrap();
        let header = [&journal[..12], &[0; 8]].concat();
        self.add("journal", &[&header, &crc32c::crc32c(&header).to_le_bytes(), &journal[24..]]);
        self.add("journal", &[b"A", &fs::read(fixtures.join("peers/redis-6.2/appendonly.aof")).unwrap()]);
    }
}

fn main() {
    let mut seeds =
        Seeds { folder: std::env::args_os().nth(1).expect("usage: seeds FOLDER").into(), count: 0 };
    seeds.add_cases();
    seeds.add_templates();
    seeds.add_fixtures();
    seeds.add("cmsgpack", &[b"\x82\xa1a\x94\x01\xc3\xc0\xd1\xff\0\xa1b\xcb\x3f\xf8\0\0\0\0\0\0"]);
}
