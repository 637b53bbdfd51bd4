//! Compares two servers on loopback over every template file, sent in every way. It empties both.

use std::process::ExitCode;

use moonshard_testkit::{Client, Differential, Templates};

const USAGE: &str = "usage: differential REFERENCE_PORT SUBJECT_PORT COMMANDS_PER_RUN";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [reference, subject, count] = args.as_slice() else { panic!("{USAGE}") };
    let connect = |port: &str| Client::connect(port.parse().expect(USAGE));
    let (mut reference, mut subject) = (connect(reference), connect(subject));
    let count: usize = count.parse().expect(USAGE);

    let mut status = ExitCode::SUCCESS;
    for (name, templates) in Templates::all() {
        let outcome = Differential::all()
            .zip(1..)
            .try_for_each(|(way, seed)| way.run(&mut reference, &mut subject, &templates, seed, count));
        match outcome {
            Ok(()) => println!("{name}: {} commands agree", count * Differential::all().count()),
            Err(difference) => {
                println!("{name}: {difference}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
