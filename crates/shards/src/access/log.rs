//! What `ACL LOG` shows: a tenant's latest refusals, with like ones counted together.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use commands::Spec;

use super::Denial;
use crate::client::{Activity, Client};
use crate::clock::Moment;
use crate::session::Caller;
use crate::tenant::Tenant;

const MAX_OBJECT_BYTES: usize = 512;
/// A refusal joins a like entry if that is among the latest few, and no older than this.
const GROUPED_ENTRIES: usize = 10;
const GROUPING_TIME: Duration = Duration::from_secs(60);

/// Where a command was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Request,
    Transaction,
    Script,
}

#[derive(Clone)]
pub struct LogEntry {
    pub id: u64,
    pub count: u64,
    pub reason: &'static str,
    pub place: Place,
    pub object: Vec<u8>,
    pub user: String,
    /// The connection as it was then.
    pub client: Arc<Client>,
    pub created: Moment,
    pub updated: Moment,
}

#[derive(Default)]
pub(crate) struct AccessLog {
    /// Newest first.
    entries: VecDeque<LogEntry>,
    next_id: u64,
}

impl Tenant {
    pub fn access_log(&self) -> Vec<LogEntry> {
        self.access_log.lock().entries.iter().cloned().collect()
    }

    pub fn reset_access_log(&self) {
        self.access_log.lock().entries.clear();
    }

    /// Of a connection that is not this tenant's, only the addresses are kept.
    pub fn log_failed_login(&self, user: &[u8], caller: &Caller) {
        let client =
            if caller.tenant.id == self.id { caller.portrait() } else { caller.client.blank_copy(0) };
        let user = String::from_utf8_lossy(&user[..user.len().min(MAX_OBJECT_BYTES)]);
        self.log_refusal("auth", Place::Request, b"AUTH", &user, client);
    }

    fn log_refusal(
        &self,
        reason: &'static str,
        place: Place,
        object: &[u8],
        user: &str,
        client: Arc<Client>,
    ) {
        let (object, now) = (&object[..object.len().min(MAX_OBJECT_BYTES)], Moment::now());
        let most = self.settings().acllog_max_len;
        let AccessLog { entries, next_id } = &mut *self.access_log.lock();
        let like = entries.iter().take(GROUPED_ENTRIES).position(|entry| {
            (entry.reason, entry.place, &*entry.object, &*entry.user) == (reason, place, object, user)
                && now - entry.updated < GROUPING_TIME
        });
        let entry = match like.and_then(|index| entries.remove(index)) {
            Some(like) => LogEntry { count: like.count + 1, client, updated: now, ..like },
            None => {
                let (id, object, user) =
                    (std::mem::replace(next_id, *next_id + 1), object.into(), user.into());
                LogEntry { id, count: 1, reason, place, object, user, client, created: now, updated: now }
            }
        };
        entries.push_front(entry);
        entries.truncate(most);
    }
}

impl Caller {
    fn portrait(&self) -> Arc<Client> {
        let copy = self.client.blank_copy(self.client.id);
        *copy.labels() = self.client.labels().clone();
        *copy.activity.lock() = Activity { command: self.last_command, ..self.client.activity() };
        copy
    }

    #[cold]
    pub(super) fn log_denial(&self, denial: Denial<'_>, spec: &Spec, place: Place) {
        let (reason, object) = match denial {
            Denial::Operator | Denial::Command => ("command", spec.name.as_bytes()),
            Denial::Key(object) | Denial::Lookup(object) => ("key", object),
            Denial::Channel(channel) => ("channel", channel),
        };
        self.tenant.log_refusal(reason, place, object, self.pass.user_name(), self.portrait());
    }
}
