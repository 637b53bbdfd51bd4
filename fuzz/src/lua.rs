//! Runs a target's script, in one state for all inputs, as the daemon does.

use std::cell::RefCell;

use resp::RespWriter;
use scripting::{CallError, Digest, Failure, Host, LuaReply, Options, Program, Script, Stop, Vm};
use testkit::Value;

const OPTIONS: Options = Options { memory_bytes: 8 << 20, deterministic: true };
/// About a millisecond of work. A parser that does not count its work overruns libFuzzer's timeout instead.
const POLLS: usize = 20;

thread_local!(static VM: RefCell<Vm> = RefCell::default());

/// The script's reply, unless it was stopped or met a limit. An error that it raises is a finding.
pub fn run(source: &str, args: &[&[u8]]) -> Option<Value> {
    let script = Script::parse(Digest::of(source.as_bytes()), source.as_bytes()).expect("it has no flags");
    let (mut host, mut out) = (Impatient { polls: 0 }, RespWriter::default());
    match VM.with_borrow_mut(|vm| vm.run(Program::Script(&script), &[], args, OPTIONS, &mut host, &mut out)) {
        Ok(()) => Some(Value::read(&mut out.as_bytes()).expect("a reply is RESP")),
        Err(Failure::Error(line)) => panic!("{}", line.escape_ascii()),
        Err(Failure::Limit(_) | Failure::Stopped) => None,
    }
}

struct Impatient {
    polls: usize,
}

impl Host for Impatient {
    fn call(&mut self, _args: &[&[u8]], _out: &mut LuaReply) -> Result<(), CallError> {
        unreachable!("no target calls a command")
    }

    fn poll(&mut self, _heap_bytes: usize) -> Result<(), Stop> {
        self.polls += 1;
        if self.polls > POLLS { Err(Stop) } else { Ok(()) }
    }

    fn pending_bytes(&self) -> usize {
        0
    }

    fn log(&mut self, _level: u8, _message: &[u8]) {}

    fn replicate_commands(&mut self) -> bool {
        true
    }

    fn set_repl(&mut self, _flags: u8) -> Result<(), CallError> {
        Ok(())
    }

    fn acl_check(&mut self, _args: &[&[u8]]) -> Result<bool, CallError> {
        Ok(false)
    }
}
