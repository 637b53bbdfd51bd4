//! One connection's requests, replies and state. It travels to whichever thread runs them.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;

use keyspace::SliceSet;
use resp::{Protocol, Reply, Requests, RespWriter};
use tokio::sync::mpsc;

use crate::access::Pass;
use crate::client::{Activity, Client};
use crate::clock::Moment;
use crate::gate::Gate;
use crate::pubsub::Subscriptions;
use crate::shard::Shard;
use crate::stats::Counter;
use crate::tenant::Tenant;
use crate::transaction::Transaction;
use crate::watch::Watch;

/// Something that a connection waits for, holding no slice, before it goes on. It yields the reply that is
/// still owed, if any. Dropping it calls the wait off.
pub type Wait = Pin<Box<dyn Future<Output = RespWriter> + Send>>;

/// What `CLIENT REPLY` has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyMode {
    #[default]
    On,
    Off,
    /// Drops this many more replies.
    Skip(u8),
}

pub struct Session {
    pub requests: Requests,
    pub out: RespWriter,
    /// No further request runs while `out` is longer than this.
    pub output_mark: usize,
    pub caller: Caller,
}

impl Session {
    pub fn new(shard: &Shard, tenant: Arc<Tenant>, address: String, local_address: String) -> Box<Self> {
        let client = tenant.admit(&address, &local_address, true).expect("it is exempt from the limit");
        shard.count(&tenant, Counter::Connections, 1);
        let caller = Caller {
            client,
            tenant,
            home: shard.index(),
            seat: shard.index(),
            seated_in: None,
            database: 0,
            is_authenticated: false,
            pass: Pass::default(),
            reply_mode: ReplyMode::On,
            is_closing: false,
            wait: None,
            is_wait_brief: false,
            download: None,
            attachment: None,
            gate: Gate::default(),
            last_command: None,
            ready_since: Moment::NEVER,
            has_turn: false,
            queued_at: None,
            awaited: SliceSet::EMPTY,
            transaction: None,
            watch: Watch::default(),
            subscriptions: Subscriptions::default(),
            is_monitor: false,
            trace: None,
        };
        Box::new(Self {
            requests: Requests::default(),
            out: RespWriter::default(),
            output_mark: usize::MAX,
            caller,
        })
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        !self.requests.is_empty()
            && self.out.len() <= self.output_mark
            && self.caller.wait.is_none()
            && self.caller.download.is_none()
            && !self.caller.is_closing
            && !self.caller.client.is_killed()
    }
}

/// The state of a connection that its commands read and change.
pub struct Caller {
    pub client: Arc<Client>,
    pub(crate) tenant: Arc<Tenant>,
    /// The shard whose thread has the connection.
    pub(crate) home: usize,
    /// Its slice for scripts that have no keys, and its thread when all are in use.
    pub(crate) seat: usize,
    /// The tenant among whose connections it has that seat.
    pub(crate) seated_in: Option<u64>,
    pub(crate) database: u8,
    pub is_authenticated: bool,
    pub(crate) pass: Pass,
    pub reply_mode: ReplyMode,
    /// The connection is to close once its replies are sent.
    pub is_closing: bool,
    pub wait: Option<Wait>,
    /// The wait is seen out even if the client has sent all that it will.
    pub is_wait_brief: bool,
    /// Bytes to send as they are, at the pace at which the client reads. No request runs until they end.
    pub download: Option<mpsc::Receiver<Vec<u8>>>,
    /// What the embedder keeps from one of its commands to the next.
    pub attachment: Option<Box<dyn Any + Send>>,
    pub(crate) gate: Gate,
    /// When the requests that are being served began to wait or to run.
    pub(crate) ready_since: Moment,
    /// It has waited for its tenant's turn, and has yet to use it.
    pub(crate) has_turn: bool,
    /// When it went to the inbox that it is being served from.
    pub(crate) queued_at: Option<Moment>,
    pub(crate) last_command: Option<usize>,
    /// The slices that the next request has had to wait for, and keeps until it ends.
    pub(crate) awaited: SliceSet,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) watch: Watch,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) is_monitor: bool,
    /// If it is set, each run of a script replaces it.
    pub trace: Option<Box<crate::Trace>>,
}

impl Caller {
    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    pub fn wait_briefly(&mut self, reply: impl Future<Output = RespWriter> + Send + 'static) {
        self.wait = Some(Box::pin(reply));
        self.is_wait_brief = true;
    }

    /// A turn is good only until the connection's task next waits.
    #[inline]
    pub fn end_turn(&mut self) {
        (self.has_turn, self.ready_since) = (false, Moment::NEVER);
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn is_subscribed(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    pub fn set_protocol(&self, protocol: Protocol, out: &mut RespWriter) {
        self.client.set_mail_protocol(protocol);
        out.set_protocol(protocol);
    }

    /// Drops the reply that its wait will give.
    #[cold]
    pub(crate) fn mute_wait(&mut self) {
        if let Some(wait) = self.wait.take() {
            self.wait = Some(Box::pin(async {
                wait.await;
                RespWriter::default()
            }));
        }
    }

    /// Shows the connection's present state to `CLIENT LIST`.
    #[inline]
    pub(crate) fn publish(&self, at: Moment, input_bytes: usize, out: &RespWriter) {
        *self.client.activity.lock() = Activity {
            at,
            command: self.last_command,
            database: self.database,
            protocol: out.protocol(),
            subscriptions: self.subscriptions.counts(),
            queued: self.transaction.as_ref().map(Transaction::len),
            watched_keys: self.watch.len(),
            is_monitor: self.is_monitor,
            input_bytes,
            output_bytes: out.len(),
        };
    }

    /// Ends its transaction, watches, subscriptions and monitoring.
    pub(crate) fn let_go(&mut self, pace: impl Fn()) {
        self.transaction = None;
        self.watch.clear(&self.tenant, &pace);
        self.subscriptions.clear(&self.tenant, &self.client, &pace);
        self.stop_monitoring();
    }

    /// Leaves no trace in its tenant.
    pub(crate) fn leave(&mut self) {
        self.let_go(|| {});
        self.tenant.clients.lock().remove(&self.client.id);
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.wait = None;
        self.leave();
    }
}
