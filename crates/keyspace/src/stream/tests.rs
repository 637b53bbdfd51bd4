//! Streams against plain maps, with copies, rebuilding and undo.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Router, Settings, Ttl};

const KEY: &[u8] = b"stream";
const GROUP: &[u8] = b"group";
const CONSUMERS: [&[u8]; 2] = [b"first", b"second"];

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    entries: BTreeMap<StreamId, Vec<Vec<u8>>>,
    pending: BTreeMap<StreamId, (Vec<u8>, Delivery)>,
    counters: Counters,
}

fn texts(entry: Entry<'_>) -> Vec<Vec<u8>> {
    entry.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect()
}

fn model_of(stream: &Stream) -> Model {
    let group = stream.group(GROUP).unwrap();
    let mut pending = BTreeMap::new();
    for consumer in group.consumers() {
        for id in consumer.pending_from(StreamId::MIN) {
            assert_eq!(group.pending(id).unwrap().consumer(), consumer.name());
            pending.insert(id, (consumer.name().to_vec(), group.pending(id).unwrap().delivery));
        }
    }
    let entries: BTreeMap<_, _> = stream.iter().map(|entry| (entry.id(), texts(entry))).collect();
    assert_eq!((stream.len(), group.pending_count()), (entries.len(), pending.len()));
    Model { entries, pending, counters: stream.counters() }
}

fn rebuild(model: &Model) -> Result<StreamBuilder, &'static str> {
    let mut builder = StreamBuilder::default();
    for (&id, fields) in &model.entries {
        builder.entry(id, &fields.iter().map(Vec::as_slice).collect::<Vec<_>>(), &Settings::default())?;
    }
    builder.counters(model.counters)?;
    builder.group(GROUP, Progress::default())?;
    for name in CONSUMERS {
        builder.consumer(GROUP, name, Activity { seen_ms: 0, active_ms: None })?;
    }
    for (&id, (consumer, delivery)) in &model.pending {
        builder.pending(GROUP, consumer, id, *delivery)?;
    }
    Ok(builder)
}

#[test]
fn the_builder_refuses_inconsistent_parts() {
    let (id, delivery) = (StreamId { ms: 1, seq: 0 }, Delivery { time_ms: 0, count: 1 });
    let (mut builder, settings) = (rebuild(&Model::default()).unwrap(), Settings::default());
    assert_eq!(builder.entry(id, &[b"a"], &settings), Err("a stream field has no value"));
    assert_eq!(builder.entry(id, &[b"a", b"b"], &settings), Ok(()));
    assert_eq!(builder.entry(id, &[b"a", b"b"], &settings), Err("stream entries are out of order"));
    assert_eq!(builder.counters(Counters::default()), Err("a stream entry is above the last ID"));
    assert_eq!(builder.pending(GROUP, b"other", id, delivery), Err("a consumer is missing"));
    assert_eq!(builder.pending(GROUP, CONSUMERS[0], id, delivery), Ok(()));
    assert_eq!(builder.pending(GROUP, CONSUMERS[1], id, delivery), Err("a stream entry is pending twice"));
    assert_eq!(builder.group(GROUP, Progress::default()), Err("a consumer group occurs twice"));
}

fn field() -> impl Strategy<Value = [Vec<u8>; 2]> {
    let value =
        prop_oneof![4 => "[0-9]{1,6}", 4 => "x{0,150}", 1 => (0..5000usize).prop_map(|len| "y".repeat(len))];
    ("[a1]", value).prop_map(|(name, value)| [name.into_bytes(), value.into_bytes()])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn a_stream_behaves_like_its_model(
        stream_node_max_entries in 0..8usize,
        steps in vec((0..16, [0..12u64, 0..3u64, 0..12u64], vec(field(), 1..3)), 1..80),
    ) {
        let mut db = Db::standalone(Router::new(1, 0), 0);
        db.set_settings(Settings { stream_node_max_entries, ..Settings::default() });
        let (mut model, mut history) = (Model::default(), Vec::new());
        db.store(KEY, rebuild(&model).unwrap().finish(), Ttl::Clear);
        let mut copy = (db.stream(KEY).unwrap().unwrap().clone(), model.clone());
        for (operation, [back, seq, number], fields) in steps {
            history.push((db.savepoint(), model.clone()));
            let last = model.counters.last_id;
            let (id, consumer) = (StreamId { ms: last.ms.saturating_sub(back), seq }, CONSUMERS[number as usize % 2]);
            let mut stream = db.stream_mut(KEY).unwrap();
            match operation {
                0 | 1 => {
                    prop_assert_eq!(stream.delete(id), model.entries.contains_key(&id));
                    if model.entries.remove(&id).is_some() {
                        model.counters.max_deleted_id = id.max(model.counters.max_deleted_id);
                    }
                }
                2 | 3 => {
                    let (threshold, excess) = match operation {
                        2 => (Threshold::MinId(id), model.entries.range(..id).count()),
                        _ => (Threshold::MaxLen(back as usize), model.entries.len().saturating_sub(back as usize)),
                    };
                    let approximate = (number > 3).then_some(number as usize);
                    let removed = stream.trim(Trim { threshold, approximate });
                    prop_assert!(approximate.map_or(removed == excess, |limit| removed <= excess.min(limit)));
                    (0..removed).for_each(|_| _ = model.entries.pop_first());
                }
                4..7 => {
                    let (mut group, delivery) = (stream.group_mut(GROUP).unwrap(), Delivery { time_ms: 5, count: number });
                    group.visit(consumer, true);
                    group.assign(id, consumer, delivery);
                    model.pending.insert(id, (consumer.to_vec(), delivery));
                }
                7 => {
                    let was_pending = stream.group_mut(GROUP).unwrap().acknowledge(id);
                    prop_assert_eq!(was_pending, model.pending.remove(&id).is_some());
                }
                8 if seq == 0 => {
                    stream.group_mut(GROUP).unwrap().remove_consumer(consumer);
                    model.pending.retain(|_, (owner, _)| owner != consumer);
                }
                8 if seq == 1 => copy = (stream.view().unwrap().clone(), model.clone()),
                8 => db.store(KEY, rebuild(&model).unwrap().finish(), Ttl::Clear),
                _ => {
                    let id = StreamId { ms: last.ms + back % 2, seq }.max(last.next().unwrap());
                    let fields = fields.concat();
                    stream.append(id, &fields.iter().map(Vec::as_slice).collect::<Vec<_>>());
                    model.entries.insert(id, fields);
                    model.counters = Counters { last_id: id, entries_added: model.counters.entries_added + 1, ..model.counters };
                }
            }
            let (stream, end) = (db.stream(KEY).unwrap().unwrap(), StreamId { ms: id.ms + number, seq });
            prop_assert!(model_of(stream) == model && model_of(&copy.0) == copy.1);
            prop_assert_eq!(stream.get(id).map(texts), model.entries.get(&id).cloned());
            let expected = model.entries.range(id..=end).map(|(&id, _)| id);
            prop_assert!(stream.range(id..=end).map(Entry::id).rev().eq(expected.rev()));
        }
        for (savepoint, model) in history.into_iter().rev() {
            db.rollback_to(savepoint);
            prop_assert!(model_of(db.stream(KEY).unwrap().unwrap()) == model);
        }
    }
}
