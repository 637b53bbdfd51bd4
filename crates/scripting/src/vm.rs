//! One Lua state, with the scripts and libraries that it has compiled.

use resp::RespWriter;

use crate::cache::{Cache, Compiled};
use crate::lua::{Anchor, Frame, Lifetime, Raise, State};
use crate::redis::{Registrations, error_line, write_reply};
use crate::sandbox::{FunctionGlobals, Sandbox};
use crate::{Digest, Failure, Function, Host, Library, Limit, Script, libs};

/// The native stack to give a run. The deepest recursion takes under half of it. Unoptimized, the
/// interpreter's frame is very large.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 32 << 20 } else { 2 << 20 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The most that a run may add to the heap, together with its reply and pending records.
    pub memory_bytes: usize,
    /// Whether `math.random` starts from the same seed in every run.
    pub deterministic: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Program<'a> {
    Script(&'a Script),
    /// A library, and an index into its [functions](Library::functions).
    Function(&'a Library, usize),
}

impl Program<'_> {
    #[inline]
    fn digest(self) -> Digest {
        match self {
            Self::Script(script) => script.digest(),
            Self::Function(library, _) => library.digest(),
        }
    }
}

pub struct Vm {
    state: State,
    sandbox: Sandbox,
    function_globals: Option<FunctionGlobals>,
    cache: Cache,
}

impl Default for Vm {
    fn default() -> Self {
        Self::new()
    }
}

impl Vm {
    pub fn new() -> Self {
        let (state, sandbox) = State::new(Sandbox::new);
        Self { cache: Cache::new(state.heap_bytes()), state, sandbox, function_globals: None }
    }

    pub fn heap_bytes(&self) -> usize {
        self.state.heap_bytes()
    }

    /// Compiles a script and keeps it, unless this state has it already.
    pub fn compile(&mut self, script: &Script, options: Options, host: &mut dyn Host) -> Result<(), Failure> {
        let digest = script.digest();
        if self.cache.get(digest).is_some() {
            return Ok(());
        }
        let Self { state, sandbox, cache, .. } = self;
        state.run(Lifetime::Cached, options.memory_bytes, host, |frame| {
            let before_bytes = frame.heap_bytes();
            frame.use_globals(&sandbox.script_globals);
            if !libs::compile(frame, script.source(), b"@user_script")? {
                return Ok(Err(compile_failure(frame, b"Error compiling script (new function): ")));
            }
            frame.bind_globals(-1)?;
            let bytes = frame.heap_bytes().saturating_sub(before_bytes);
            cache.insert(
                digest,
                Compiled { anchor: frame.anchor(&format!("f_{digest}")), bytes, is_stateful: false },
            );
            Ok(Ok(()))
        })
    }

    /// Reads a library's header and runs its code, afresh if this state has it already.
    pub fn load_library(
        &mut self,
        code: &[u8],
        options: Options,
        host: &mut dyn Host,
    ) -> Result<Library, Failure> {
        let mut library = Library::parse(code)?;
        (library.functions, library.constant_bytes) = self.register(&library, options, host)?;
        Ok(library)
    }

    /// Runs a library's code. Returns its functions, and the size of [their captures](Frame::constant_captures).
    fn register(
        &mut self,
        library: &Library,
        options: Options,
        host: &mut dyn Host,
    ) -> Result<(Vec<Function>, Option<usize>), Failure> {
        let digest = library.digest();
        self.forget(digest);
        let Self { state, sandbox, function_globals, cache } = self;
        let outcome = state.run(Lifetime::Cached, options.memory_bytes, host, |frame| {
            let before_bytes = frame.heap_bytes();
            let globals = match function_globals {
                Some(globals) => globals,
                None => function_globals.insert(FunctionGlobals::new(frame, sandbox)?),
            };
            frame.push_table(0, 0);
            let callbacks = frame.anchor(&format!("f_{digest}"));
            frame.session().registrations = Some(Box::new(Registrations::new(callbacks)));
            let ran = globals.while_loading(frame, |frame| run_library(frame, library));
            // Only now are the globals those that its functions will run with.
            let ran = match ran {
                Ok(Ok(())) => frame.bind_globals(-1).map(Ok),
                failed => failed,
            };
            let Registrations { functions, callbacks, .. } =
                *frame.session().registrations.take().expect("registering puts them back");

            frame.push_anchored(&callbacks);
            let captures = frame.constant_captures(-1);
            let is_stateful = !matches!(captures, Ok(Some(_)));
            let bytes = frame.heap_bytes().saturating_sub(before_bytes);
            // Also after a failure, since forgetting it is what releases the anchor.
            cache.insert(digest, Compiled { anchor: callbacks, bytes, is_stateful });
            let (ran, captures) = (ran?, captures?);
            Ok(ran.and_then(|()| match functions.is_empty() {
                true => Err(Failure::error(&[b"No functions registered"])),
                false => Ok((functions, captures)),
            }))
        });
        outcome.inspect_err(|_| self.forget(digest))
    }

    /// Runs a script or a function, which is compiled or loaded first if this state lacks it.
    ///
    /// On success one reply was appended to `out`, perhaps an error that the script returned. On
    /// failure nothing was. A stop or a limit makes this state forget a stateful library.
    pub fn run(
        &mut self,
        program: Program<'_>,
        keys: &[&[u8]],
        args: &[&[u8]],
        options: Options,
        host: &mut dyn Host,
        out: &mut RespWriter,
    ) -> Result<(), Failure> {
        let digest = program.digest();
        let compiled = loop {
            match (self.cache.get(digest), program) {
                (Some(compiled), _) => break compiled,
                (None, Program::Script(script)) => self.compile(script, options, host)?,
                (None, Program::Function(library, _)) => drop(self.register(library, options, host)?),
            }
        };
        let (start, mut has_returned, is_stateful) = (out.len(), false, compiled.is_stateful);
        let lifetime =
            if is_stateful { Lifetime::Kept { code_bytes: self.cache.bytes() } } else { Lifetime::Run };
        let outcome = self.state.run(lifetime, options.memory_bytes, host, |frame| {
            if options.deterministic {
                frame.session().random.seed(0);
                if !is_stateful {
                    frame.keep_repeatable();
                }
            }
            frame.push_anchored(&self.sandbox.error_handler);
            has_returned = match (program, &self.function_globals) {
                (Program::Function(_, index), Some(globals)) => {
                    frame.use_globals(&globals.running);
                    call_function(frame, &compiled.anchor, index, keys, args)?
                }
                _ => call_script(frame, &self.sandbox.script_globals, &compiled.anchor, keys, args)?,
            };
            if has_returned { write_reply(frame, out).map(Ok) } else { Ok(Err(run_failure(frame, program))) }
        });
        let Err(failure) = outcome else { return Ok(()) };
        out.truncate(start);
        if is_stateful && !matches!(failure, Failure::Error(_)) {
            self.forget(digest);
        }
        Err(if has_returned && failure == Failure::Limit(Limit::Memory) {
            Failure::Limit(Limit::ReplySize)
        } else {
            failure
        })
    }

    /// Drops a compiled script or a loaded library.
    pub fn forget(&mut self, digest: Digest) {
        if let Some(Compiled { anchor, bytes, is_stateful }) = self.cache.remove(digest) {
            self.state.release(anchor, if is_stateful { usize::MAX } else { bytes });
        }
    }

    /// Whether a large run, or [`Vm::forget`], has left memory to free. That can take a second, so it
    /// is put off until the reply has gone. The next run does whatever [`Vm::free_garbage`] has not.
    #[inline]
    pub fn has_garbage(&self) -> bool {
        self.state.has_garbage()
    }

    /// Frees some garbage, in about as long as passes between two polls.
    pub fn free_garbage(&mut self) {
        self.state.free_garbage();
    }
}

/// Where a run keeps its error handler on the stack.
const HANDLER: Option<i32> = Some(1);

/// Pushes the script's result and returns true, or pushes its error.
#[inline]
fn call_script(
    frame: &mut Frame<'_>,
    globals: &Anchor,
    script: &Anchor,
    keys: &[&[u8]],
    args: &[&[u8]],
) -> Result<bool, Raise> {
    frame.use_globals(globals);
    frame.with_inputs([keys, args], |frame| {
        frame.push_anchored(script);
        frame.try_call(0, Some(1), HANDLER)
    })
}

/// Pushes the function's result and returns true, or pushes its error.
fn call_function(
    frame: &mut Frame<'_>,
    callbacks: &Anchor,
    index: usize,
    keys: &[&[u8]],
    args: &[&[u8]],
) -> Result<bool, Raise> {
    frame.push_anchored(callbacks);
    frame.push_item(-1, index as i64 + 1);
    frame.push_strings(keys)?;
    frame.push_strings(args)?;
    frame.try_call(2, Some(1), HANDLER)
}

/// Leaves the library's code on top of the stack, if it has run.
fn run_library(frame: &mut Frame<'_>, library: &Library) -> Result<Result<(), Failure>, Raise> {
    let run_copy = |frame: &mut Frame<'_>| {
        frame.push_copy(-1);
        frame.try_call(0, Some(0), None)
    };
    Ok(if !libs::compile(frame, library.source(), b"@user_function")? {
        Err(compile_failure(frame, b"Error compiling function: "))
    } else if !run_copy(frame)? {
        Err(Failure::error(&[b"Error registering functions: ", &error_line(frame)]))
    } else {
        Ok(())
    })
}

fn compile_failure(frame: &mut Frame<'_>, context: &[u8]) -> Failure {
    Failure::error(&[context, frame.coerce_to_bytes(-1).unwrap_or_default()])
}

/// The error on top of the stack, followed by the program's name and the line that raised it.
#[cold]
fn run_failure(frame: &mut Frame<'_>, program: Program<'_>) -> Failure {
    let mut line = error_line(frame);
    if let Some(site) = frame.session().error_site.take() {
        let name = match program {
            Program::Script(script) => &script.digest().to_string(),
            Program::Function(library, index) => &library.functions()[index].name,
        };
        line.extend([b" script: ", name.as_bytes(), b", on ", &site, b"."].concat());
    }
    Failure::Error(line)
}
