//! A benchmark script, with a header of comments that says how to run it. The header is not sent.
//!
//! | Line | Meaning |
//! |---|---|
//! | `-- args: NUMKEYS KEY... ARG...` | Quoted as for redis-cli. `__rand_int__` becomes a number of 12 digits |
//! | `-- send: EVAL`, `-- send: FCALL NAME` | How it is called, if not by `EVALSHA` |
//! | `-- fill: COUNT ARGUMENTS` | Data to start with: Lua arguments of `redis.call`, where `i` counts and `n` is `i` padded |
//! | `-- calls: COUNT` | How many calls to time, for a script too slow for the usual number |
//!
//! Lines from `-- repeat: COUNT` to `-- end repeat` are there that many times, with the number in place of `@`.

use std::fs;
use std::path::Path;

const FIELDS: [&str; 4] = ["args", "send", "fill", "calls"];

pub struct Workload {
    pub name: String,
    pub source: String,
    header: Vec<(String, String)>,
}

impl Workload {
    /// Those in a folder of `benches`, by name.
    pub fn all_in(folder: &str) -> Vec<Self> {
        let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(folder)).unwrap();
        let mut workloads: Vec<_> = files.map(|file| Self::read(&file.unwrap().path())).collect();
        workloads.sort_by(|a, b| a.name.cmp(&b.name));
        workloads
    }

    fn read(path: &Path) -> Self {
        let (mut header, mut source) = (Vec::new(), String::new());
        for line in fs::read_to_string(path).unwrap().split_inclusive('\n') {
            match line.strip_prefix("-- ").and_then(|comment| comment.split_once(':')) {
                Some((field, text)) if FIELDS.contains(&field) => {
                    header.push((field.into(), text.trim().into()))
                }
                _ => source += line,
            }
        }
        Self { name: path.file_stem().unwrap().display().to_string(), source: expand(source), header }
    }

    /// The text of each line of the header that has this name.
    pub fn field(&self, name: &str) -> impl Iterator<Item = &str> {
        self.header.iter().filter(move |(field, _)| field == name).map(|(_, text)| text.as_str())
    }

    /// The request that calls it.
    pub fn call(&self) -> Vec<String> {
        let mut call = match self.field("send").next() {
            None => vec!["EVALSHA".into(), scripting::Digest::of(self.source.as_bytes()).to_string()],
            Some("EVAL") => vec!["EVAL".into(), self.source.clone()],
            Some(command) => command.split(' ').map(String::from).collect(),
        };
        let arguments = testkit::words(self.field("args").next().expect("a line of arguments"));
        call.extend(arguments.into_iter().map(|word| String::from_utf8(word).unwrap()));
        call
    }
}

fn expand(source: String) -> String {
    let Some((before, rest)) = source.split_once("-- repeat: ") else { return source };
    let (count, rest) = rest.split_once('\n').unwrap();
    let (part, after) = rest.split_once("-- end repeat\n").expect("the end of what is repeated");
    let parts: String =
        (1..=count.parse().unwrap()).map(|number: u32| part.replace('@', &number.to_string())).collect();
    [before, &parts, after].concat()
}
