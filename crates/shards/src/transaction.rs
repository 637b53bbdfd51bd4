//! `MULTI`, `EXEC` and `DISCARD`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use commands::Arity::Exactly;
use commands::flags::*;
use commands::{Command, CommandError, Flags, Keys, Spec};
use keyspace::{Db, SliceSet};
use resp::{Args, Reply, RespWriter};

use crate::blocking::time_out_at_once;
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::session::Caller;
use crate::stats::Tally;
use crate::table::{Action, Row};

/// Bounds the commands that one transaction queues.
const MAX_BYTES: usize = 1 << 30;
/// Commands that only store their arguments take up to this many times their size, with their records.
const PLAIN_GROWTH: usize = 4;

pub(crate) fn commands() -> Vec<Row> {
    vec![
        Command::new("multi", Exactly(1), FAST | IMMEDIATE, Keys::None, Action::wire(multi)),
        Command::new("exec", Exactly(1), IMMEDIATE, Keys::None, Action::wire(exec)),
        Command::new("discard", Exactly(1), FAST | IMMEDIATE, Keys::None, Action::wire(discard)),
    ]
}

/// The commands queued since `MULTI`.
pub(crate) struct Transaction {
    bytes: Vec<u8>,
    /// Where each argument ends in `bytes`.
    arg_ends: Vec<usize>,
    /// Each command's index in the catalog, and how many arguments it has.
    commands: Vec<(usize, usize)>,
    pub(crate) flags: Flags,
    slices: SliceSet,
    is_doomed: bool,
    /// By position, the errors of scripts that have been killed. A second run must not revive them.
    killed: RefCell<BTreeMap<usize, Vec<u8>>>,
}

impl Transaction {
    pub(crate) fn len(&self) -> usize {
        self.commands.len()
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.arg_ends.len() * 3 * size_of::<usize>()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Args<'_>)> {
        let (mut ends, mut start) = (self.arg_ends.iter(), 0);
        self.commands.iter().map(move |&(index, count)| {
            (
                index,
                ends.by_ref()
                    .take(count)
                    .map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end])
                    .collect(),
            )
        })
    }
}

impl Caller {
    fn end_transaction(&mut self, db: &Db) {
        self.transaction = None;
        self.watch.clear(&self.tenant, || db.pace(8));
    }

    /// Notes that a request was refused, and returns the error to give for it.
    pub(crate) fn abort_transaction(&mut self, db: &Db, refused: Option<Spec>, line: &[u8]) -> Vec<u8> {
        if refused.is_some_and(|spec| spec.name == "exec") {
            self.end_transaction(db);
            return [
                b"EXECABORT Transaction discarded because of: ",
                line.strip_prefix(b"ERR ").unwrap_or(line),
            ]
            .concat();
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.is_doomed = true;
        }
        line.into()
    }
}

impl Executor {
    pub(crate) fn queue(
        &mut self,
        caller: &mut Caller,
        index: usize,
        spec: &Spec,
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Outcome {
        if spec.flags.contains(NO_MULTI) {
            return Err(Halt::Refused("ERR Command not allowed inside a transaction".into()));
        }
        if spec.flags.contains(GROWS) && !self.make_room()? {
            return Err(Halt::Refused(self.out_of_memory().into()));
        }
        let transaction = caller.transaction.as_mut().expect("the caller is in a transaction");
        if transaction.memory_bytes() > MAX_BYTES {
            return Err(Halt::Refused("ERR the transaction is larger than 1 GB".into()));
        }
        if !transaction.is_doomed {
            for arg in args {
                transaction.bytes.extend_from_slice(arg);
                transaction.arg_ends.push(transaction.bytes.len());
            }
            transaction.commands.push((index, args.len()));
        }
        // With every slice in hand there can be no second run, which a command that cannot be undone must not have.
        let is_data = matches!(self.shard.engine().catalog().commands()[index].handler, Action::Data(..));
        let is_undoable = is_data || spec.flags.contains(UNDOABLE);
        transaction.slices |= if is_undoable { self.slices_for(spec, args) } else { self.db.router().all() };
        transaction.flags |= spec.flags;
        out.status(b"QUEUED");
        Ok(())
    }

    fn run_transaction(
        &mut self,
        caller: &mut Caller,
        transaction: &Transaction,
        out: &mut RespWriter,
    ) -> Outcome {
        let shard = self.shard.clone();
        out.array(transaction.len());
        for (position, (index, args)) in transaction.iter().enumerate() {
            if let Some(line) = transaction.killed.borrow().get(&position) {
                out.error(line);
                continue;
            }
            self.refresh();
            let row = &shard.engine().catalog().commands()[index];
            let allowed = self.authorize_queued(caller, index, &row.spec, &args);
            match allowed.and_then(|()| self.execute(caller, row, &args, out)) {
                Ok(()) => {}
                Err(Halt::Error(CommandError::WouldBlock(block))) => time_out_at_once(&block, out),
                Err(halt @ Halt::Killed(_)) => {
                    let line = halt.into_line();
                    self.fail(index, &line, out);
                    transaction.killed.borrow_mut().insert(position, line.into_owned());
                }
                Err(halt @ (Halt::Error(_) | Halt::Raised(_))) => self.fail(index, &halt.into_line(), out),
                Err(halt) => return Err(halt),
            }
            self.check_ceiling(row.spec.flags.contains(GROWS), PLAIN_GROWTH * transaction.memory_bytes())?;
            self.local.stats.tally(index, Tally::Calls, 1);
            self.db.pace(16);
        }
        self.hold_for_waiters()
    }
}

fn multi(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if context.caller.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    context.caller.transaction = Some(Transaction {
        bytes: Vec::with_capacity(256),
        arg_ends: Vec::with_capacity(16),
        commands: Vec::new(),
        flags: NONE,
        slices: SliceSet::EMPTY,
        is_doomed: false,
        killed: RefCell::default(),
    });
    out.ok();
    Ok(())
}

fn exec(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let outcome = run_queued(context, out);
    let Context { executor, caller } = context;
    if !executor.view.monitors.is_empty()
        && let Ok((_, row)) = executor.shard.clone().engine().catalog().find(args)
    {
        executor.show_to_monitors(&caller.client.address, &row.spec, args);
    }
    outcome
}

fn run_queued(Context { executor, caller }: &mut Context<'_>, out: &mut RespWriter) -> Outcome {
    let transaction = caller.transaction.as_ref().ok_or("ERR EXEC without MULTI")?;
    if transaction.is_doomed {
        caller.end_transaction(&executor.db);
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    if transaction.flags.intersects(GROWS | RUNS_SCRIPT)
        && !executor.make_room()?
        && transaction.flags.contains(GROWS)
    {
        return Err(Halt::Refused(executor.out_of_memory().into()));
    }
    executor.hold(transaction.slices | caller.watch.slices)?;
    if caller.watch.is_broken(&executor.db) {
        out.null_array();
    } else {
        let transaction = caller.transaction.take().expect("it was there above");
        (executor.in_transaction, executor.is_under_way) = (true, true);
        let outcome = executor.run_transaction(caller, &transaction, out);
        executor.in_transaction = false;
        // It stays, with its watch, for a second run.
        caller.transaction = Some(transaction);
        outcome?;
    }
    caller.end_transaction(&executor.db);
    Ok(())
}

fn discard(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.caller.transaction.as_ref().ok_or("ERR DISCARD without MULTI")?;
    context.caller.end_transaction(&context.executor.db);
    out.ok();
    Ok(())
}
