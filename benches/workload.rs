//! A benchmark script. Its first line is `-- args: NUMKEYS KEY... ARG...`.

use std::fs;
use std::path::Path;

pub struct Workload {
    pub name: String,
    pub source: String,
}

impl Workload {
    /// Those in a folder of `benches`, by name.
    pub fn all_in(folder: &str) -> Vec<Self> {
        let files =
            fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches").join(folder)).unwrap();
        let read = |path: &Path| Self {
            name: path.file_stem().unwrap().display().to_string(),
            source: fs::read_to_string(path).unwrap(),
        };
        let mut workloads: Vec<_> = files.map(|file| read(&file.unwrap().path())).collect();
        workloads.sort_by(|a, b| a.name.cmp(&b.name));
        workloads
    }

    /// The `EVALSHA` that calls it.
    pub fn call(&self) -> Vec<String> {
        let arguments = self
            .source
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("-- args:"))
            .expect("a line of arguments");
        let digest = scripting::Digest::of(self.source.as_bytes()).to_string();
        ["EVALSHA", &digest].into_iter().chain(arguments.split_whitespace()).map(String::from).collect()
    }
}
