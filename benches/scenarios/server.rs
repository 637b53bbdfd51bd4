//! Starts moonshard or a peer on a free loopback port, and reads what it has used.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::Pid;
use tempfile::TempDir;
use testkit::{Client, Endpoint};

pub const NO_JOURNAL: &[&str] = &["--appendonly", "no"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Moonshard,
    Redis,
    Valkey,
    /// Answers `+OK` to anything.
    Replier,
}

impl Product {
    pub const ALL: [Self; 3] = [Self::Moonshard, Self::Redis, Self::Valkey];

    fn command(self) -> Command {
        let ours = std::env::var("MOONSHARD").unwrap_or(env!("CARGO_BIN_EXE_moonshard").into());
        let runner = std::env::current_exe().unwrap().display().to_string();
        let (program, flags): (_, &[_]) = match self {
            Self::Moonshard => (ours.as_str(), &["--metrics-port", "0", "--save", ""]),
            Self::Redis => ("redis-server", &["--bind", "127.0.0.1", "--save", ""]),
            Self::Valkey => ("valkey-server", &["--bind", "127.0.0.1", "--save", ""]),
            Self::Replier => (runner.as_str(), &[crate::replier::NAME]),
        };
        let mut command = Command::new(program);
        command.args(flags);
        command
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|probe| probe.local_addr()).unwrap().port()
}

pub struct Server {
    command: Command,
    process: Child,
    pub port: u16,
    _folder: TempDir,
}

impl Server {
    pub fn start(product: Product, flags: &[&str]) -> Self {
        let port = free_port();
        let (folder, mut command) = (TempDir::new().unwrap(), product.command());
        command
            .args(["--port", &port.to_string(), "--dir"])
            .arg(folder.path())
            .args(flags)
            .stdout(Stdio::null());
        let process = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let server = Self { command, process, port, _folder: folder };
        server.await_loading();
        server
    }

    fn await_loading(&self) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while Client::try_connect(self.port)
            .map_or(true, |mut client| client.ask("PING").starts_with("-LOADING"))
        {
            assert!(Instant::now() < deadline, "{:?} does not answer", self.command);
            sleep(Duration::from_millis(5));
        }
    }

    /// Waits until its journal is written and compacted as far as it was asked to, and kills it.
    pub fn kill_when_idle(&mut self) {
        let busy = ["aof_rewrite_in_progress", "aof_rewrite_scheduled", "aof_buffer_length"];
        while busy.iter().any(|field| self.info(field) != 0.0) {
            sleep(Duration::from_millis(50));
        }
        self.kill();
    }

    fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Starts it, once killed, on the files that it left.
    pub fn start_again(&mut self) {
        self.process = self.command.spawn().unwrap();
        self.await_loading();
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.port)
    }

    /// Makes `count` calls with the Lua arguments `add`, where `i` counts and `n` is `i` as `__rand_int__` is
    /// padded.
    pub fn fill(&self, add: &str, count: usize) {
        const STEP: usize = 2000;
        let script = format!(
            "for i = ARGV[1] + 0, ARGV[2] - 1 do local n = string.format('%012d', i) redis.call({add}) end"
        );
        let mut client = self.connect();
        for start in (0..count).step_by(STEP) {
            let [start, end] = [start, count.min(start + STEP)].map(|bound| bound.to_string());
            let reply = client.call(&[b"EVAL", script.as_bytes(), b"0", start.as_bytes(), end.as_bytes()]);
            assert!(!reply.is_error(), "{reply}");
        }
    }

    /// A figure from `INFO`.
    pub fn info(&self, field: &str) -> f64 {
        let reply = self.connect().query("INFO");
        let text = String::from_utf8_lossy(reply.as_bytes().unwrap());
        text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.parse().ok()).unwrap()
    }

    /// Of all its threads, in user and kernel mode.
    pub fn cpu_time(&self) -> Duration {
        ClockId::pid_cpu_clock_id(Pid::from_raw(self.process.id() as i32))
            .and_then(ClockId::now)
            .unwrap()
            .into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
