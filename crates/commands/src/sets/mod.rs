//! Set commands that work on the members of one key, and `SMOVE`.

mod algebra;

use fastrand::Rng;
use keyspace::{Element, Kind, SetRef};
use smallvec::SmallVec;

use crate::parse::parse_count;
use crate::prelude::*;
use crate::sample::{Population, Sample};
use crate::scan::{self, ScanOptions};

/// Keeps each effect of a large `SPOP` a command of modest size.
const POPS_PER_EFFECT: usize = 1024;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    let mut commands: Vec<Command<R>> = vec![
        Command::new("sadd", AtLeast(3), WRITE | GROWS | FAST, Keys::At(1), sadd).naming(Elements::From(2)),
        Command::new("srem", AtLeast(3), WRITE | FAST, Keys::At(1), srem).naming(Elements::From(2)),
        Command::new("smove", Exactly(4), WRITE | SWELLS | FAST, Keys::Pair, smove),
        Command::new("spop", AtLeast(2), WRITE | FAST | RANDOM, Keys::At(1), spop),
        Command::new("scard", Exactly(2), READ | FAST, Keys::At(1), scard),
        Command::new("sismember", Exactly(3), READ | FAST, Keys::At(1), sismember).naming(Elements::At(2)),
        Command::new("smismember", AtLeast(3), READ | FAST, Keys::At(1), smismember)
            .naming(Elements::From(2)),
        Command::new("smembers", Exactly(2), READ | UNORDERED, Keys::At(1), smembers),
        Command::new("srandmember", AtLeast(2), READ | RANDOM, Keys::At(1), srandmember),
        Command::new("sscan", AtLeast(3), READ | RANDOM, Keys::At(1), sscan),
    ];
    commands.extend(algebra::commands());
    commands
}

/// Returns how many members are new.
#[inline]
fn add(db: &mut Db, key: &[u8], members: &[&[u8]]) -> Result<usize, CommandError> {
    let mut set = db.set_mut(key)?;
    let added = members.iter().filter(|member| set.insert(member)).count();
    if added > 0 {
        db.notify(Events::SET, "sadd", key);
    }
    Ok(added)
}

/// Returns how many members were there.
#[inline]
fn remove(db: &mut Db, key: &[u8], members: &[&[u8]]) -> Result<usize, CommandError> {
    let mut set = db.set_mut(key)?;
    let removed = members.iter().filter(|member| set.remove(member)).count();
    let is_gone = set.get().is_none();
    if removed > 0 {
        notify_removal(db, key, (Events::SET, "srem"), is_gone);
    }
    Ok(removed)
}

fn sadd(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(add(db, args[1], &args[2..])?);
    Ok(())
}

fn srem(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(remove(db, args[1], &args[2..])?);
    Ok(())
}

fn smove(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (source, destination, member) = (args[1], args[2], &args[3..]);
    let is_moved = if source == destination {
        db.set_mut(source)?.get().is_some_and(|set| set.contains(member[0]))
    } else if db.peek(destination).is_some_and(|record| record.kind() != Kind::Set)
        && db.peek(source).is_some()
    {
        return Err(CommandError::WrongType);
    } else {
        remove(db, source, member)? > 0 && add(db, destination, member).is_ok()
    };
    out.integer(is_moved.into());
    Ok(())
}

fn spop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, mut rng) = (args[1], db.rng());
    let count = match args {
        [_, _] => None,
        [_, _, count] => Some(parse_count(count)?),
        _ => return Err(CommandError::Syntax),
    };
    let mut set = db.set_mut(key)?;
    let len = set.get().map_or(0, SetRef::len);
    let popped = count.unwrap_or(1).min(len);
    match count {
        Some(_) if popped == len && len > 0 => {
            write_all(db, db.peek(key).and_then(|record| record.as_set()), out);
            db.delete(key);
            db.effect(&[b"DEL", key]);
            notify_removal(db, key, (Events::SET, "spop"), true);
            return Ok(());
        }
        Some(_) => out.set(popped),
        None if len == 0 => out.null(),
        None => {}
    }
    let mut members = SmallVec::<[SmallVec<[u8; 48]>; 4]>::new();
    while members.len() < popped
        && let Some(member) = set.get().map(|set| SmallVec::from_slice(&set.random(&mut rng)))
    {
        set.remove(&member);
        out.bulk(&member);
        members.push(member);
    }
    if db.records_effects() {
        for batch in members.chunks(batch_len(POPS_PER_EFFECT, key.len())) {
            let words = [b"SREM", key].into_iter().chain(batch.iter().map(|member| &member[..]));
            db.effect(&words.collect::<SmallVec<[&[u8]; 8]>>());
            db.pace(batch.len());
        }
    }
    if popped > 0 {
        notify_removal(db, key, (Events::SET, "spop"), popped == len);
    }
    Ok(())
}

fn scard(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.set(args[1])?.map_or(0, SetRef::len));
    Ok(())
}

fn sismember(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.integer(db.set(args[1])?.is_some_and(|set| set.contains(args[2])).into());
    Ok(())
}

fn smismember(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (set, members) = (db.set(args[1])?, &args[2..]);
    out.array(members.len());
    for member in members {
        out.integer(set.is_some_and(|set| set.contains(member)).into());
        db.pace(1);
    }
    Ok(())
}

fn smembers(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    write_all(db, db.set(args[1])?, out);
    Ok(())
}

fn write_all(db: &Db, set: Option<SetRef<'_>>, out: &mut impl Reply) {
    out.set(set.map_or(0, SetRef::len));
    if let Some(set) = set {
        write_members(db, set.iter(), out);
    }
}

#[inline]
fn write_members<'a>(db: &Db, members: impl IntoIterator<Item = Element<'a>>, out: &mut impl Reply) {
    members.into_iter().for_each(|member| {
        out.bulk(&member);
        db.pace(1);
    });
}

impl<'a> Population for SetRef<'a> {
    type Element = Element<'a>;

    fn len(&self) -> usize {
        SetRef::len(*self)
    }

    fn elements(&self) -> impl Iterator<Item = Element<'a>> {
        self.iter()
    }

    fn random(&self, rng: &mut Rng) -> Element<'a> {
        SetRef::random(*self, rng)
    }

    fn is_packed(&self) -> bool {
        SetRef::is_packed(*self)
    }

    fn name(member: &Self::Element) -> &[u8] {
        member
    }
}

fn srandmember(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    Sample::parse(args, None)?.reply(db, db.set(args[1])?, out);
    Ok(())
}

fn sscan(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let cursor = scan::parse_cursor(args[2])?;
    let (mut page, mut next_cursor) = (SmallVec::<[Element; 32]>::new(), 0);
    if let Some(set) = db.set(args[1])? {
        let options = ScanOptions::parse(&args[3..], Some(Kind::Set))?;
        next_cursor = set.scan(cursor, options.count, |member| {
            db.pace(1);
            page.extend(options.accepts(db, &member).then_some(member));
        });
    }
    scan::start_page(out, next_cursor, page.len());
    write_members(db, page, out);
    Ok(())
}
