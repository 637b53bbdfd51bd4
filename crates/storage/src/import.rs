//! Builds a tenant's contents from another server's files. Whatever cannot be taken over is an error.

use commands::parse::is;
use commands::printable;
use keyspace::{Code, Intake};

use crate::aof::{self, Source, Visitor};
use crate::load::Loaded;
use crate::rdb::{Item, MODULE_FIELD, payload};
use crate::replay::{Replayer, library_name};

const SHOWN_BYTES: usize = 200;

/// What an import has left out.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Omissions {
    /// Of an unfinished command or transaction at the very end.
    pub torn_bytes: u64,
    /// The modules that had data of their own, apart from keys.
    pub modules: Vec<String>,
}

impl Loaded {
    /// Reads all of `source` into what is empty so far. `progress` is told how many bytes have been read.
    pub fn import(&mut self, source: Source, progress: impl FnMut(u64)) -> Result<Omissions, aof::Error> {
        let settings = *self.db.settings();
        let mut importer = Importer {
            loaded: self,
            intake: Intake::default(),
            replayer: Replayer::default(),
            modules: Vec::new(),
            progress,
        };
        let torn_bytes = source.read(settings, &mut importer)?;
        Ok(Omissions { torn_bytes, modules: importer.modules })
    }
}

struct Importer<'a, P> {
    loaded: &'a mut Loaded,
    intake: Intake,
    replayer: Replayer,
    modules: Vec<String>,
    progress: P,
}

impl<P: FnMut(u64)> Visitor for Importer<'_, P> {
    fn item(&mut self, item: Item<'_>) -> Result<(), String> {
        match &item {
            Item::Key(key) if self.loaded.db.within(key.database, |db| db.peek(key.name).is_some()) => {
                return Err(format!("the key \"{}\" occurs twice", shown(key.name)));
            }
            Item::Aux { name: MODULE_FIELD, value } => self.modules.push(printable(value).into()),
            _ => {}
        }
        self.loaded.take(item, &mut self.intake)?;
        // The next key is checked against this one, and a command may follow.
        self.intake.flush(&mut self.loaded.db);
        Ok(())
    }

    fn command(&mut self, database: u8, args: &[&[u8]]) -> Result<(), String> {
        let Loaded { db, code, .. } = self.loaded;
        db.select(database);
        let outcome = match self.replayer.run(args, db) {
            Some(outcome) => outcome.map_err(|error| error.into_text().into_owned()),
            None => change_code(args, code),
        };
        db.commit();
        outcome.map_err(|cause| format!("\"{}\": {cause}", shown(&args[..args.len().min(2)].join(&b' '))))
    }

    fn progress(&mut self, read_bytes: u64) {
        (self.progress)(read_bytes);
    }
}

fn shown(text: &[u8]) -> impl std::fmt::Display {
    text[..text.len().min(SHOWN_BYTES)].escape_ascii()
}

/// Only what has succeeded is ever written, so a library of the same name is always meant to be replaced.
fn change_code(args: &[&[u8]], code: &mut Code) -> Result<(), String> {
    let add = |code: &mut Code, source: &[u8]| {
        code.libraries.insert(library_name(source).ok_or("the library has no name")?, source.into());
        Ok(())
    };
    let name = args[..args.len().min(2)].join(&b' ').to_ascii_lowercase();
    match (&name[..], args.get(2..).unwrap_or_default()) {
        (b"script load", &[body]) => _ = code.scripts.insert(body.into(), true),
        (b"script flush", _) => code.scripts.clear(),
        (b"function load", [.., source]) => return add(code, source),
        (b"function delete", [name]) => _ = code.libraries.remove(&*printable(name)),
        (b"function flush", _) => code.libraries.clear(),
        (b"function restore", [sealed, policy @ ..]) => {
            if policy.iter().any(|word| is(word, "flush")) {
                code.libraries.clear();
            }
            let sources = payload::to_libraries(sealed, usize::MAX).or(Err("the payload is damaged"))?;
            return sources.iter().try_for_each(|source| add(code, source));
        }
        _ => {
            return Err(
                "this command cannot be imported; have the server rewrite its files with BGREWRITEAOF".into(),
            );
        }
    }
    Ok(())
}
