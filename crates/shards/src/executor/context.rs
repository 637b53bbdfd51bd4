//! What the handler of a command that needs more than the keyspace is given, and may answer.

use std::borrow::Cow;
use std::sync::Arc;

use commands::CommandError;
use keyspace::SliceSet;
use resp::{Protocol, RespWriter};

use super::Executor;
use crate::engine::Engine;
use crate::session::{Caller, ReplyMode};
use crate::tenant::Tenant;

/// Why a command has not replied.
#[derive(Debug)]
pub enum Halt {
    /// It failed.
    Error(CommandError),
    /// A script failed, with this error line.
    Raised(Vec<u8>),
    /// A script was stopped, by request or by a limit, and has been undone.
    Killed(CommandError),
    /// It is not allowed to run, and nothing of the request is to remain.
    Refused(CommandError),
    /// It is to be rolled back, and run again once these slices are held.
    Needs(SliceSet),
}

impl<E: Into<CommandError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Halt {
    pub(crate) fn into_line(self) -> Cow<'static, [u8]> {
        match self {
            Self::Error(error) | Self::Killed(error) | Self::Refused(error) => match error.into_text() {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            },
            Self::Raised(line) => line.into(),
            Self::Needs(_) => unreachable!("a request that needs slices is run again, and gets no error"),
        }
    }
}

pub type Outcome = Result<(), Halt>;

pub struct Context<'a> {
    pub(crate) executor: &'a mut Executor,
    pub caller: &'a mut Caller,
}

impl Context<'_> {
    pub fn engine(&self) -> &Arc<Engine> {
        self.executor.shard.engine()
    }

    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.caller.tenant
    }

    pub fn select(&mut self, database: u8) {
        self.executor.db.select(database);
    }

    /// Whether the command may leave its reply to a [wait](Caller::wait), as it may not inside `EXEC`.
    pub fn may_wait(&self) -> bool {
        !self.executor.in_transaction
    }

    /// Reports work, in units of roughly one element handled, and gives way if it has gone on long.
    pub fn pace(&self, steps: usize) {
        self.executor.db.pace(steps);
    }

    /// The most memory that a request may make the tenant take.
    pub fn ceiling_bytes(&self) -> usize {
        self.executor.ceiling_bytes()
    }

    /// The refusal of a request that would take more.
    pub fn past_the_ceiling(&self) -> Halt {
        self.executor.past_the_ceiling()
    }

    /// A glob match that gives way when it is long.
    pub fn matches(&self, pattern: &[u8], text: &[u8]) -> bool {
        self.executor.matches(pattern, text)
    }

    /// Brings the tenant's figures up to date with what this connection has just done.
    pub fn publish_figures(&mut self) {
        self.executor.publish_counts();
        self.executor.publish_held();
    }

    /// Brings the connection's own [activity](crate::Client::activity) up to date.
    pub fn publish_activity(&self, out: &RespWriter) {
        self.caller.publish(self.executor.turn.now(), 0, out);
    }

    /// Returns the connection to the state of a new one, apart from its login.
    pub fn reset_connection(&mut self, out: &mut RespWriter) {
        self.caller.let_go(|| self.executor.db.pace(8));
        self.caller.client.collect_mail(out);
        self.caller.reply_mode = ReplyMode::On;
        self.caller.set_protocol(Protocol::Resp2, out);
        self.executor.db.select(0);
    }
}
