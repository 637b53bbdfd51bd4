//! The side of a connection that other connections can see and reach.

use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use atomic_waker::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use resp::{Protocol, RespWriter};

use crate::blocking::Waiter;
use crate::clock::Moment;
use crate::quota::{BufferCharge, Buffers};
use crate::settings::OutputLimit;

/// What is at the other end of a connection that carries a replication stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Primary,
    Replica,
}

/// What a client has said about itself.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub name: String,
    /// Empty before a login.
    pub user: String,
    pub library_name: String,
    pub library_version: String,
    pub no_evict: bool,
    pub link: Option<Link>,
}

/// A connection's state when it last ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub at: Moment,
    /// An index of the catalog.
    pub command: Option<usize>,
    pub database: u8,
    pub protocol: Protocol,
    /// Channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    /// Commands queued since `MULTI`.
    pub queued: Option<usize>,
    pub watched_keys: usize,
    pub is_monitor: bool,
    pub input_bytes: usize,
    pub output_bytes: usize,
}

impl Activity {
    pub fn is_subscribed(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

/// Messages that others have sent to the client.
#[derive(Default)]
struct Mailbox {
    messages: RespWriter,
    over_soft_limit_since: Option<Moment>,
}

pub(crate) enum Delivery {
    Done,
    /// The tenant's connections now hold more.
    Charged,
    /// This message is the one that has the client dropped for not reading.
    Dropped,
}

pub struct Client {
    pub id: u64,
    pub address: String,
    pub local_address: String,
    pub connected_at: Moment,
    labels: Mutex<Labels>,
    pub(crate) activity: Mutex<Activity>,
    pub(crate) waiter: Mutex<Weak<Waiter>>,
    /// `CLIENT PAUSE` is holding its request back.
    pub(crate) is_paused: AtomicBool,
    mailbox: Mutex<Mailbox>,
    /// Set under the lock of the mailbox.
    mail_charge: BufferCharge,
    pub(crate) buffer_charge: BufferCharge,
    has_mail: AtomicBool,
    is_killed: AtomicBool,
    waker: AtomicWaker,
}

impl Client {
    pub(crate) fn new(id: u64, address: String, local_address: String, buffers: &Buffers) -> Arc<Self> {
        let connected_at = Moment::now();
        Arc::new(Self {
            id,
            address,
            local_address,
            connected_at,
            labels: Mutex::default(),
            activity: Mutex::new(Activity { at: connected_at, ..Activity::default() }),
            waiter: Mutex::default(),
            is_paused: AtomicBool::new(false),
            mailbox: Mutex::default(),
            mail_charge: BufferCharge::new(buffers),
            buffer_charge: BufferCharge::new(buffers),
            has_mail: AtomicBool::new(false),
            is_killed: AtomicBool::new(false),
            waker: AtomicWaker::new(),
        })
    }

    /// One with the same addresses, which belongs to no connection.
    pub(crate) fn blank_copy(&self, id: u64) -> Arc<Self> {
        Self::new(id, self.address.clone(), self.local_address.clone(), &Buffers::default())
    }

    /// What counts against `maxmemory-clients`.
    pub(crate) fn held_bytes(&self) -> usize {
        self.buffer_charge.bytes() + self.mail_charge.bytes()
    }

    pub fn labels(&self) -> MutexGuard<'_, Labels> {
        self.labels.lock()
    }

    pub fn activity(&self) -> Activity {
        *self.activity.lock()
    }

    /// Has its connection closed.
    pub fn kill(&self) {
        self.is_killed.store(true, Release);
        // Its thread may take a while to notice, and it must take no element meanwhile.
        self.unblock(None);
        self.waker.wake();
    }

    /// Has its connection look again at whatever it waits for.
    pub fn wake(&self) {
        self.waker.wake();
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.is_killed.load(Acquire)
    }

    /// Ready once the client is killed or, if `wants_mail`, has some.
    #[inline]
    pub fn poll_attention(&self, context: &Context<'_>, wants_mail: bool) -> Poll<()> {
        self.waker.register(context.waker());
        if self.is_killed() || wants_mail && self.has_mail.load(Acquire) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    pub fn mail_bytes(&self) -> usize {
        self.mailbox.lock().messages.len()
    }

    #[inline]
    pub fn collect_mail(&self, out: &mut RespWriter) {
        if self.has_mail.load(Acquire) {
            const KEPT_BYTES: usize = 16 * 1024;
            let mut mailbox = self.mailbox.lock();
            self.has_mail.store(false, Release);
            out.append_encoded(mailbox.messages.as_bytes());
            mailbox.messages.truncate(0);
            self.mail_charge.set(0);
            mailbox.messages.shrink_to(KEPT_BYTES);
            mailbox.over_soft_limit_since = None;
        }
    }

    pub(crate) fn set_mail_protocol(&self, protocol: Protocol) {
        self.mailbox.lock().messages.set_protocol(protocol);
    }

    pub(crate) fn deliver(&self, limit: &OutputLimit, write: impl FnOnce(&mut RespWriter)) -> Delivery {
        if self.is_killed() {
            return Delivery::Done;
        }
        let mut mailbox = self.mailbox.lock();
        write(&mut mailbox.messages);
        let exceeds = |bound: usize, mailbox: &Mailbox| bound != 0 && mailbox.messages.len() > bound;
        let is_lost = exceeds(limit.hard_bytes, &mailbox)
            || exceeds(limit.soft_bytes, &mailbox)
                && Moment::now() - *mailbox.over_soft_limit_since.get_or_insert_with(Moment::now)
                    > limit.soft_time;
        if is_lost {
            *mailbox = Mailbox::default();
            self.is_killed.store(true, Release);
        }
        let has_grown = self.mail_charge.set(mailbox.messages.len());
        self.has_mail.store(true, Release);
        drop(mailbox);
        self.waker.wake();
        match (is_lost, has_grown) {
            (true, _) => Delivery::Dropped,
            (_, true) => Delivery::Charged,
            _ => Delivery::Done,
        }
    }
}
