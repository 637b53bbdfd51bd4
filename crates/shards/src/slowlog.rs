//! `SLOWLOG`: a tenant's latest slow requests.

use std::collections::VecDeque;
use std::time::Duration;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::{Command, CommandError, Keys, Spec};
use resp::Reply;
use resp::number::parse_i64;
use scripting::Digest;

use crate::executor::{Context, Executor, Outcome};
use crate::monitor::redacted;
use crate::session::Caller;
use crate::table::{Action, Row};

const MAX_ARGS: usize = 32;
const MAX_ARG_BYTES: usize = 128;

pub(crate) fn commands() -> Vec<Row> {
    let flags = ADMIN | DANGEROUS;
    vec![
        Command::new("slowlog|get", AtLeast(2), flags | RANDOM, Keys::None, Action::shared(get))
            .help("[<count>]", "Show the latest slow requests: 10 unless told, all for -1."),
        Command::new("slowlog|len", Exactly(2), flags | RANDOM, Keys::None, Action::shared(len))
            .help("", "Count the entries."),
        Command::new(
            "slowlog|reset",
            Exactly(2),
            flags,
            Keys::None,
            Action::wire(|context, _, out| {
                context.tenant().slowlog.lock().entries.clear();
                out.ok();
                Ok(())
            }),
        )
        .help("", "Empty the log."),
    ]
}

struct Entry {
    id: i64,
    unix_seconds: i64,
    duration: Duration,
    args: Vec<Vec<u8>>,
    address: String,
    client_name: String,
}

#[derive(Default)]
pub(crate) struct SlowLog {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: i64,
}

fn shortened(arg: &[u8]) -> Vec<u8> {
    match arg.split_at_checked(MAX_ARG_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    }
}

impl Executor {
    #[cold]
    pub(crate) fn log_slow(&self, caller: &Caller, spec: &Spec, args: &[&[u8]], duration: Duration) {
        let kept = if args.len() > MAX_ARGS { MAX_ARGS - 1 } else { args.len() };
        let mut shown: Vec<_> = redacted(spec, args).take(kept).map(shortened).collect();
        if kept < args.len() {
            shown.push(format!("... ({} more arguments)", args.len() - kept).into());
        }
        // The start of a body often does not tell scripts apart. The digest is their name everywhere else.
        let name_of = |digest| self.shard.engine().script_name(&caller.tenant, digest);
        let note = match spec.name {
            "eval" | "eval_ro" => {
                Some(Digest::of(args[1])).map(|digest| format!("{digest} {}", name_of(digest)))
            }
            "evalsha" | "evalsha_ro" => Digest::from_hex(args[1]).map(|digest| name_of(digest).to_string()),
            _ => None,
        };
        if let Some(note) = note.filter(|note| !note.is_empty()) {
            shown[1].extend(format!(" -- {}", note.trim_end()).bytes());
        }
        let client_name = caller.client.labels().name.clone();
        let log = &mut *caller.tenant.slowlog.lock();
        log.entries.push_front(Entry {
            id: log.next_id,
            unix_seconds: self.db.now_ms() / 1000,
            duration,
            args: shown,
            address: caller.client.address.clone(),
            client_name,
        });
        log.next_id += 1;
        log.entries.truncate(self.view.settings.slowlog_max_len);
    }
}

fn get(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [count] => parse_i64(count)
            .filter(|&count| count >= -1)
            .ok_or("ERR count should be greater than or equal to -1")?,
        _ => return Err(CommandError::arity("slowlog|get").into()),
    };
    let log = context.tenant().slowlog.lock();
    let entries = log.entries.iter().take(count.try_into().unwrap_or(usize::MAX));
    out.array(entries.len());
    for entry in entries {
        out.array(6);
        out.integer(entry.id);
        out.integer(entry.unix_seconds);
        out.integer(entry.duration.as_micros() as i64);
        out.array(entry.args.len());
        entry.args.iter().for_each(|arg| out.bulk(arg));
        out.text(&entry.address);
        out.text(&entry.client_name);
    }
    Ok(())
}

fn len(context: &mut Context<'_>, _: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    out.count(context.tenant().slowlog.lock().entries.len());
    Ok(())
}
