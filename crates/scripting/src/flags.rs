//! What a script declares about itself.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
        /// An ordinary error rolls the script back too.
        const ATOMIC = 1 << 5;
        /// It has a shebang or is a function, so a flag that it lacks is meant to be off.
        const DECLARED = 1 << 6;
    }
}

const NAMES: [(&str, ScriptFlags); 6] = [
    ("no-writes", ScriptFlags::NO_WRITES),
    ("allow-oom", ScriptFlags::ALLOW_OOM),
    ("allow-stale", ScriptFlags::ALLOW_STALE),
    ("no-cluster", ScriptFlags::NO_CLUSTER),
    ("allow-cross-slot-keys", ScriptFlags::ALLOW_CROSS_SLOT_KEYS),
    ("atomic", ScriptFlags::ATOMIC),
];

impl ScriptFlags {
    /// The flags that are set, as a script spells them.
    pub fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        NAMES.into_iter().filter(move |&(_, flag)| self.contains(flag)).map(|(name, _)| name)
    }

    pub(crate) fn find(mut matches: impl FnMut(&[u8]) -> bool) -> Option<Self> {
        NAMES.into_iter().find(|(name, _)| matches(name.as_bytes())).map(|(_, flag)| flag)
    }
}
