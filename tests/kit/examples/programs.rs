//! Compares two servers on loopback over random Lua programs.

use std::process::ExitCode;

use moonshard_testkit::{Client, Programs};

const USAGE: &str = "usage: programs REFERENCE_PORT SUBJECT_PORT COUNT [FIRST_SEED]";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [reference, subject, count, rest @ ..] = args.as_slice() else { panic!("{USAGE}") };
    let [mut reference, mut subject] =
        [reference, subject].map(|port| Client::connect(port.parse().expect(USAGE)));
    let count: u64 = count.parse().expect(USAGE);
    let first: u64 = rest.first().map_or(0, |seed| seed.parse().expect(USAGE));

    let programs = Programs::default();
    let compare = |seed| programs.compare(&mut reference, &mut subject, seed);
    match (first..first + count).map(compare).sum::<Result<usize, String>>() {
        Ok(notes) => {
            println!("{count} programs agree in {notes} notes");
            ExitCode::SUCCESS
        }
        Err(difference) => {
            println!("{difference}");
            ExitCode::FAILURE
        }
    }
}
