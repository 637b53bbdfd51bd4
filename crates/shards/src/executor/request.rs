//! One request, from admission to commit.

use commands::flags::*;
use commands::parse::is;
use commands::{Catalog, CommandError, Group, Spec};
use resp::{Protocol, Reply, RespWriter};

use super::{Context, Executor, Halt, Outcome, Step};
use crate::clock::Moment;
use crate::session::{Caller, ReplyMode};
use crate::stats::{Counter, Tally};
use crate::table::{Action, Row};

const REPLY_TOO_LARGE: &str = "ERR the reply is larger than max-reply-size, so the request was rolled back";

impl Executor {
    /// Returns a step if the request has not run, and must be tried again.
    #[inline]
    pub(super) fn request(
        &mut self,
        catalog: &Catalog<Action>,
        caller: &mut Caller,
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Option<Step> {
        caller.client.collect_mail(out);
        self.begin(caller.database);
        self.required = std::mem::take(&mut caller.awaited) & self.db.attached();
        let (started, reply_start) = (self.turn.now(), out.len());
        out.allow(self.view.settings.max_reply_size);
        let mut is_push = false;
        match catalog.find(args) {
            Ok((index, row)) => {
                if let Some(wait) = self.pause_for(caller, &row.spec, args) {
                    caller.wait = Some(wait);
                    return Some(Step::Done);
                }
                caller.last_command = Some(index);
                is_push = row.spec.group == Group::PubSub && row.spec.flags.contains(SUBSCRIBED);
                let (outcome, was_queued) = match admit(caller, &row.spec, out)
                    .and_then(|()| self.authorize(caller, index, &row.spec, args))
                    .and_then(|()| self.view.unavailable.as_ref().map_or(Ok(()), |why| why.admit(&row.spec)))
                    .and_then(|()| self.admit_write(caller, &row.spec))
                {
                    Ok(()) if caller.transaction.is_some() && !row.spec.flags.contains(IMMEDIATE) => {
                        (self.queue(caller, index, &row.spec, args, out), true)
                    }
                    Ok(()) => (self.run_and_commit(caller, (index, row), args, out), false),
                    refusal => (refusal, false),
                };
                match outcome {
                    Ok(()) if was_queued => {}
                    Ok(()) => self.account_for(caller, (index, row), args, started),
                    Err(halt) => {
                        self.abandon();
                        out.truncate(reply_start);
                        match halt {
                            Halt::Needs(slices) => {
                                (caller.awaited, caller.pass.has_paid) = (slices, true);
                                return Some(Step::Needs(slices));
                            }
                            halt => self.refuse(caller, Some(index), &halt.into_line(), out),
                        }
                    }
                }
            }
            Err(_) if is_http(args) => self.drop_http_client(caller),
            Err(unmatched) => {
                let index = catalog.identify(args).ok();
                self.refuse(caller, index, unmatched.error(args).into_text().as_bytes(), out);
            }
        }
        self.local.stats.add(Counter::Requests, 1);
        self.local.stats.latency.count(self.turn.now().nanos_since(caller.ready_since));
        if caller.reply_mode != ReplyMode::On {
            out.truncate(if is_push { out.len() } else { reply_start });
            caller.mute_wait();
            caller.reply_mode = match caller.reply_mode {
                ReplyMode::Skip(1) => ReplyMode::On,
                ReplyMode::Skip(left) => ReplyMode::Skip(left - 1),
                mode => mode,
            };
        }
        None
    }

    /// An error here means that nothing of the request is to remain.
    #[inline]
    fn run_and_commit(
        &mut self,
        caller: &mut Caller,
        command: (usize, &Row),
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Outcome {
        let (index, row) = command;
        if row.spec.flags.contains(GROWS) && !self.make_room()? {
            return Err(Halt::Refused(self.out_of_memory().into()));
        }
        self.is_plain_read = row.spec.flags & (READ | WRITE | RUNS_SCRIPT) == READ;
        let block = match self.execute(caller, row, args, out) {
            Ok(()) => None,
            Err(Halt::Error(CommandError::WouldBlock(block))) => Some(block),
            Err(halt @ (Halt::Error(_) | Halt::Raised(_) | Halt::Killed(_))) => {
                self.hold_for_waiters()?;
                self.fail(index, &halt.into_line(), out);
                None
            }
            Err(halt) => return Err(halt),
        };
        check_reply_size(out)?;
        self.hold_for_waiters()?;
        caller.database = self.db.database();
        self.commit();
        if let Some(block) = block {
            self.block(caller, command, args, *block, out.protocol());
        }
        Ok(())
    }

    /// Runs a command that has been admitted, by itself or inside `EXEC`.
    #[inline]
    pub(crate) fn execute(
        &mut self,
        caller: &mut Caller,
        row: &Row,
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Outcome {
        // `EXEC` shows itself, after its commands.
        if !self.view.monitors.is_empty() && row.spec.name != "exec" {
            self.show_to_monitors(&caller.client.address, &row.spec, args);
        }
        match &row.handler {
            Action::Data(handler, _) => {
                self.hold_keys(&row.spec, args)?;
                if row.spec.flags.contains(SWELLS) {
                    return self.run_weighed(*handler, args, out);
                }
                let result = handler(&mut self.db, args, out);
                self.db.end_command(args);
                Ok(result?)
            }
            Action::Wire(handler) => handler(&mut Context { executor: self, caller }, args, out),
            Action::Shared(handler) => handler(&mut Context { executor: self, caller }, args, out),
        }
    }

    #[inline]
    fn account_for(&mut self, caller: &Caller, (index, row): (usize, &Row), args: &[&[u8]], started: Moment) {
        // A script has just read the clock for its own statistics.
        let now = if row.spec.flags.contains(RUNS_SCRIPT) { self.turn.now() } else { self.turn.read_clock() };
        let nanos = now.nanos_since(started);
        self.local.stats.tally(index, Tally::Calls, 1);
        self.local.stats.tally(index, Tally::Nanos, nanos);
        // A negative setting is then out of reach.
        if nanos / 1000 >= self.view.settings.slowlog_log_slower_than as u64 {
            self.log_slow(caller, &row.spec, args, now - started);
        }
    }

    /// A web page can make a browser send a request here, whose body would then run as commands.
    #[cold]
    fn drop_http_client(&self, caller: &Caller) {
        caller.client.kill();
        if caller.tenant.may_log() {
            tracing::warn!(
                address = caller.client.address,
                "dropping a connection that speaks HTTP to the RESP port"
            );
        }
    }

    /// Replies for a command that ran and failed.
    #[cold]
    pub(crate) fn fail(&mut self, index: usize, line: &[u8], out: &mut RespWriter) {
        self.local.stats.tally(index, Tally::Failed, 1);
        self.local.stats.count_error(line);
        out.error(line);
    }

    /// Replies for a request that did not run, which also dooms a transaction.
    #[cold]
    fn refuse(&mut self, caller: &mut Caller, index: Option<usize>, line: &[u8], out: &mut RespWriter) {
        let spec = index.map(|index| self.shard.engine().catalog().commands()[index].spec);
        let line = caller.abort_transaction(&self.db, spec, line);
        if let Some(index) = index {
            self.local.stats.tally(index, Tally::Rejected, 1);
        }
        self.local.stats.count_error(&line);
        out.error(&line);
    }
}

#[inline]
pub(crate) fn check_reply_size(out: &RespWriter) -> Outcome {
    if out.is_full() { Err(Halt::Refused(REPLY_TOO_LARGE.into())) } else { Ok(()) }
}

#[cold]
fn is_http(args: &[&[u8]]) -> bool {
    is(args[0], "post")
        || is(args[0], "host:")
        || matches!(args, [_, _, b"HTTP/1.0" | b"HTTP/1.1" | b"HTTP/2.0"])
}

/// Checks that the connection is in a state to send this command.
#[inline]
fn admit(caller: &Caller, spec: &Spec, out: &RespWriter) -> Outcome {
    let refusal = if !caller.is_authenticated && !spec.flags.contains(NO_AUTH) {
        "NOAUTH Authentication required.".into()
    } else if caller.is_subscribed() && out.protocol() == Protocol::Resp2 && !spec.flags.contains(SUBSCRIBED)
    {
        let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
        format!("ERR Can't execute '{}': only {allowed} are allowed in this context", spec.name).into()
    } else {
        return Ok(());
    };
    Err(Halt::Refused(refusal))
}
