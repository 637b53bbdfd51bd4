//! Runs a target's script, in one state for all inputs, as the daemon does.

use std::cell::RefCell;

use resp::RespWriter;
use scripting::{Detached, Digest, Failure, Options, Program, Script, Stop, Vm};
use testkit::Value;

const OPTIONS: Options = Options { memory_bytes: 8 << 20, deterministic: true };
/// About a millisecond of work. A parser that does not count its work overruns libFuzzer's timeout instead.
const POLLS: usize = 20;

thread_local!(static VM: RefCell<Vm> = RefCell::default());

/// The script's reply, unless it was stopped or met a limit. An error that it raises is a finding.
pub fn run(source: &str, args: &[&[u8]]) -> Option<Value> {
    let script = Script::parse(Digest::of(source.as_bytes()), source.as_bytes()).expect("it has no flags");
    let (mut polls, mut out) = (0..POLLS, RespWriter::default());
    let mut host = Detached(|| polls.next().map(drop).ok_or(Stop));
    match VM.with_borrow_mut(|vm| vm.run(Program::Script(&script), &[], args, OPTIONS, &mut host, &mut out)) {
        Ok(()) => Some(Value::read(&mut out.as_bytes()).expect("a reply is RESP")),
        Err(Failure::Error(line)) => panic!("{}", line.escape_ascii()),
        Err(Failure::Limit(_) | Failure::Stopped) => None,
    }
}
