//! Rolling back leaves no trace.

use keyspace::{DATABASES, Record};
use testkit::{Endpoint, Sample, listing};

use crate::for_each_run;
use crate::server::Server;

/// What the tables of a few keys may take beyond their records.
const MAX_OVERHEAD_BYTES: usize = 32 * 1024;

fn run_uncommitted(server: &mut Server, samples: &[Sample]) {
    for sample in samples {
        server.uncommitted().call_words(&sample.words);
    }
}

fn check_memory(server: &mut Server) -> Result<(), String> {
    let db = &mut server.db;
    db.suspend_expiry();
    let mut record_bytes = 0;
    for database in 0..DATABASES as u8 {
        db.select(database);
        record_bytes += db.records().map(Record::memory_bytes).sum::<usize>();
    }
    let (counted_bytes, retained_bytes) = (db.memory_bytes(), db.retained_bytes());
    if (record_bytes..record_bytes + MAX_OVERHEAD_BYTES).contains(&counted_bytes) && retained_bytes == 0 {
        return Ok(());
    }
    Err(format!(
        "records take {record_bytes} bytes, but {counted_bytes} are counted and {retained_bytes} retained"
    ))
}

#[test]
fn a_rollback_restores_the_data() {
    for_each_run(|templates, run| {
        let mut server = run.server(run.seed);
        let mut samples = templates.samples(run.seed);
        for round in 0..run.rounds {
            let batch: Vec<Sample> = samples.by_ref().take(1 + round % 8).collect();
            let (early, late) = batch.split_at(round / 8 % batch.len());
            let blame =
                |undone: &[Sample], fault| format!("round {round}, undoing\n{}{fault}", listing(undone));

            let at_start = server.dump();
            run_uncommitted(&mut server, early);
            let (at_savepoint, savepoint) = (server.dump(), server.db.savepoint());
            let effects = server.db.effects().count();
            run_uncommitted(&mut server, late);
            server.db.rollback_to(savepoint);
            at_savepoint.compare(&server.dump(), 0).map_err(|fault| blame(late, fault))?;
            assert_eq!(server.db.effects().count(), effects);

            run_uncommitted(&mut server, late);
            server.roll_back();
            let restored = at_start.compare(&server.dump(), 0).and_then(|()| check_memory(&mut server));
            restored.map_err(|fault| blame(&batch, fault))?;

            run_uncommitted(&mut server, &batch);
            server.db.commit();
            server.now_ms += batch.len() as i64;
        }
        Ok(())
    });
}
