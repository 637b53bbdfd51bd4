//! What is declared about a command. Routing, access checks, `COMMAND`, `HELP` and the manual read it.

use resp::number::parse_i64;

/// How many words a command has, its name included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub fn allows(self, words: usize) -> bool {
        match self {
            Self::Exactly(count) => words == count,
            Self::AtLeast(count) => words >= count,
        }
    }
}

macro_rules! declare_flags {
    ($($(#[doc = $doc:literal])* $name:ident = $bit:literal,)*) => {
        bitflags::bitflags! {
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct Flags: u32 {
                $($(#[doc = $doc])* const $name = 1 << $bit;)*
            }
        }

        /// The flags by their bare names, for command rows.
        pub mod flags {
            pub const NONE: super::Flags = super::Flags::empty();
            $(pub const $name: super::Flags = super::Flags::$name;)*
        }
    };
}

declare_flags! {
    READ = 0,
    WRITE = 1,
    /// May need more memory, and so is refused past `maxmemory`.
    GROWS = 2,
    /// Takes constant or logarithmic time.
    FAST = 3,
    /// May fail with [`CommandError::WouldBlock`](crate::CommandError::WouldBlock).
    BLOCKS = 4,
    /// Reaches keys that its arguments do not name, and so needs every slice.
    ALL_SLICES = 5,
    /// Its reply depends on the clock, on chance or on a cursor.
    RANDOM = 6,
    /// Its reply is a list in no fixed order, which deterministic scripts get sorted.
    UNORDERED = 7,
    /// Not a write, but replicas hear of it, so read-only scripts may not use it.
    REPLICATES = 8,
    /// In the ACL category of that name.
    DANGEROUS = 9,
    ADMIN = 10,
    NO_SCRIPT = 11,
    /// Allowed before login.
    NO_AUTH = 12,
    /// Refused between `MULTI` and `EXEC`.
    NO_MULTI = 13,
    /// Runs at once between `MULTI` and `EXEC`, and is not queued.
    IMMEDIATE = 14,
    /// Allowed on a RESP2 connection that has subscribed.
    SUBSCRIBED = 15,
    /// Its arguments may hold a password, and so reach no log.
    SECRET = 16,
    /// It reads the clock as it ends, and may need slices that its keys do not name.
    RUNS_SCRIPT = 17,
    /// Not a data command, but it leaves no trace until the commit, so a transaction may run it twice.
    UNDOABLE = 18,
    /// May add far more than its arguments hold, or add without `GROWS`, so what it has added is weighed.
    SWELLS = 19,
    /// Reaches beyond the caller's tenant, or changes settings, so only an operator may run it.
    OPERATOR = 24,
    /// With `OPERATOR`: a user with the `failover` permission may run it too.
    FAILOVER = 25,
}

/// Which arguments are keys.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    None,
    At(usize),
    /// All from this index on.
    From(usize),
    /// The first two arguments.
    Pair,
    /// Every other argument, from the first.
    Alternating,
    /// All arguments but the last.
    BeforeLast,
    /// As many as the argument at this index says, right after it.
    Counted(usize),
    /// A destination, then a count and that many keys.
    StoreCounted,
    /// The function visits their indexes. It must cope with any arguments of the right arity.
    Found(KeyFinder),
}

type KeyFinder = fn(&[&[u8]], &mut dyn FnMut(usize));

impl Keys {
    /// Visits the index of each key. A malformed count gives none, and the handler reports it.
    #[inline]
    pub fn for_each(self, args: &[&[u8]], mut visit: impl FnMut(usize)) {
        let counted = |at: usize| {
            let count = parse_i64(args[at]).and_then(|count| usize::try_from(count).ok());
            at + 1..at + 1 + count.filter(|&count| count < args.len() - at).unwrap_or(0)
        };
        match self {
            Self::None => {}
            Self::At(index) => visit(index),
            Self::From(first) => (first..args.len()).for_each(visit),
            Self::Pair => (1..3).for_each(visit),
            Self::Alternating => (1..args.len()).step_by(2).for_each(visit),
            Self::BeforeLast => (1..args.len() - 1).for_each(visit),
            Self::Counted(at) => counted(at).for_each(visit),
            Self::StoreCounted => (1..2).chain(counted(2)).for_each(visit),
            Self::Found(find) => find(args, &mut visit),
        }
    }
}

/// Which arguments name fields or members of the first key's value. Only a hint, for fetching them early.
#[derive(Clone, Copy, Debug)]
pub enum Elements {
    None,
    At(usize),
    /// All from this index on.
    From(usize),
    /// Every other argument, from the one after the key.
    Alternating,
    Last,
}

impl Elements {
    /// Their indexes among `words` of the right arity.
    #[inline]
    pub fn indexes(self, words: usize) -> impl Iterator<Item = usize> {
        match self {
            Self::None => (0..0).step_by(1),
            Self::At(index) => (index..index + 1).step_by(1),
            Self::From(first) => (first..words).step_by(1),
            Self::Alternating => (2..words).step_by(2),
            Self::Last => (words - 1..words).step_by(1),
        }
    }
}

/// A family of commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Scripting,
    String,
    Bitmap,
    Hash,
    List,
    Set,
    SortedSet,
    Stream,
    HyperLogLog,
    Geo,
    Keyspace,
    Transaction,
    PubSub,
    Connection,
    Server,
}

impl Group {
    /// Also its ACL category, except for `Server`, which has none.
    pub fn name(self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }

    /// Puts the rows of a family into this group.
    pub fn of<H>(self, family: Vec<Command<H>>) -> impl Iterator<Item = Command<H>> {
        family
            .into_iter()
            .map(move |command| Command { spec: Spec { group: self, ..command.spec }, ..command })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    pub arity: Arity,
    pub flags: Flags,
    pub keys: Keys,
    pub elements: Elements,
    pub group: Group,
    /// A subcommand's arguments and what it does, for its container's `HELP`.
    pub help: (&'static str, &'static str),
}

impl Spec {
    /// Its ACL categories, without their `@`.
    pub fn categories(&self) -> Vec<String> {
        let is_data =
            !matches!(self.group, Group::Scripting | Group::Server) || self.flags.contains(Flags::WRITE);
        let by_flag = [
            ("read", self.flags.contains(Flags::READ) && is_data),
            ("write", self.flags.contains(Flags::WRITE)),
            ("admin", self.flags.contains(Flags::ADMIN)),
            ("fast", self.flags.contains(Flags::FAST)),
            ("slow", !self.flags.contains(Flags::FAST)),
            ("blocking", self.flags.contains(Flags::BLOCKS)),
            ("dangerous", self.flags.intersects(Flags::DANGEROUS | Flags::ADMIN)),
        ];
        let by_flag = by_flag.into_iter().filter(|(_, applies)| *applies).map(|(name, _)| name.to_owned());
        // Where Redis's categories do not follow from the flags and the family.
        let others: &[&str] = match self.name {
            "sort" | "sort_ro" => &["list", "set", "sortedset"],
            "lastsave" | "role" => &["admin"],
            "wait" => &["blocking", "connection"],
            "memory|usage" => &["read"],
            _ if self.group == Group::Server => &[],
            _ => return by_flag.chain([self.group.name()]).collect(),
        };
        by_flag.chain(others.iter().map(|&name| name.into())).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Command<H> {
    pub spec: Spec,
    pub handler: H,
}

impl<H> Command<H> {
    pub fn new(name: &'static str, arity: Arity, flags: Flags, keys: Keys, handler: H) -> Self {
        Self {
            spec: Spec {
                name,
                arity,
                flags,
                keys,
                elements: Elements::None,
                group: Group::Server,
                help: ("", ""),
            },
            handler,
        }
    }

    pub fn naming(mut self, elements: Elements) -> Self {
        self.spec.elements = elements;
        self
    }

    pub fn help(mut self, arguments: &'static str, summary: &'static str) -> Self {
        self.spec.help = (arguments, summary);
        self
    }

    pub fn map<T>(self, convert: impl FnOnce(H) -> T) -> Command<T> {
        Command { spec: self.spec, handler: convert(self.handler) }
    }
}
