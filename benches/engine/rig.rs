//! Runs requests on an engine's own threads, with no socket and no client to take a core.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use resp::{Limits, Reply, RespWriter};
use shards::{Engine, Session, Settings, Shard, Tenant};

pub const PIPELINE: usize = 32;
const LIMITS: Limits = Limits { bulk_bytes: 1 << 20, request_bytes: 1 << 20, authenticated: true };

/// Encoded pipelines of one command, with `__rand_int__` replaced as `redis-benchmark` does.
pub fn pipelines(words: &[String]) -> Arc<[Vec<u8>]> {
    pipelines_where(words, |_| true)
}

/// The same, of only those commands that `is_wanted` picks.
pub fn pipelines_where(words: &[String], is_wanted: impl Fn(&[String]) -> bool) -> Arc<[Vec<u8>]> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut fill_in = |word: &String| word.replace("__rand_int__", &format!("{:012}", rng.u32(..10_000)));
    let mut commands = std::iter::repeat_with(|| words.iter().map(&mut fill_in).collect::<Vec<_>>())
        .filter(|command| is_wanted(command));
    let mut pipeline = || {
        let mut wire = RespWriter::default();
        for command in commands.by_ref().take(PIPELINE) {
            wire.array(command.len());
            command.iter().for_each(|word| wire.text(word));
        }
        wire.as_bytes().to_vec()
    };
    (0..1024).map(|_| pipeline()).collect()
}

pub fn split(requests: &mut resp::Requests, pipeline: &[u8]) {
    requests.split(&LIMITS).unwrap();
    requests.room().extend_from_slice(pipeline);
    requests.split(&LIMITS).unwrap();
}

struct Connection {
    session: Box<Session>,
    pipelines: Arc<[Vec<u8>]>,
    rounds: usize,
    done: mpsc::Sender<()>,
}

impl Connection {
    fn start(self, shard: &Rc<Shard>) {
        tokio::task::spawn_local(self.serve(shard.clone()));
    }

    /// Moves between threads as the daemon's connections do.
    async fn serve(mut self, shard: Rc<Shard>) {
        while self.rounds > 0 {
            if let Some(home) = shard.better_home(&mut self.session.caller) {
                return shard.engine().on_shard(home, |shard| self.start(shard));
            }
            split(&mut self.session.requests, &self.pipelines[self.rounds % self.pipelines.len()]);
            self.session = shard.serve(self.session).await;
            let replies = self.session.out.as_bytes();
            assert_ne!(replies[0], b'-', "{}", replies.escape_ascii());
            self.session.out.truncate(0);
            self.rounds -= 1;
        }
        self.done.send(()).unwrap();
    }
}

pub struct Rig {
    engine: Arc<Engine>,
    tenant: Arc<Tenant>,
}

impl Rig {
    pub fn new(shards: usize) -> Self {
        let engine = Engine::start(shards, Vec::new()).unwrap();
        Self { tenant: engine.add_tenant("default", Settings::default()), engine }
    }

    /// Each connection runs `rounds` of its pipelines. Returns the wall time.
    pub fn run(&self, connections: &[Arc<[Vec<u8>]>], rounds: usize) -> Duration {
        let ((done, finished), started) = (mpsc::channel(), Instant::now());
        for pipelines in connections.iter().cloned() {
            let (tenant, done) = (self.tenant.clone(), done.clone());
            self.engine.on_shard(0, move |shard| {
                let mut session = Session::new(shard, tenant, String::new(), String::new());
                session.caller.is_authenticated = true;
                Connection { session, pipelines, rounds, done }.start(shard);
            });
        }
        assert_eq!(finished.iter().take(connections.len()).count(), connections.len());
        started.elapsed()
    }

    pub fn load_script(&self, source: &str) {
        let mut wire = RespWriter::default();
        wire.array(3);
        ["SCRIPT", "LOAD", source].into_iter().for_each(|word| wire.text(word));
        self.run(&[[wire.as_bytes().to_vec()].into()], 1);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.engine.stop();
    }
}
