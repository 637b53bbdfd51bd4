//! A request's changes as Redis commands that repeat them exactly, whenever they are run.

use resp::{Reply, RespWriter};

use crate::db::Db;

const KEPT_BYTES: usize = 64 * 1024;

bitflags::bitflags! {
    /// Who is to receive an effect. The values are those of `redis.set_repl`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Targets: u8 {
        const DISK = 1;
        const REPLICAS = 2;
    }
}

pub struct Effect<'a> {
    pub database: u8,
    pub targets: Targets,
    /// One command, in RESP.
    pub command: &'a [u8],
}

struct Entry {
    database: u8,
    targets: Targets,
    end: usize,
}

#[derive(Default)]
pub(crate) struct Effects {
    consumers: Targets,
    /// Those of the consumers that a script has not left out.
    targets: Targets,
    commands: RespWriter,
    entries: Vec<Entry>,
    /// The running command has described its own effects.
    described: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EffectsMark(usize);

impl Effects {
    /// Records the server's own removal of something, which no script can keep from a consumer.
    pub(crate) fn append(&mut self, database: u8, args: &[&[u8]]) {
        self.append_for(self.consumers, database, args);
    }

    #[inline]
    fn append_for(&mut self, targets: Targets, database: u8, args: &[&[u8]]) {
        if !targets.is_empty() {
            self.commands.array(args.len());
            args.iter().for_each(|arg| self.commands.bulk(arg));
            self.entries.push(Entry { database, targets, end: self.commands.len() });
        }
    }

    #[inline]
    pub(crate) fn end_command(&mut self, database: u8, args: &[&[u8]], changed: bool) {
        if !std::mem::take(&mut self.described) && changed {
            self.append_for(self.targets, database, args);
        }
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.commands.len() + self.entries.len() * size_of::<Entry>()
    }

    pub(crate) fn mark(&self) -> EffectsMark {
        EffectsMark(self.entries.len())
    }

    pub(crate) fn truncate(&mut self, mark: EffectsMark) {
        self.entries.truncate(mark.0);
        self.commands.truncate(self.entries.last().map_or(0, |entry| entry.end));
        self.described = false;
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        if self.entries.capacity() > 0 {
            self.truncate(EffectsMark::default());
            self.commands.shrink_to(KEPT_BYTES);
            self.entries.shrink_to(KEPT_BYTES / size_of::<Entry>());
        }
    }
}

impl Db {
    /// Says who receives the effects from here on. For nobody, none are recorded.
    #[inline]
    pub fn set_effect_targets(&mut self, targets: Targets) {
        (self.effects.consumers, self.effects.targets) = (targets, targets);
    }

    /// Keeps the effects of commands from all but these targets, until it is called again.
    #[inline]
    pub fn limit_effect_targets(&mut self, targets: Targets) {
        self.effects.targets = self.effects.consumers & targets;
    }

    /// Records a command that changes no data, but that replicas hear of.
    #[inline]
    pub fn effect_for_replicas(&mut self, args: &[&[u8]]) {
        self.effects.append_for(self.effects.targets & Targets::REPLICAS, self.database, args);
    }

    /// How many effects the uncommitted changes have, and the bytes of their commands.
    #[inline]
    pub fn effects_size(&self) -> (usize, usize) {
        (self.effects.entries.len(), self.effects.commands.len())
    }

    /// Whether it is worth building the arguments for [`Self::effect`].
    #[inline]
    pub fn records_effects(&self) -> bool {
        !self.effects.targets.is_empty()
    }

    /// Records `args` in place of the running command, which would not repeat itself exactly: it uses
    /// the clock or chance, or it can block. May be called several times.
    #[inline]
    pub fn effect(&mut self, args: &[&[u8]]) {
        self.effects.described = true;
        self.effects.append_for(self.effects.targets, self.database, args);
    }

    /// The effects of the uncommitted changes, in order.
    pub fn effects(&self) -> impl Iterator<Item = Effect<'_>> {
        let mut start = 0;
        self.effects.entries.iter().map(move |&Entry { database, targets, end }| {
            let command = &self.effects.commands.as_bytes()[std::mem::replace(&mut start, end)..end];
            Effect { database, targets, command }
        })
    }
}
