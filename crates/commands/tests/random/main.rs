//! Random commands from `tests/templates`, run in process, must be undone and replayed exactly.
//!
//! `TEMPLATES=name` runs one file only, and `ROUNDS=n` makes the runs longer or shorter.

mod coverage;
mod replay;
mod server;
mod undo;

use testkit::{Templates, Thresholds};

use crate::server::Server;

const USUAL_ROUNDS: usize = 150;

/// One run of one template file.
#[derive(Clone, Copy, Debug)]
struct Run {
    seed: u64,
    slices: usize,
    thresholds: Thresholds,
    rounds: usize,
}

impl Run {
    fn server(self, seed: u64) -> Server {
        let mut server = Server::new(self.slices, seed);
        self.thresholds.apply(&mut server);
        server
    }
}

fn for_each_run(test: impl Fn(&Templates, Run) -> Result<(), String>) {
    let rounds =
        std::env::var("ROUNDS").map_or(USUAL_ROUNDS, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let mut files = Templates::all();
    if let Ok(only) = std::env::var("TEMPLATES") {
        files.retain(|(name, _)| *name == only);
    }
    assert!(!files.is_empty(), "no template file was found");
    for (name, templates) in &files {
        let shapes = Thresholds::ALL.into_iter().flat_map(|thresholds| [(thresholds, 1), (thresholds, 3)]);
        for (seed, (thresholds, slices)) in (1..).zip(shapes) {
            let run = Run { seed, slices, thresholds, rounds };
            // Shown only on failure, where it places a panic inside a handler too.
            println!("{name}: {run:?}");
            test(templates, run).unwrap_or_else(|fault| panic!("{name}: {run:?}\n{fault}"));
        }
    }
}
