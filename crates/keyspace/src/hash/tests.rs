//! Every form against a plain map, with undo, copies and expiry.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{Db, Events, Router, Savepoint, Settings, Targets, Ttl};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn new_db() -> Db {
    Db::standalone(Router::new(1, 0), 1)
}

fn set(db: &mut Db, name: &[u8], value: &[u8], ttl: Ttl) -> bool {
    db.hash_mut(b"h", [&name]).unwrap().field(name).set(value, ttl)
}

fn assert_matches(db: &Db, key: &[u8], model: &Model) {
    let Some(hash) = db.hash(key).unwrap() else { return assert!(model.is_empty()) };
    let fields = hash.iter().map(|field| (field.name.to_vec(), (field.value.to_vec(), field.deadline)));
    assert_eq!((&fields.collect::<Model>(), hash.len()), (model, model.len()));
    assert!(model.iter().all(|(name, (value, _))| hash.get(name).as_deref() == Some(value)));
    assert_eq!(
        hash.random(&mut db.rng()).map(|field| model.contains_key(field.name)),
        model.keys().next().map(|_| true)
    );
}

fn change(db: &mut Db, model: &mut Model, rng: &mut Rng, names: usize, is_timed: bool) {
    let name = &rng.usize(..names).to_string().into_bytes()[..];
    if rng.u8(..4) == 0 {
        return assert_eq!(
            db.hash_mut(b"h", [&name]).unwrap().field(name).remove(),
            model.remove(name).is_some()
        );
    }
    let choices = [Ttl::Clear, Ttl::Keep, Ttl::Until(db.now_ms() + rng.i64(1..6))];
    let (ttl, value) = (choices[rng.usize(..2 + usize::from(is_timed))], vec![rng.u8(..); rng.usize(..40)]);
    let deadline = ttl.applied_to(model.get(name).and_then(|old| old.1));
    assert_eq!(set(db, name, &value, ttl), model.insert(name.to_vec(), (value, deadline)).is_none());
}

#[test]
fn a_hash_behaves_like_its_model() {
    for (names, is_timed, encoding) in
        [(300, false, "listpack"), (60, true, "listpackex"), (2000, true, "hashtable")]
    {
        let (mut db, mut rng, mut model) = (new_db(), Rng::with_seed(1), Model::new());
        set(&mut db, b"lasting", b"", Ttl::Clear);
        model.insert(b"lasting".into(), (Vec::new(), None));
        for now_ms in 0..30 {
            db.begin(0, now_ms * 1000);
            model.retain(|_, (_, deadline)| !db.is_expired(*deadline));
            let before = model.clone();
            db.store(b"copy", db.peek(b"h").unwrap().to_value(), Ttl::Clear);
            (0..names / 3).for_each(|_| change(&mut db, &mut model, &mut rng, names, is_timed));
            assert_matches(&db, b"h", &model);
            assert_matches(&db, b"copy", &before);
            if now_ms % 4 == 0 {
                db.end_command(&[]);
            }
            if now_ms % 3 == 2 {
                db.rollback_to(Savepoint::default());
                model = before;
            }
            assert_matches(&db, b"h", &model);
            db.commit();
        }
        assert_eq!(db.hash(b"h").unwrap().unwrap().encoding(), encoding);
    }
}

#[test]
fn the_sweep_removes_fields_in_steps_and_then_the_key() {
    for len in [4usize, 20_000] {
        let mut db = new_db();
        for index in 0..len {
            set(&mut db, &index.to_le_bytes(), b"", Ttl::Until(if index % 2 == 0 { 10 } else { 20 }));
        }
        db.end_command(&[]);
        db.set_effect_targets(Targets::all());
        db.set_settings(Settings { notify_keyspace_events: Events::all(), ..Settings::default() });
        for (now_ms, left) in [(10, len), (11, len / 2), (21, 0)] {
            db.begin(0, now_ms * 1000);
            while let Some((_, removed)) = db.sweep(0) {
                assert!(removed < 5000);
            }
            assert_eq!(
                db.peek(b"h").map(|record| record.as_hash().unwrap().len()),
                (left > 0).then_some(left)
            );
        }
        let counts = db.take_counts();
        assert_eq!((counts.expired_fields, counts.expired_keys), (len as u64, 0));
        let mut events: Vec<_> = db.take_events().unwrap().into_iter().map(|event| event.name).collect();
        assert_eq!(
            db.effects().filter(|effect| effect.command.windows(4).any(|word| word == b"HDEL")).count(),
            events.len() - 1
        );
        events.dedup();
        assert_eq!(events, ["hexpired", "del"]);
    }
}

#[test]
fn a_key_with_two_short_fields_takes_under_64_bytes() {
    let mut db = new_db();
    for index in 0..10_000 {
        let key = format!("session:{index:08}");
        db.hash_mut(key.as_bytes(), [])
            .unwrap()
            .set_all(&[[b"tokens", b"100"], [b"at", b"1700000000000"]], Ttl::Clear);
    }
    assert!(db.memory_bytes() < 10_000 * 64, "{}", db.memory_bytes() / 10_000);
}
