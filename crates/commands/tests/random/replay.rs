//! A command's effects give the same data on another server, at another time and with another seed.

use testkit::{Endpoint, Sample, Value, listing};

use crate::for_each_run;
use crate::server::Server;

const REPLICA_DELAY_MS: i64 = 3_600_000;

/// Commits the primary's changes, and returns the effects that the replica has run.
fn replicate(primary: &mut Server, replica: &mut Server) -> Result<String, String> {
    let mut replayed = String::new();
    replica.now_ms = primary.now_ms + REPLICA_DELAY_MS;
    for mut effect in primary.db.effects() {
        let command = Value::read(&mut effect.command).expect("an effect is RESP");
        replica.database = effect.database;
        let reply = replica.call(&command.items().iter().filter_map(Value::as_bytes).collect::<Vec<_>>());
        replayed += &format!("effect {command} gave {reply}\n");
        if reply.is_error() {
            return Err(replayed);
        }
    }
    primary.db.commit();
    Ok(replayed)
}

#[test]
fn effects_repeat_the_changes() {
    for_each_run(|templates, run| {
        let (mut primary, mut replica) = (run.server(run.seed), run.server(!run.seed));
        replica.suspends_expiry = true;
        let mut samples = templates.samples(!run.seed);
        for round in 0..run.rounds * 2 {
            let batch: Vec<Sample> = samples.by_ref().take(1 + round % 4).collect();
            for sample in &batch {
                primary.uncommitted().call_words(&sample.words);
                primary.now_ms += 1;
            }
            if round % 16 == 0 {
                (0..run.slices).for_each(|slice| _ = primary.db.sweep(slice));
            }
            let blame = |fault| format!("round {round}\n{}{fault}", listing(&batch));
            let replayed = replicate(&mut primary, &mut replica).map_err(blame)?;
            primary.dump().compare(&replica.dump(), 0).map_err(|fault| blame(replayed + &fault))?;
        }
        Ok(())
    });
}
