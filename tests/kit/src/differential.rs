//! Runs the same random commands on two servers, and compares their replies and their data.

use std::mem::discriminant;

use resp::Protocol;

use crate::templates::Agreement;
use crate::{Endpoint, Sample, Templates, Thresholds, Value, dump, listing};

/// The two servers read their clocks at different moments.
const CLOCK_TOLERANCE_MS: u64 = 60_000;
const RELATIVE_TOLERANCE: f64 = 1e-9;
const MAX_SHRINKING_RUNS: usize = 300;

/// One way to send commands.
#[derive(Clone, Copy, Debug)]
pub struct Differential {
    pub protocol: Protocol,
    /// Each command goes through `redis.pcall`, with no keys declared.
    pub in_script: bool,
    pub thresholds: Thresholds,
}

struct Difference {
    /// How many commands had run.
    after: usize,
    description: String,
}

impl Differential {
    pub fn all() -> impl Iterator<Item = Self> {
        [Protocol::Resp2, Protocol::Resp3].into_iter().flat_map(|protocol| {
            [false, true].into_iter().flat_map(move |in_script| {
                Thresholds::ALL.map(|thresholds| Self { protocol, in_script, thresholds })
            })
        })
    }

    /// Empties both servers and runs `count` commands. An error has the seed and a short reproduction.
    pub fn run(
        self,
        reference: &mut impl Endpoint,
        subject: &mut impl Endpoint,
        templates: &Templates,
        seed: u64,
        count: usize,
    ) -> Result<(), String> {
        let comparable = templates.samples(seed).filter(|sample| sample.agreement != Agreement::None);
        let mut samples: Vec<Sample> = comparable.take(count).collect();
        let Err(mut difference) = self.compare(reference, subject, &samples) else { return Ok(()) };
        samples.truncate(difference.after);

        // Leave out ever shorter stretches, for as long as the servers still differ.
        let (mut stretch, mut start) = (samples.len().div_ceil(2), 0);
        for _ in 0..MAX_SHRINKING_RUNS {
            if start >= samples.len() {
                (stretch, start) = (stretch / 2, 0);
            }
            if stretch == 0 {
                break;
            }
            let mut fewer = samples.clone();
            fewer.drain(start..samples.len().min(start + stretch));
            match self.compare(reference, subject, &fewer) {
                Ok(()) => start += stretch,
                Err(found) => {
                    fewer.truncate(found.after);
                    (samples, difference) = (fewer, found);
                }
            }
        }
        Err(format!("seed {seed}, {self:?}\n{}{}", listing(&samples), difference.description))
    }

    fn compare(
        self,
        reference: &mut impl Endpoint,
        subject: &mut impl Endpoint,
        samples: &[Sample],
    ) -> Result<(), Difference> {
        self.prepare(reference);
        self.prepare(subject);
        for (index, sample) in samples.iter().enumerate() {
            let (expected, actual) = (self.send(reference, sample), self.send(subject, sample));
            let agrees = match sample.agreement {
                Agreement::Approximate => are_close(&expected, &actual),
                Agreement::ErrorsOnly if !expected.is_error() => !actual.is_error(),
                _ => expected == actual,
            };
            if !agrees {
                let description = format!("  want {expected}\n  got  {actual}");
                return Err(Difference { after: index + 1, description });
            }
        }
        let data = dump(reference).compare(&dump(subject), CLOCK_TOLERANCE_MS);
        data.map_err(|description| Difference { after: samples.len(), description })
    }

    fn version(self) -> u8 {
        if self.protocol == Protocol::Resp3 { 3 } else { 2 }
    }

    fn prepare(self, endpoint: &mut impl Endpoint) {
        for line in [&format!("HELLO {}", self.version()), "SELECT 0", "FLUSHALL"] {
            let reply = endpoint.query(line);
            assert!(!reply.is_error(), "{line}: {reply}");
        }
        self.thresholds.apply(endpoint);
    }

    /// Gives the reply with whatever has no fixed order sorted.
    fn send(self, endpoint: &mut impl Endpoint, sample: &Sample) -> Value {
        let mut reply = if self.in_script {
            let script = format!("redis.setresp({}) return redis.pcall(unpack(ARGV))", self.version());
            let eval = ["EVAL", &script, "0"].map(Vec::from);
            let mut reply = endpoint.call_words(&[&eval[..], &sample.words].concat());
            sort_lua_tables(&mut reply);
            reply
        } else {
            endpoint.call_words(&sample.words)
        };
        let is_flat = reply.items().iter().all(|item| item.items().is_empty());
        match sample.agreement {
            Agreement::UnorderedPairs if is_flat => reply.sort(2),
            Agreement::Unordered | Agreement::UnorderedPairs => reply.sort(1),
            _ => {}
        }
        reply
    }
}

/// Maps and sets leave a script in the order of Lua's hash tables.
fn sort_lua_tables(reply: &mut Value) {
    reply.items_mut().iter_mut().for_each(sort_lua_tables);
    if matches!(reply, Value::Map(_) | Value::Set(_)) {
        reply.sort(1);
    }
}

fn are_close(one: &Value, other: &Value) -> bool {
    let number = |value: &Value| value.as_bytes().and_then(resp::number::parse_f64);
    let is_near = match (number(one), number(other), one.items(), other.items()) {
        (Some(one), Some(other), ..) => (one - other).abs() < RELATIVE_TOLERANCE * one.abs().max(1.0),
        (.., ones @ [_, ..], others) if ones.len() == others.len() => {
            ones.iter().zip(others).all(|(one, other)| are_close(one, other))
        }
        _ => false,
    };
    one == other || is_near && discriminant(one) == discriminant(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts its `INCR`s, up to a limit.
    struct Counter {
        count: i64,
        limit: i64,
    }

    impl Endpoint for Counter {
        fn call(&mut self, args: &[&[u8]]) -> Value {
            match args[0] {
                b"INCR" => {
                    self.count = self.limit.min(self.count + 1);
                    return Value::Integer(self.count);
                }
                b"FLUSHALL" => self.count = 0,
                _ => {}
            }
            Value::Status(b"OK".into())
        }
    }

    #[test]
    fn a_difference_shrinks_to_the_commands_that_cause_it() {
        let templates = Templates::parse("= INCR k\n9x PING");
        let way = Differential::all().next().unwrap();
        let run = |limit| {
            way.run(
                &mut Counter { count: 0, limit: 999 },
                &mut Counter { count: 0, limit },
                &templates,
                7,
                200,
            )
        };
        assert_eq!(run(999), Ok(()));
        let report = format!("seed 7, {way:?}\n{}  want :3\n  got  :2", "> INCR k\n".repeat(3));
        assert_eq!(run(2), Err(report));
    }
}
