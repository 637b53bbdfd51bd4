//! What a request has to tell others. It is sent at the commit, and so never for a run that is undone.

use keyspace::{Event, Events};
use resp::{Reply, RespWriter};

use super::Scope;
use crate::client::{Client, Delivery};
use crate::executor::Executor;
use crate::quota::Quota;
use crate::stats::Counter;

pub(crate) enum Outgoing {
    Message { scope: Scope, channel: Box<[u8]>, payload: Box<[u8]> },
    Event(Event),
    Monitored(String),
}

impl Outgoing {
    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Message { channel, payload, .. } => channel.len() + payload.len(),
                Self::Event(event) => event.key.len(),
                Self::Monitored(line) => line.len(),
            }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    items: Vec<Outgoing>,
    memory_bytes: usize,
}

impl Outbox {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub(crate) fn push(&mut self, item: Outgoing) {
        self.memory_bytes += item.memory_bytes();
        self.items.push(item);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.memory_bytes -= self.items.drain(len..).map(|item| item.memory_bytes()).sum::<usize>();
        self.items.shrink_to_fit();
    }
}

impl Executor {
    /// Moves the keyspace's events here, in order with what has been published.
    #[inline]
    pub(crate) fn collect_events(&mut self) {
        if let Some(events) = self.db.take_events() {
            events.into_iter().for_each(|event| self.outbox.push(Outgoing::Event(event)));
        }
    }

    pub(crate) fn send_outbox(&mut self) {
        for item in std::mem::take(&mut self.outbox).items {
            match item {
                Outgoing::Message { scope, channel, payload } => {
                    _ = self.broadcast(scope, &channel, &payload)
                }
                Outgoing::Event(event) => self.announce(&event),
                Outgoing::Monitored(line) => {
                    for client in self.view.monitors.iter() {
                        self.deliver(client, |out| out.status(line.as_bytes()));
                        self.db.pace(16 + line.len() / 32);
                    }
                }
            }
            self.db.pace(16);
        }
    }

    fn announce(&self, Event { database, name, key }: &Event) {
        let forms = [
            (Events::KEYSPACE_CHANNEL, "keyspace", &**key, name.as_bytes()),
            (Events::KEYEVENT_CHANNEL, "keyevent", name.as_bytes(), &**key),
        ];
        for (form, prefix, subject, payload) in forms {
            if self.db.settings().notify_keyspace_events.contains(form) {
                self.broadcast(
                    Scope::Channel,
                    &[format!("__{prefix}@{database}__:").as_bytes(), subject].concat(),
                    payload,
                );
            }
        }
    }

    pub(super) fn deliver(&self, client: &Client, write: impl FnOnce(&mut RespWriter)) {
        let (settings, tenant) = (&self.view.settings, &self.local.tenant);
        match client.deliver(&settings.subscriber_limit, write) {
            Delivery::Done => {}
            Delivery::Charged => {
                let surplus = tenant.surplus_clients(settings.maxmemory_clients);
                surplus.into_iter().for_each(|client| self.over(Quota::Buffers, client).kill());
            }
            Delivery::Dropped => {
                self.local.stats.add(Counter::DroppedSubscribers, 1);
                if tenant.may_log() {
                    let (tenant, client) = (tenant.name(), client.id);
                    tracing::warn!(
                        tenant,
                        client,
                        "dropping a subscriber that does not read (client-output-buffer-limit)"
                    );
                }
            }
        }
    }
}
