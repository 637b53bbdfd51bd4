//! Deterministic scripts on a replica: which runs can be sent as themselves, and running one that was.

use std::sync::Arc;

use ahash::AHashMap;
use commands::flags::*;
use commands::{Group, printable};
use keyspace::Trouble;
use resp::RespWriter;
use scripting::{Digest, Registered};

use crate::engine::Engine;
use crate::executor::{Executor, Halt};
use crate::session::Caller;
use crate::table::{Action, Row};
use crate::tenant::Tenant;

const MAX_SENT_BYTES: usize = 64 << 20;

/// Whether the command replies and acts alike wherever the data is equal, deadlines apart.
pub(super) fn is_repeatable(row: &Row) -> bool {
    let spec = &row.spec;
    match (spec.group, spec.name) {
        // The others know of the clock, or of how entries are packed.
        (Group::Stream, name) => matches!(name, "xack" | "xdel" | "xlen" | "xrange" | "xread" | "xrevrange"),
        (_, "hgetall" | "sort" | "sort_ro") => false,
        (_, "select") => true,
        (group, _) => {
            matches!(row.handler, Action::Data(..)) && !spec.flags.contains(RANDOM) && group != Group::Server
        }
    }
}

/// The scripts that a primary has lately run here. It may name them again, whatever this registry has dropped.
#[derive(Default)]
pub(crate) struct SentScripts {
    by_digest: AHashMap<Digest, Arc<Registered>>,
    bytes: usize,
}

impl SentScripts {
    fn keep(&mut self, entry: &Arc<Registered>) {
        if self.bytes > MAX_SENT_BYTES {
            *self = Self::default();
        }
        self.by_digest.entry(entry.script.digest()).or_insert_with(|| {
            self.bytes += entry.script.body().len() + size_of::<Registered>();
            entry.clone()
        });
    }
}

impl Engine {
    /// The body of one of a tenant's scripts, by its digest in hexadecimal.
    pub fn script_finder(self: &Arc<Self>, tenant: &Tenant) -> impl Fn(&[u8; 40]) -> Option<Vec<u8>> + use<> {
        let (engine, id) = (Arc::downgrade(self), tenant.id);
        move |hex| Some(engine.upgrade()?.registry.get(id, Digest::from_hex(hex)?)?.script.body().into())
    }
}

impl Executor {
    /// Keeps a body as `EVAL` does.
    pub(crate) fn cache_script(&mut self, caller: &mut Caller, body: &[u8]) -> Result<Arc<Registered>, Halt> {
        let digest = match self.script_by_body(body) {
            Ok(known) => return Ok(Arc::clone(&known)),
            Err(digest) => digest,
        };
        let entry = self.compile(caller, digest, body)?;
        if !self.register(caller, &entry, None)? {
            self.forget(digest);
        }
        Ok(entry)
    }

    /// Runs the primary's `EVAL` or `EVALSHA`. It is sent only if it ran to its end there.
    pub(crate) fn repeat_script(
        &mut self,
        caller: &mut Caller,
        sent: &mut SentScripts,
        words: &[&[u8]],
        out: &mut RespWriter,
    ) -> Result<(), Trouble> {
        let entry = if words[0].eq_ignore_ascii_case(b"eval") {
            self.cache_script(caller, words[1])
        } else {
            let registered = |digest| self.script_by_digest(digest).map(|known| Arc::clone(&known));
            let find = |digest| sent.by_digest.get(&digest).cloned().or_else(|| registered(digest));
            Digest::from_hex(words[1]).and_then(find).ok_or("NOSCRIPT No matching script.".into())
        };
        let outcome = entry.and_then(|entry| {
            sent.keep(&entry);
            self.call_again(caller, &entry, words, out)
        });
        outcome.map_err(|halt| match halt {
            Halt::Refused(line) | Halt::Killed(line) => Trouble::Refused(line.into_text().into()),
            halt => Trouble::Diverged(format!("a script failed here: {:?}", printable(&halt.into_line()))),
        })
    }
}
