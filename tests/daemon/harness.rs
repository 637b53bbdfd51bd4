//! Starts a daemon on free loopback ports, in a folder of its own, and ends it when dropped.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use testkit::Client;

use crate::probes::Probe;

/// Long enough for a debug build on a loaded machine. Passing tests never wait for it.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn moonshard() -> Command {
    Command::new(env!("CARGO_BIN_EXE_moonshard"))
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(2));
    }
}

fn spawn(folder: &Path, flags: &[&str]) -> Child {
    let (log, mut command) = (File::create(folder.join("log")).unwrap(), moonshard());
    command.args(["--port", "0", "--metrics-port", "0", "--dir"]).arg(folder.join("data"));
    command.args(flags).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}

pub struct Daemon {
    pub process: Child,
    pub port: u16,
    pub metrics_port: u16,
    /// Holds `log`, and `data` as the daemon's `--dir`.
    pub folder: TempDir,
}

impl Daemon {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags)
    }

    /// Starts on whatever the folder's `data` holds. The daemon may still be loading.
    pub fn start_in(folder: TempDir, flags: &[&str]) -> Self {
        let mut daemon = Self { process: spawn(folder.path(), flags), port: 0, metrics_port: 0, folder };
        daemon.read_ports();
        daemon
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().cast_signed()), signal).unwrap();
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Kills it if it is running, starts it again with a new log, and waits until it has loaded.
    pub fn restart(&mut self, flags: &[&str]) {
        self.kill();
        self.process = spawn(self.folder.path(), flags);
        self.read_ports();
        self.connect().wait_until_loaded();
    }

    fn read_ports(&mut self) {
        self.port = self.logged_port("listening on 127.0.0.1:");
        self.metrics_port = self.logged_port("metrics on http://127.0.0.1:");
    }

    pub fn with_shards(shards: usize) -> Self {
        Self::start(&["--shards", &shards.to_string()])
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.port)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        wait_for(&format!("{part:?} in the log"), || self.log().contains(part).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the daemon to end", || self.process.try_wait().unwrap())
    }

    pub fn logged_port(&mut self, prefix: &str) -> u16 {
        wait_for("the daemon to listen", || {
            assert_eq!(self.process.try_wait().unwrap(), None, "the daemon ended:\n{}", self.log());
            self.log()
                .split_once(prefix)?
                .1
                .split_once(|letter: char| !letter.is_ascii_digit())?
                .0
                .parse()
                .ok()
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}
