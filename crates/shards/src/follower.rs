//! Applies a primary's stream, for a thread that serves no shard.
//!
//! Invariant: it runs with every slice, and commits and lets go only between the primary's transactions. So no
//! reader, snapshot or crash sees half of one. Nothing expires meanwhile, and no limit of the tenant's applies.

use std::sync::Arc;

use commands::flags::*;
use commands::{Group, printable};
use keyspace::{Batch, Trouble};
use resp::Args;
use tokio::sync::oneshot;

use crate::client::Link;
use crate::dataset::BUSY_RETRY;
use crate::engine::Engine;
use crate::executor::{Executor, Halt, Outcome, Step};
use crate::scripts::SentScripts;
use crate::session::{Caller, Session};
use crate::stats::{Counter, Tally};
use crate::table::Action;
use crate::tenant::Tenant;

/// Small transactions share a commit, and so a record of the journal.
const COMMANDS_PER_COMMIT: usize = 64;

/// What travels to a shard thread with each batch.
struct Kit {
    session: Box<Session>,
    scripts: SentScripts,
}

/// One link to a primary, which the tenant lists among its connections.
pub struct Follower {
    engine: Arc<Engine>,
    kit: Option<Kit>,
}

/// How a turn at a batch ends.
enum Progress {
    Finished,
    Unfinished,
    /// A long script of a reader has some slice.
    Obstructed,
}

impl Follower {
    pub async fn new(engine: Arc<Engine>, tenant: Arc<Tenant>, primary: String) -> Self {
        let (sender, session) = oneshot::channel();
        engine.on_shard(0, move |shard| {
            let mut session = Session::new(shard, tenant, primary, String::new());
            session.caller.client.labels().link = Some(Link::Primary);
            session.caller.seat = 0;
            _ = sender.send(session);
        });
        let Ok(session) = session.await else { return std::future::pending().await };
        Self { engine, kit: Some(Kit { session, scripts: SentScripts::default() }) }
    }

    pub fn caller(&mut self) -> &mut Caller {
        &mut self.kit.as_mut().expect("a batch is seen to its end").session.caller
    }

    /// After an error, what the batch has not had confirmed has left no trace in the data.
    pub async fn apply<B: Batch>(&mut self, mut batch: B) -> (B, Result<(), Trouble>) {
        loop {
            let (tenant, (sender, done)) = (self.caller().tenant.clone(), oneshot::channel());
            let mut parts = self.kit.take().map(|kit| (kit, batch, sender));
            let errand = move |executor: &mut Executor| {
                let (kit, batch, _) = parts.as_mut().expect("it has not ended");
                match executor.follow(kit, batch) {
                    Ok(Progress::Unfinished) => Step::Paused,
                    outcome => {
                        let (kit, batch, sender) = parts.take().expect("it has not ended");
                        _ = sender.send((kit, batch, outcome));
                        Step::Done
                    }
                }
            };
            self.engine.queue_errand(&tenant, tenant.router.all(), Box::new(errand));
            // An errand is dropped only as the engine stops.
            let Ok((kit, back, outcome)) = done.await else { return std::future::pending().await };
            (self.kit, batch) = (Some(kit), back);
            match outcome {
                Ok(Progress::Obstructed) => tokio::time::sleep(BUSY_RETRY).await,
                outcome => return (batch, outcome.map(drop)),
            }
        }
    }
}

impl Executor {
    /// Works at a batch for about one time slice.
    fn follow(&mut self, kit: &mut Kit, batch: &mut impl Batch) -> Result<Progress, Trouble> {
        self.begin(0);
        if !self.holds_all() {
            return Ok(Progress::Obstructed);
        }
        if !batch.is_current() {
            return Err(Trouble::Refused("the role has changed".into()));
        }
        self.set_following(true);
        let progress = self.apply_transactions(kit, batch);
        if progress.is_err() {
            self.abandon();
        }
        self.set_following(false);
        self.publish_held();
        self.hand_back(&mut kit.session.caller);
        kit.session.caller.publish(self.turn.now(), 0, &kit.session.out);
        progress
    }

    fn set_following(&mut self, is_following: bool) {
        (self.is_following, self.in_transaction, self.is_under_way) =
            (is_following, is_following, is_following);
        self.turn.warden.is_exempt.set(is_following);
        self.db.keep_expired(!is_following);
        self.take_new_view();
    }

    fn apply_transactions(&mut self, kit: &mut Kit, batch: &mut impl Batch) -> Result<Progress, Trouble> {
        let refused = |halt: Halt| Trouble::Refused(printable(&halt.into_line()).into());
        loop {
            self.db.begin(0, self.turn.now().unix_us());
            self.db.suspend_expiry();
            self.hold(self.db.router().all()).map_err(refused)?;
            let (mut count, mut args) = (0, Args::new());
            while let Some(placing) = batch.command(count, &mut args) {
                count += 1;
                if !args.is_empty() {
                    self.db.select(placing.database);
                    self.apply_command(kit, &args)?;
                }
                if placing.ends_transaction && count >= COMMANDS_PER_COMMIT {
                    break;
                }
                // Only a large transaction gives way in its middle, which keeps readers waiting.
                self.db.pace(if count > COMMANDS_PER_COMMIT { 16 } else { 0 });
            }
            drop(args);
            if count == 0 {
                return Ok(Progress::Finished);
            }
            self.hold_for_waiters().map_err(refused)?;
            // Clients that are blocked here may read what has come, and no more.
            self.is_following = false;
            self.commit();
            self.is_following = true;
            batch.confirm(count);
            if self.turn.is_used_up() {
                return Ok(Progress::Unfinished);
            }
        }
    }

    /// A command that fails is logged and passed over, as on Redis. It may have been meant to, after `set_repl`.
    #[inline]
    fn apply_command(&mut self, Kit { session, scripts }: &mut Kit, args: &[&[u8]]) -> Result<(), Trouble> {
        let (shard, Session { caller, out, .. }) = (self.shard.clone(), &mut **session);
        out.truncate(0);
        let outcome: Outcome = match shard.engine().catalog().find(args) {
            Ok((index, row)) => {
                self.local.stats.tally(index, Tally::Calls, 1);
                let is_scripting = row.spec.group == Group::Scripting;
                let changes_code = is_scripting && row.spec.flags.contains(WRITE);
                // Nobody reads a reply, which may have no end. A script whose reply is cut off would be undone.
                out.allow(if is_scripting { usize::MAX } else { 0 });
                match (&row.handler, row.spec.name) {
                    (Action::Data(handler, _), _) if self.view.monitors.is_empty() => {
                        let result = handler(&mut self.db, args, out);
                        self.db.end_command(args);
                        result.map_err(Halt::Error)
                    }
                    (_, "eval" | "evalsha") => return self.repeat_script(caller, scripts, args, out),
                    (Action::Data(..), _) | (_, "publish" | "spublish" | "script|load" | "script|flush") => {
                        self.execute(caller, row, args, out)
                    }
                    _ if changes_code => self.execute(caller, row, args, out),
                    _ => Err("ERR a replica does not take this command from its primary".into()),
                }
            }
            Err(unmatched) => match *args {
                [b"SCRIPT", b"CACHE", body] => self.cache_script(caller, body).map(drop),
                _ => Err(unmatched.error(args).into()),
            },
        };
        match outcome {
            Ok(()) => {}
            Err(Halt::Refused(line)) => return Err(Trouble::Refused(line.into_text().into())),
            Err(halt) => {
                self.local.stats.add(Counter::FailedFromPrimary, 1);
                if caller.tenant.may_log() {
                    let (name, line) = (printable(args[0]), halt.into_line());
                    tracing::error!(
                        tenant = caller.tenant.name(),
                        "{name:?} from the primary failed: {:?}",
                        printable(&line)
                    );
                }
            }
        }
        Ok(())
    }
}
