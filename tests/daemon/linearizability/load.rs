//! Makes random requests, and records when each was sent and answered.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use fastrand::Rng;
use porcupine_rs::Operation;
use testkit::{Client, Value};

use super::model::{Exchange, LISTS, NUMBERS, Request, Server};

const INTERPRETER: &str = "local replies = {}
    for _, line in ipairs(ARGV) do
        local words = {}
        for word in line:gmatch('%S+') do words[#words + 1] = word end
        if words[1] == 'FOLLOW' then words = {'INCR', 'n' .. redis.call('GET', words[2]) % NUMBERS} end
        if words[1] == 'FAIL' then error('failed', 0)
        elseif words[1] == 'SPIN' then for _ = 1, words[2] do end
        else replies[#replies + 1] = redis.call(unpack(words)) end
    end
    return replies";

fn number(random: &mut Rng) -> String {
    format!("n{}", random.usize(..NUMBERS))
}

fn list(random: &mut Rng) -> String {
    format!("l{}", random.usize(..LISTS))
}

/// Reads every key, which at the end shows a write that nobody else has looked at.
pub fn survey() -> Request {
    let numbers = (0..NUMBERS).map(|index| format!("GET n{index}"));
    let lists = (0..LISTS).map(|index| format!("LRANGE l{index} 0 -1"));
    Request::Transaction(numbers.chain(lists).map(Request::Command).collect())
}

fn command(random: &mut Rng) -> String {
    match random.u8(..10) {
        0 => format!("GET {}", number(random)),
        1 | 2 => format!("MGET {} {} {}", number(random), number(random), number(random)),
        3 => format!("SET {} {}", number(random), random.u32(..)),
        4 => format!("MSET {} {} {} {}", number(random), random.u32(..), number(random), random.u32(..)),
        5 | 6 => format!("INCR {}", number(random)),
        7 => format!("RPUSH {} {}", list(random), random.u32(..)),
        8 => format!("LMOVE {} {} LEFT RIGHT", list(random), list(random)),
        _ => format!("LPOP {}", list(random)),
    }
}

fn script(random: &mut Rng) -> Request {
    let line = |_| match random.u8(..60) {
        0 => "FAIL".into(),
        // Only a kill ends it.
        1 => "SPIN 1e18".into(),
        // It outlasts a time slice, so that a kill may race with its end.
        2..8 => "SPIN 1e5".into(),
        8..16 => format!("FOLLOW {}", number(random)),
        16..24 => format!("RPUSH {} {}", list(random), random.u32(..)),
        _ => command(random),
    };
    Request::Script { lines: (0..4).map(line).collect(), is_atomic: random.bool() }
}

pub fn request(random: &mut Rng) -> Request {
    let timeout = ["0.001", "0.01"][random.usize(..2)];
    match random.u8(..16) {
        0..4 => script(random),
        4..6 => {
            let part =
                |_| if random.u8(..4) == 0 { script(random) } else { Request::Command(command(random)) };
            Request::Transaction((0..3).map(part).collect())
        }
        6 => Request::Command(format!("WATCH {} {}", number(random), number(random))),
        7 => Request::Command(format!("BLPOP {} {} {timeout}", list(random), list(random))),
        8 => Request::Command(format!("BLMOVE {} {} LEFT RIGHT {timeout}", list(random), list(random))),
        _ => Request::Command(command(random)),
    }
}

pub struct Recorder<'a> {
    pub client: Client,
    pub number: usize,
    pub random: Rng,
    /// Counts the sendings and answers of all clients.
    pub clock: &'a AtomicI64,
    pub history: Vec<Operation<Server>>,
}

impl Recorder<'_> {
    pub fn pipeline(&mut self, requests: Vec<Request>) {
        let call_time = self.clock.fetch_add(1, SeqCst);
        requests.iter().for_each(|request| self.send(request));
        for request in requests {
            let replies = self.receive(&request);
            let op = Exchange { client: self.number, turn: self.history.len(), request, replies };
            let return_time = self.clock.fetch_add(1, SeqCst);
            self.history.push(Operation { client_id: None, call_time, return_time, op, metadata: None });
        }
    }

    fn send(&mut self, request: &Request) {
        match request {
            Request::Command(line) => self.client.send(line),
            Request::Script { lines, is_atomic } => {
                let shebang = if *is_atomic { "#!lua flags=atomic\n" } else { "" };
                // A body that has had to run again starts on all slices for a while, and a new one does not.
                let body =
                    format!("{shebang}local NUMBERS = {NUMBERS} {INTERPRETER} -- {}", self.random.u8(..));
                // The key that it may declare is as likely as not one that it never uses.
                let keys = if self.random.bool() { vec![] } else { vec![number(&mut self.random)] };
                self.client
                    .send_args(&[&["EVAL".into(), body, keys.len().to_string()], &keys[..], lines].concat());
            }
            Request::Transaction(requests) => {
                self.client.send("MULTI");
                requests.iter().for_each(|request| self.send(request));
                self.client.send("EXEC");
            }
        }
    }

    fn receive(&mut self, request: &Request) -> Vec<String> {
        let Request::Transaction(requests) = request else { return vec![self.client.receive().to_string()] };
        (0..=requests.len()).for_each(|_| assert!(matches!(self.client.receive(), Value::Status(_))));
        match self.client.receive() {
            Value::Array(replies) => replies.iter().map(Value::to_string).collect(),
            refusal => vec![refusal.to_string()],
        }
    }
}
