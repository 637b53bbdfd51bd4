use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn replacing_gives_back_the_old_record() {
    let shapes = [0, 5, 9, 200, 5000].into_iter().flat_map(|len| [(len, None), (len, Some(7))]);
    let make = |byte, (len, deadline)| Record::new(b"key", Value::string(vec![byte; len]), deadline);
    let parts = |record: &Record| (record.key().to_vec(), record.bytes().to_vec(), record.deadline());
    for (old, new) in shapes.clone().flat_map(|old| shapes.clone().map(move |new| (old, new))) {
        let mut record = make(1, old);
        assert_eq!(parts(&record.replace(make(2, new))), parts(&make(1, old)));
        assert_eq!(parts(&record), parts(&make(2, new)));
    }
}

fn deadlines() -> impl Strategy<Value = Option<i64>> {
    let [low, zero, high] = [-1i64 << 47, 0, 1 << 47].map(|edge| edge - 2..edge + 2);
    proptest::option::of(prop_oneof![any::<i64>(), 0i64..1 << 47, low, zero, high])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_record_behaves_like_its_parts(
        key_len in prop_oneof![0usize..40, 253usize..258, 65_533usize..65_538],
        steps in vec((any::<[Index; 2]>(), prop_oneof![0usize..30, 0usize..5000], deadlines()), 1..12),
    ) {
        let key = vec![b'k'; key_len];
        let mut record = Record::new(&key, Value::packed(Kind::Hash, Vec::new()), None);
        record.set_usage(77);
        let mut model = Vec::new();
        for (step, (ends, len, deadline)) in steps.into_iter().enumerate() {
            let [a, b] = ends.map(|end| end.index(model.len() + 1));
            let (copy, before, new) = (record.clone(), model.clone(), vec![step as u8; len]);
            record.splice(a.min(b)..a.max(b), &new);
            record.set_deadline(deadline);
            model.splice(a.min(b)..a.max(b), new);
            prop_assert_eq!((record.key(), record.bytes()), (&key[..], &model[..]));
            prop_assert_eq!((record.kind(), record.deadline(), record.usage()), (Kind::Hash, deadline, 77));
            prop_assert_eq!(copy.bytes(), before);
        }
    }
}
