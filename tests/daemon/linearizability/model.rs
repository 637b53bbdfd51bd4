//! One ordinary server, for the checker: it says whether a reply can come next.
//!
//! Keys `n0`, `n1`... hold numbers, and `l0`, `l1`... lists. Replies are in the notation of `.cases` files.

use std::collections::VecDeque;

use crate::probes::KILLED;

pub const NUMBERS: usize = 6;
pub const LISTS: usize = 3;
pub const CLIENTS: usize = 5;

#[derive(Clone, Debug)]
pub enum Request {
    Command(String),
    /// Its commands, among which `SPIN count` takes time and `FAIL` raises an error.
    Script {
        lines: Vec<String>,
        is_atomic: bool,
    },
    Transaction(Vec<Request>),
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub client: usize,
    /// How many requests its client has sent before. Those of a pipeline overlap in time.
    pub turn: usize,
    pub request: Request,
    /// A transaction that has run has one for each of its requests.
    pub replies: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Connection {
    turn: usize,
    watched: [bool; NUMBERS],
    is_broken: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Server {
    numbers: [i64; NUMBERS],
    lists: [VecDeque<String>; LISTS],
    connections: [Connection; CLIENTS],
}

impl porcupine_rs::Model for Server {
    type State = Self;
    type Op = Exchange;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(state: &Self, Exchange { client, turn, request, replies }: &Exchange) -> (bool, Self) {
        if state.connections[*client].turn != *turn {
            return (false, Self::default());
        }
        let mut next = state.clone();
        next.connections[*client].turn += 1;
        (next.accepts(*client, request, replies), next)
    }
}

fn index(key: &str) -> usize {
    key[1..].parse().unwrap()
}

fn list(replies: impl Iterator<Item = String>) -> String {
    format!("[{}]", replies.collect::<Vec<_>>().join(", "))
}

impl Server {
    fn accepts(&mut self, client: usize, request: &Request, replies: &[String]) -> bool {
        let reply = &replies[0];
        let is_busy = reply.starts_with('-') && reply.contains("BUSY");
        match request {
            Request::Transaction(requests) => {
                let connection = &mut self.connections[client];
                connection.watched = Default::default();
                if std::mem::take(&mut connection.is_broken) || is_busy {
                    return is_busy || reply == "nil-array";
                }
                let mut pairs = requests.iter().zip(replies.chunks(1));
                requests.len() == replies.len() && pairs.all(|(one, reply)| self.accepts(client, one, reply))
            }
            _ if is_busy => true,
            Request::Command(line) => self.accepts_command(client, line, reply),
            Request::Script { .. } if reply == KILLED => true,
            Request::Script { lines, is_atomic } => {
                let commands = lines.iter().take_while(|line| *line != "FAIL");
                let (before, fails) = (self.clone(), commands.clone().count() < lines.len());
                let results =
                    list(commands.filter(|line| !line.starts_with("SPIN")).map(|line| self.run(line)));
                if fails && *is_atomic {
                    *self = before;
                }
                if fails { reply.starts_with("-ERR failed") } else { *reply == results }
            }
        }
    }

    fn accepts_command(&mut self, client: usize, line: &str, reply: &str) -> bool {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["WATCH", ref keys @ ..] => {
                keys.iter().for_each(|key| self.connections[client].watched[index(key)] = true);
                reply == "+OK"
            }
            ["BLPOP", ref keys @ .., _] if reply == "nil-array" => {
                keys.iter().all(|key| self.lists[index(key)].is_empty())
            }
            // One that has waited is served by the list that was pushed to first, in any place among its keys.
            ["BLPOP", ref keys @ .., _] => keys
                .iter()
                .find(|key| reply.contains(**key))
                .is_some_and(|key| reply == format!("[\"{key}\", {}]", self.run(&format!("LPOP {key}")))),
            ["BLMOVE", from, ..] if reply == "nil-array" => self.lists[index(from)].is_empty(),
            ["BLMOVE", from, to, ..] => reply != "nil" && reply == self.run(&format!("LMOVE {from} {to}")),
            _ => reply == self.run(line),
        }
    }

    fn run(&mut self, line: &str) -> String {
        let bulk = |element: Option<String>| element.map_or("nil".into(), |element| format!("\"{element}\""));
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["GET", key] => bulk(Some(self.numbers[index(key)].to_string())),
            ["MGET", ref keys @ ..] => list(keys.iter().map(|key| self.run(&format!("GET {key}")))),
            ["SET" | "MSET", ref pairs @ ..] => {
                pairs.chunks(2).for_each(|pair| self.set(index(pair[0]), pair[1].parse().unwrap()));
                "+OK".into()
            }
            ["INCR", key] => {
                self.set(index(key), self.numbers[index(key)] + 1);
                format!(":{}", self.numbers[index(key)])
            }
            // Only a script can: it increments the key that another key's value names.
            ["FOLLOW", key] => self.run(&format!("INCR n{}", self.numbers[index(key)] as usize % NUMBERS)),
            ["RPUSH", key, element] => {
                self.lists[index(key)].push_back(element.into());
                format!(":{}", self.lists[index(key)].len())
            }
            ["LPOP", key] => bulk(self.lists[index(key)].pop_front()),
            ["LMOVE", from, to, ..] => {
                let element = self.lists[index(from)].pop_front();
                self.lists[index(to)].extend(element.clone());
                bulk(element)
            }
            ["LRANGE", key, ..] => list(self.lists[index(key)].iter().cloned().map(Some).map(bulk)),
            _ => panic!("the model does not know {line}"),
        }
    }

    fn set(&mut self, index: usize, number: i64) {
        self.numbers[index] = number;
        self.connections.iter_mut().for_each(|connection| connection.is_broken |= connection.watched[index]);
    }
}
