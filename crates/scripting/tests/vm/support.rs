//! A mock host, and ways to run Lua against it.

use std::collections::HashMap;

use moonshard_scripting::{
    CallError, Digest, Failure, Host, Library, LuaReply, Options, Program, STACK_BYTES, Script, Stop, Vm,
};
use resp::{Protocol, Reply, RespWriter};

/// Knows GET, SET, INCR and ECHO, and a few commands that give each kind of reply.
#[derive(Default)]
pub struct MockHost {
    pub strings: HashMap<Vec<u8>, Vec<u8>>,
    pub calls: usize,
    pub polls: usize,
    /// Every poll after this many asks for a stop.
    pub patience: Option<usize>,
    pub peak_heap_bytes: usize,
    pub pending_bytes: usize,
    pub log: Vec<(u8, String)>,
}

impl Host for MockHost {
    fn call(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError> {
        self.calls += 1;
        match (&args[0].to_ascii_lowercase()[..], &args[1..]) {
            (b"get", [key]) => out.bulk_or_null(self.strings.get(*key).map(Vec::as_slice)),
            (b"set", [key, value]) => {
                self.pending_bytes += key.len() + value.len();
                self.strings.insert(key.to_vec(), value.to_vec());
                out.ok();
            }
            (b"incr", [key]) => {
                let text = self.strings.entry(key.to_vec()).or_insert(b"0".into());
                let not_integer = CallError::Reply(b"ERR value is not an integer or out of range".into());
                let count = resp::number::parse_i64(text).ok_or(not_integer)? + 1;
                *text = count.to_string().into();
                out.integer(count);
            }
            (b"echo", [text]) => out.bulk(text),
            (b"sorted", texts) => {
                out.set(texts.len());
                texts.iter().for_each(|text| out.bulk(text));
                out.sort_strings();
            }
            (b"everything", []) => every_kind_of_reply(out),
            (b"endless", []) => {
                out.array(usize::MAX);
                while !out.is_full() {
                    out.integer(1);
                }
            }
            (b"stop", []) => return Err(CallError::Stop),
            _ => return Err(CallError::Reply(b"ERR Unknown Redis command called from script".into())),
        }
        Ok(())
    }

    fn poll(&mut self, heap_bytes: usize) -> Result<(), Stop> {
        self.polls += 1;
        self.peak_heap_bytes = self.peak_heap_bytes.max(heap_bytes);
        if self.patience.is_some_and(|patience| self.polls > patience) { Err(Stop) } else { Ok(()) }
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    fn log(&mut self, level: u8, message: &[u8]) {
        self.log.push((level, String::from_utf8_lossy(message).into_owned()));
    }

    fn replicate_commands(&mut self) -> bool {
        true
    }

    fn set_repl(&mut self, _flags: u8) -> Result<(), CallError> {
        Ok(())
    }

    fn acl_check(&mut self, args: &[&[u8]]) -> Result<bool, CallError> {
        Ok(args[0] == b"get")
    }
}

pub fn every_kind_of_reply(out: &mut impl Reply) {
    out.array(10);
    out.status(b"FINE");
    out.error(b"BAD thing");
    out.double(1.5);
    out.boolean(true);
    out.big_number(b"123");
    out.verbatim(b"txt", b"hi");
    out.map(1);
    out.bulk(b"field");
    out.array(0);
    out.set(1);
    out.integer(7);
    out.map(0);
    out.array(1);
    out.array(1);
    out.bulk(b"deep");
}

pub struct Lua {
    pub vm: Vm,
    pub host: MockHost,
    pub options: Options,
    /// What the client speaks.
    pub protocol: Protocol,
}

impl Default for Lua {
    fn default() -> Self {
        let options = Options { memory_bytes: 64 << 20, deterministic: false };
        Self { vm: Vm::new(), host: MockHost::default(), options, protocol: Protocol::Resp2 }
    }
}

impl Lua {
    /// The reply in RESP.
    pub fn run(&mut self, program: Program<'_>, keys: &[&[u8]], args: &[&[u8]]) -> Result<Vec<u8>, Failure> {
        let mut out = RespWriter::new(self.protocol);
        let outcome = self.vm.run(program, keys, args, self.options, &mut self.host, &mut out);
        assert_eq!(outcome.is_err(), out.is_empty());
        outcome.map(|()| out.as_bytes().to_vec())
    }

    pub fn try_eval(&mut self, source: &str, args: &[&[u8]]) -> Result<Vec<u8>, Failure> {
        let script = Script::parse(Digest::of(source.as_bytes()), source.as_bytes())?;
        self.run(Program::Script(&script), &[], args)
    }

    /// The outcome as [`show`] gives it.
    pub fn eval(&mut self, source: &str) -> String {
        show(self.try_eval(source, &[])).replace(&Digest::of(source.as_bytes()).to_string(), "SHA")
    }

    /// The size of the heap once all that the state has put off is done.
    pub fn settled_heap_bytes(&mut self) -> usize {
        while self.vm.has_garbage() {
            self.vm.free_garbage();
        }
        self.vm.heap_bytes()
    }

    pub fn load(&mut self, code: &str) -> Result<Library, Failure> {
        self.vm.load_library(code.as_bytes(), self.options, &mut self.host)
    }
}

/// A reply on one line, such as `*2 :1 $1 a`, or a failure after an exclamation mark.
pub fn show(outcome: Result<Vec<u8>, Failure>) -> String {
    match outcome {
        Ok(reply) => String::from_utf8_lossy(&reply).replace("\r\n", " ").trim_end().to_owned(),
        Err(Failure::Error(line)) => format!("!{}", String::from_utf8_lossy(&line)),
        Err(failure) => format!("!{failure:?}"),
    }
}

/// Checks the outcome of each script, in order, in one state.
#[track_caller]
pub fn check(cases: &[(&str, &str)]) {
    let mut lua = Lua::default();
    for (source, expected) in cases {
        assert_eq!(lua.eval(source), *expected, "{source}");
    }
}

/// Runs `body` on a stack of the size that the crate asks for.
pub fn on_script_stack(body: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(body).unwrap().join().unwrap();
}
