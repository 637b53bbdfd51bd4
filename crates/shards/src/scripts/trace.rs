//! Records what a script does, for a caller that asks. It stands between the script and its host, so the
//! commands of other scripts pay nothing for it.

use std::collections::{BTreeMap, BTreeSet};

use commands::Catalog;
use keyspace::{Router, SliceSet};
use scripting::{CallError, Host, LuaReply, Stop, quoted};

use super::host::MAX_LOGGED_BYTES;
use crate::table::Action;

/// Of a script that loops, only the start is kept.
const MAX_STEPS: usize = 10_000;
const MAX_WORDS: usize = 32;

/// The latest run of a caller's script. That of a run which had to be repeated is gone.
#[derive(Debug, Default)]
pub struct Trace {
    pub steps: Vec<Step>,
    pub omitted_steps: usize,
    /// The keys that it has used and that were not among its `KEYS`, quoted.
    pub undeclared: BTreeSet<String>,
    /// A key, quoted, for each shard that has any that it has declared or used.
    pub key_by_shard: BTreeMap<usize, String>,
}

#[derive(Debug)]
pub enum Step {
    /// `reply` is the Lua value that the script got, or the text of an error.
    Call {
        line: Option<u32>,
        command: String,
        shards: SliceSet,
        reply: Result<String, String>,
    },
    Log(String),
}

impl Trace {
    fn add(&mut self, step: impl FnOnce() -> Step) {
        if self.steps.len() < MAX_STEPS {
            self.steps.push(step());
        } else {
            self.omitted_steps += 1;
        }
    }
}

pub(super) struct Tracer<'a> {
    pub(super) host: &'a mut dyn Host,
    pub(super) catalog: &'a Catalog<Action>,
    pub(super) router: Router,
    pub(super) declared: &'a [&'a [u8]],
    pub(super) trace: &'a mut Trace,
}

impl Tracer<'_> {
    pub(super) fn begin(mut self) -> Self {
        self.declared.iter().for_each(|key| _ = self.note_key(key));
        self
    }

    fn note_key(&mut self, key: &[u8]) -> SliceSet {
        let shard = self.router.slice_of(key);
        self.trace.key_by_shard.entry(shard).or_insert_with(|| quoted(key));
        SliceSet::only(shard)
    }

    fn note_keys(&mut self, args: &[&[u8]]) -> SliceSet {
        let mut shards = SliceSet::EMPTY;
        let Ok((_, row)) = self.catalog.find(args) else { return shards };
        row.spec.keys.for_each(args, |index| {
            shards |= self.note_key(args[index]);
            if self.trace.undeclared.len() < MAX_STEPS && !self.declared.contains(&args[index]) {
                self.trace.undeclared.insert(quoted(args[index]));
            }
        });
        if row.spec.flags.contains(commands::flags::ALL_SLICES) { self.router.all() } else { shards }
    }
}

/// Only words that would be misread otherwise are quoted.
fn command_line(args: &[&[u8]]) -> String {
    let word = |arg: &&[u8]| {
        let text = quoted(arg);
        let is_plain = !arg.is_empty() && text.len() == arg.len() + 2 && !text.contains([' ', '(']);
        if is_plain { text.trim_matches('"').to_owned() } else { text }
    };
    let rest = (args.len() > MAX_WORDS).then(|| format!("...({} words)", args.len()));
    args.iter().take(MAX_WORDS).map(word).chain(rest).collect::<Vec<_>>().join(" ")
}

impl Host for Tracer<'_> {
    fn call(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError> {
        let (line, shards) = (out.calling_line(), self.note_keys(args));
        let outcome = self.host.call(args, out);
        self.trace.add(|| {
            let reply = match &outcome {
                Ok(()) => out.describe().ok_or_else(|| "the reply is too large".into()),
                Err(CallError::Reply(line)) => Err(commands::printable(line).into()),
                Err(CallError::Stop) => Err("the script is stopped".into()),
            };
            Step::Call { line, command: command_line(args), shards, reply }
        });
        outcome
    }

    fn log(&mut self, _: u8, message: &[u8]) {
        self.trace
            .add(|| Step::Log(commands::printable(&message[..message.len().min(MAX_LOGGED_BYTES)]).into()));
    }

    fn poll(&mut self, heap_bytes: usize) -> Result<(), Stop> {
        self.host.poll(heap_bytes)
    }

    fn pending_bytes(&self) -> usize {
        self.host.pending_bytes()
    }

    fn replicate_commands(&mut self) -> bool {
        self.host.replicate_commands()
    }

    fn set_repl(&mut self, flags: u8) -> Result<(), CallError> {
        self.host.set_repl(flags)
    }

    fn acl_check(&mut self, args: &[&[u8]]) -> Result<bool, CallError> {
        self.host.acl_check(args)
    }
}
