//! Both encodings against a sorted vector, with undo and copies.

use fastrand::Rng;

use super::read::Encoding;
use super::*;
use crate::{Db, Router, Savepoint, Ttl};

type Model = Vec<(Vec<u8>, f64)>;

fn contents(zset: ZsetRef<'_>) -> Model {
    zset.iter().map(|(member, score)| (member.to_vec(), score)).collect()
}

/// Returns the depth of the tree, if there is one.
fn assert_matches(db: &Db, key: &[u8], model: &Model, rng: &mut Rng) -> usize {
    assert_eq!(db.peek(key).is_some(), !model.is_empty());
    let zset = db.zset(key).unwrap().unwrap_or_default();
    assert_eq!(&contents(zset), model);
    let mut descending = Vec::new();
    let from = rng.usize(..=model.len());
    let ranks = from..rng.usize(from..=model.len());
    zset.visit(ranks.clone(), true, |(member, score)| descending.push((member.to_vec(), score)));
    assert!(descending.iter().eq(model[ranks].iter().rev()));
    for (rank, (member, score)) in model.iter().enumerate().step_by(model.len() / 20 + 1) {
        assert_eq!(zset.rank(member), Some((rank, *score)));
        let ties = model.partition_point(|one| one.1 < *score)..model.partition_point(|one| one.1 <= *score);
        assert_eq!(zset.between(Cut::at_score(*score, false), Cut::at_score(*score, true)), ties);
    }
    let Encoding::Large(large) = zset.encoding else { return 0 };
    assert_eq!(large.members.len(), model.len());
    large.order.check()
}

fn change(db: &mut Db, model: &mut Model, rng: &mut Rng, members: u32, is_shrinking: bool) {
    let mut zset = db.zset_mut(b"z").unwrap();
    if is_shrinking && rng.u8(..20) == 0 {
        let start = rng.usize(..=model.len());
        let ranks = start..model.len().min(start + rng.usize(..members as usize / 20));
        zset.remove_range(ranks.clone());
        model.drain(ranks);
        return;
    }
    let member = rng.u32(..members).to_string().into_bytes();
    let place = |model: &Model, score| model.partition_point(|one| (one.1, &one.0) < (score, &member));
    let old = zset.view().score(&member);
    if let Some(score) = old {
        assert_eq!(model.remove(place(model, score)), (member.clone(), score));
    }
    if rng.u8(..10) == 0 {
        assert_eq!(zset.remove(&member), old.is_some());
    } else {
        let score = f64::from(rng.i32(-20..20));
        assert_eq!(zset.rescore(&member, |_| Some(score)).old, old);
        model.insert(place(model, score), (member, score));
    }
}

#[test]
fn a_sorted_set_behaves_like_a_sorted_vector() {
    for (members, depth) in [(40, 0), (400, 2), (12_000, 3)] {
        let (mut db, mut rng) = (Db::standalone(Router::new(1, 0), 1), Rng::with_seed(members.into()));
        let (mut model, mut deepest) = (Model::new(), 0);
        for round in 0..40 {
            let before = model.clone();
            db.delete(b"copy");
            if let Some(value) = db.peek(b"z").map(|record| record.to_value()) {
                db.store(b"copy", value, Ttl::Clear);
            }
            db.commit();
            (0..members / 12 + 20).for_each(|_| change(&mut db, &mut model, &mut rng, members, round >= 28));
            deepest = deepest.max(assert_matches(&db, b"z", &model, &mut rng));
            assert_matches(&db, b"copy", &before, &mut rng);
            if round % 4 == 0 {
                db.rollback_to(Savepoint::default());
                model = before;
                assert_matches(&db, b"z", &model, &mut rng);
            }
        }
        assert_eq!(deepest, depth);
    }
}

#[test]
fn a_built_set_is_sorted_and_balanced() {
    for (len, depth) in [(1, 0), (128, 0), (129, 2), (4096, 2), (4097, 3)] {
        let mut db = Db::standalone(Router::new(1, 0), 1);
        let model: Model = (0..len).map(|rank: u16| (rank.to_be_bytes().into(), (rank / 7).into())).collect();
        let value = db.build_zset(model.iter().rev().map(|(member, score)| (&member[..], *score)).collect());
        db.store(b"z", value.unwrap(), Ttl::Clear);
        assert_eq!(assert_matches(&db, b"z", &model, &mut Rng::with_seed(1)), depth);
    }
}
