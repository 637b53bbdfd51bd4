//! How other threads reach a shard.
//!
//! The channel is unbounded in form only: a connection has at most one message under way.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use atomic_waker::AtomicWaker;
use crossbeam_channel::{Receiver, Sender};
use tokio::sync::oneshot;

use super::lane::{self, Job};
use crate::session::Session;
use crate::shard::Shard;

pub(crate) type Task = Box<dyn FnOnce(&Rc<Shard>) + Send>;

pub(crate) enum Message {
    Job(Job),
    /// A session on its way home. Coming this way, many share one wake-up of the thread.
    Served(Box<Session>, oneshot::Sender<Box<Session>>),
    Task(Task),
    Stop,
}

pub(crate) struct Inbox {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    waker: AtomicWaker,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, waker: AtomicWaker::new() }
    }

    pub(crate) fn send(&self, message: Message) {
        self.leave(message);
        self.ring();
    }

    /// The message may lie unread until somebody [rings](Self::ring).
    pub(crate) fn leave(&self, message: Message) {
        self.sender.send(message).expect("the inbox keeps its receiver");
    }

    pub(crate) fn ring(&self) {
        self.waker.wake();
    }

    /// Handles messages until told to stop.
    pub(crate) async fn serve(&self, shard: &Rc<Shard>) {
        poll_fn(|context| {
            self.waker.register(context.waker());
            // Later arrivals wake the task again, behind the thread's other work.
            for message in self.receiver.try_iter().take(self.receiver.len()) {
                match message {
                    Message::Job(job) => lane::enqueue(shard, job),
                    Message::Served(session, connection) => _ = connection.send(session),
                    Message::Task(task) => task(shard),
                    Message::Stop => return Poll::Ready(()),
                }
            }
            Poll::Pending
        })
        .await;
    }

    /// Drops what was never handled, which may hold the engine itself.
    pub(crate) fn clear(&self) {
        self.receiver.try_iter().for_each(drop);
    }
}
