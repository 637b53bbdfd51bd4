//! A server in process: the command table over one `Db`, with a clock that the test sets.
//!
//! It holds every handler to its contract. Only the slices of declared keys are attached, a failure
//! neither changes nor replies anything, a success gives exactly one reply, and only writes write.

use keyspace::{Db, Router, Savepoint, SliceSet, Targets};
use moonshard_commands::{Catalog, Command, CommandError, Flags, Handler, parse};
use resp::{Protocol, Reply, RespWriter};
use testkit::{Dump, Endpoint, Value};

const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct Server {
    pub db: Db,
    pub now_ms: i64,
    pub database: u8,
    /// Nothing expires, as when effects are replayed.
    pub suspends_expiry: bool,
    catalog: Catalog<Handler<RespWriter>>,
    protocol: Protocol,
}

impl Server {
    pub fn new(slices: usize, seed: u64) -> Self {
        let mut db = Db::standalone(Router::new(slices, 0), seed);
        db.set_effect_targets(Targets::all());
        Self {
            db,
            now_ms: 1_800_000_000_000,
            database: 0,
            suspends_expiry: false,
            catalog: Catalog::new(moonshard_commands::all()),
            protocol: Protocol::Resp2,
        }
    }

    /// Runs a command, and leaves its changes uncommitted.
    pub fn run(&mut self, args: &[&[u8]]) -> Value {
        self.db.begin(self.database, self.now_ms * 1000);
        if self.suspends_expiry {
            self.db.suspend_expiry();
        }
        let mut out = RespWriter::new(self.protocol);
        out.allow(MAX_REPLY_BYTES);
        let outcome = match self.catalog.find(args) {
            Ok((_, &command)) => self.run_handler(command, args, &mut out),
            Err(unmatched) => {
                self.configure(args).unwrap_or_else(|| Err(unmatched.error(args))).map(|()| out.ok())
            }
        };
        match outcome {
            Ok(()) => {}
            Err(CommandError::WouldBlock(_)) => out.null_array(),
            Err(error) => out.error(error.into_text().as_bytes()),
        }
        let mut unread = out.as_bytes();
        let reply = Value::read(&mut unread).ok().filter(|_| unread.is_empty());
        reply.unwrap_or_else(|| panic!("{}: not one reply: {}", shown(args), out.as_bytes().escape_ascii()))
    }

    fn run_handler(
        &mut self,
        Command { spec, handler }: Command<Handler<RespWriter>>,
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Result<(), CommandError> {
        let db = &mut self.db;
        let mut held = if spec.flags.contains(Flags::ALL_SLICES) { db.attached() } else { SliceSet::EMPTY };
        spec.keys.for_each(args, |index| held |= SliceSet::only(db.router().slice_of(args[index])));
        let others: Vec<_> =
            db.attached().without(held).iter().map(|index| (index, db.detach(index))).collect();
        db.take_counts();
        let outcome = handler(db, args, out);
        db.end_command(args);
        others.into_iter().for_each(|(index, slice)| db.attach(index, slice));

        // A blocked XREADGROUP has already created its consumer.
        let failed = !matches!(outcome, Ok(()) | Err(CommandError::WouldBlock(_)));
        let may_change = !failed && spec.flags.intersects(Flags::WRITE | Flags::REPLICATES);
        assert!(may_change || db.take_counts().changes == 0, "{}: changed data: {outcome:?}", shown(args));
        assert!(outcome.is_ok() || out.is_empty(), "{}: replied and then failed", shown(args));
        outcome
    }

    /// Runs those of the daemon's own commands that the kit needs.
    fn configure(&mut self, args: &[&[u8]]) -> Option<Result<(), CommandError>> {
        match (&args[0].to_ascii_uppercase()[..], &args[1..]) {
            (b"SELECT", [index]) => {
                return Some(parse::parse_database(index).map(|index| self.database = index));
            }
            (b"SELECT", _) => return Some(Err(CommandError::arity_of(args))),
            (b"HELLO", [b"2"]) => self.protocol = Protocol::Resp2,
            (b"HELLO", [b"3"]) => self.protocol = Protocol::Resp3,
            (b"CONFIG", [b"SET", b"list-max-listpack-size", size]) => {
                let list_max_listpack_size = parse::parse_i64(size).ok()?;
                self.db.set_settings(keyspace::Settings { list_max_listpack_size, ..*self.db.settings() });
            }
            (b"CONFIG", [b"SET", name, value]) => {
                let mut settings = *self.db.settings();
                *match *name {
                    b"hash-max-listpack-entries" => &mut settings.hash_max_listpack_entries,
                    b"hash-max-listpack-value" => &mut settings.hash_max_listpack_value,
                    b"set-max-intset-entries" => &mut settings.set_max_intset_entries,
                    b"set-max-listpack-entries" => &mut settings.set_max_listpack_entries,
                    b"set-max-listpack-value" => &mut settings.set_max_listpack_value,
                    b"zset-max-listpack-entries" => &mut settings.zset_max_listpack_entries,
                    b"zset-max-listpack-value" => &mut settings.zset_max_listpack_value,
                    b"stream-node-max-entries" => &mut settings.stream_node_max_entries,
                    b"stream-node-max-bytes" => &mut settings.stream_node_max_bytes,
                    b"hll-sparse-max-bytes" => &mut settings.hll_sparse_max_bytes,
                    _ => return None,
                } = parse::parse_count(value).ok()?;
                self.db.set_settings(settings);
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    /// A view whose commands stay uncommitted.
    pub fn uncommitted(&mut self) -> impl Endpoint {
        Uncommitted(self)
    }

    /// All that is stored, with what has expired but has not been removed.
    pub fn dump(&mut self) -> Dump {
        let before = (self.database, std::mem::replace(&mut self.suspends_expiry, true));
        let dump = testkit::dump(&mut self.uncommitted());
        (self.database, self.suspends_expiry) = before;
        dump
    }

    pub fn roll_back(&mut self) {
        self.db.rollback_to(Savepoint::default());
    }
}

impl Endpoint for Server {
    fn call(&mut self, args: &[&[u8]]) -> Value {
        let reply = self.run(args);
        self.db.commit();
        reply
    }
}

struct Uncommitted<'a>(&'a mut Server);

impl Endpoint for Uncommitted<'_> {
    fn call(&mut self, args: &[&[u8]]) -> Value {
        self.0.run(args)
    }
}

fn shown(args: &[&[u8]]) -> String {
    args.join(&b' ').escape_ascii().to_string()
}
