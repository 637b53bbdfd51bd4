//! Short ways to drive a daemon and to see what state it is in.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use keyspace::Router;
use testkit::{Client, Endpoint, Value, words};

use crate::harness::{Daemon, wait_for};

pub const KILLED: &str = "-ERR Script killed by user with SCRIPT KILL...";

/// A key that the default tenant keeps on `shard`, out of `shards`.
pub fn key_on(shard: usize, shards: usize) -> String {
    let router = Router::new(shards, 0);
    (0..).map(|number| format!("key{number}")).find(|key| router.slice_of(key.as_bytes()) == shard).unwrap()
}

pub fn text(value: &Value) -> String {
    String::from_utf8_lossy(value.as_bytes().unwrap_or_else(|| panic!("{value} is not text"))).into_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:.2000}");
}

/// What `INFO` has under a name, or nothing.
pub fn field(client: &mut Client, name: &str) -> String {
    let info = text(&client.query("INFO ALL"));
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().into()
}

#[track_caller]
pub fn await_field(client: &mut Client, name: &str, value: &str) {
    wait_for(&format!("{name} to be {value}"), || (field(client, name) == value).then_some(()));
}

#[track_caller]
pub fn await_reply(client: &mut Client, line: &str, reply: &str) {
    wait_for(&format!("{line} to give {reply}"), || (client.ask(line) == reply).then_some(()));
}

pub trait Probe {
    /// Checks a command's reply, in the notation of `.cases` files.
    fn check(&mut self, line: &str, expected: &str);
    /// Checks the next reply or message.
    fn expect(&mut self, expected: &str);
    /// Runs commands, none of which may fail.
    fn run(&mut self, lines: &[&str]);
    /// `rest` is the number of keys, the keys and the arguments.
    fn send_eval(&mut self, script: &str, rest: &str);
    fn eval(&mut self, script: &str, rest: &str) -> String;
    fn number(&mut self, line: &str) -> i64;
    /// A number that `INFO` reports.
    fn figure(&mut self, name: &str) -> usize;
    fn wait_for_figure(&mut self, name: &str, expected: usize);
    fn wait_until_loaded(&mut self);
    /// Waits until `SCRIPT RUNNING` lists a script, and returns its entry.
    fn wait_for_script(&mut self) -> Value;
}

impl Probe for Client {
    #[track_caller]
    fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.ask(line), expected, "{line}");
    }

    #[track_caller]
    fn expect(&mut self, expected: &str) {
        assert_eq!(self.receive().to_string(), expected);
    }

    #[track_caller]
    fn run(&mut self, lines: &[&str]) {
        for line in lines {
            let reply = self.query(line);
            assert!(!reply.is_error(), "{line}: {reply}");
        }
    }

    fn send_eval(&mut self, script: &str, rest: &str) {
        self.send_args(&[vec!["EVAL".into(), script.into()], words(rest)].concat());
    }

    fn eval(&mut self, script: &str, rest: &str) -> String {
        self.send_eval(script, rest);
        self.receive().to_string()
    }

    #[track_caller]
    fn number(&mut self, line: &str) -> i64 {
        let reply = self.query(line);
        reply
            .as_integer()
            .unwrap_or_else(|| text(&reply).parse().unwrap_or_else(|_| panic!("{line}: {reply}")))
    }

    fn figure(&mut self, name: &str) -> usize {
        field(self, name).parse().unwrap_or_else(|_| panic!("INFO has no figure {name}"))
    }

    #[track_caller]
    fn wait_for_figure(&mut self, name: &str, expected: usize) {
        await_field(self, name, &expected.to_string());
    }

    #[track_caller]
    fn wait_until_loaded(&mut self) {
        wait_for("the tenant to load", || (!self.ask("PING").starts_with("-LOADING")).then_some(()));
    }

    #[track_caller]
    fn wait_for_script(&mut self) -> Value {
        wait_for("a script to run", || self.query("SCRIPT RUNNING").items().first().cloned())
    }
}

/// A new connection that has sent a blocking command, and waits.
pub fn blocked(daemon: &Daemon, line: &str) -> Client {
    let (mut client, mut observer) = (daemon.connect(), daemon.connect());
    let id = client.number("CLIENT ID");
    client.send(line);
    wait_for("a client to block", || {
        observer.ask(&format!("CLIENT LIST ID {id}")).contains("flags=b").then_some(())
    });
    client
}

/// A new connection whose script has written `key`, and spins.
pub fn spinning_on(daemon: &Daemon, key: &str) -> Client {
    let mut client = daemon.connect();
    client.send_eval("redis.call('set', KEYS[1], 'dirty') while true do end", &format!("1 {key}"));
    daemon.connect().wait_for_script();
    client
}

/// The whole response to a request on the metrics port.
pub fn http_get(daemon: &Daemon, path: &str) -> String {
    http_get_with(daemon, path, "")
}

/// Each of the `headers` ends its line.
pub fn http_get_with(daemon: &Daemon, path: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, daemon.metrics_port)).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Connection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// Runs `work` on as many threads, each with its number and a connection, and returns their results.
pub fn in_parallel<T: Send>(
    daemon: &Daemon,
    count: usize,
    work: impl Fn(usize, Client) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let start = |number| {
            let (client, work) = (daemon.connect(), &work);
            scope.spawn(move || work(number, client))
        };
        let threads: Vec<_> = (0..count).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
