//! Commands with their recorded replies: the `.cases` files.
//!
//! `## name` starts a case, and `# ` a comment. A step is a mark and a command, quoted as for
//! redis-cli. Its reply is on the next line, after two spaces, in the notation of [`Value`].
//!
//! | Mark | The reply must be |
//! |---|---|
//! | `>` | equal |
//! | `>~` | equal once its top-level elements are sorted |
//! | `>!` | an error with the same first word |
//! | `>?` | anything |

use crate::{Endpoint, Value};

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub command: String,
    expected: String,
    rule: Rule,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Equal,
    Sorted,
    ErrorCode,
    Any,
}

pub fn parse(text: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let (mark, rest) = line.split_once(' ').unwrap_or((line, ""));
        let rule = match mark {
            "##" => {
                cases.push(Case { name: rest.into(), steps: Vec::new() });
                continue;
            }
            "#" => continue,
            "" if rest.is_empty() => continue,
            ">" => Rule::Equal,
            ">~" => Rule::Sorted,
            ">!" => Rule::ErrorCode,
            ">?" => Rule::Any,
            _ => panic!("neither a case, a step nor a comment: {line}"),
        };
        let expected = lines.next().and_then(|reply| reply.strip_prefix("  "));
        let expected = expected.unwrap_or_else(|| panic!("no reply is recorded for: {line}")).into();
        let case = cases.last_mut().expect("a step belongs to a case");
        case.steps.push(Step { command: rest.into(), expected, rule });
    }
    cases
}

impl Case {
    /// Empties the server, and describes the first wrong reply. The connection must be new.
    pub fn check(&self, endpoint: &mut impl Endpoint) -> Result<(), String> {
        for reset in ["FLUSHALL", "SCRIPT FLUSH", "FUNCTION FLUSH"] {
            endpoint.query(reset);
        }
        self.steps.iter().try_for_each(|step| {
            step.check(endpoint.query(&step.command)).map_err(|actual| {
                let Step { command, expected, .. } = step;
                format!(
                    "## {}\n  {command:.300}\n    want {expected:.500}\n    got  {actual:.500}",
                    self.name
                )
            })
        })
    }
}

impl Step {
    fn check(&self, mut reply: Value) -> Result<(), String> {
        if let Rule::Sorted = self.rule {
            reply.sort(1);
        }
        let actual = reply.to_string();
        let agrees = match self.rule {
            Rule::Equal | Rule::Sorted => actual == self.expected,
            Rule::ErrorCode => {
                reply.is_error() && actual.split(' ').next() == self.expected.split(' ').next()
            }
            Rule::Any => true,
        };
        if agrees { Ok(()) } else { Err(actual) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_accepts_only_what_it_says() {
        let text = "# note\n\n## marks\n> A\n  [:1, :2]\n>~ B\n  [:1, :2]\n>! C\n  -ERR one\n>? D\n  any\n";
        let steps = &parse(text)[0].steps;
        let accepts = |wire: &str| -> Vec<bool> {
            steps.iter().map(|step| step.check(Value::read(&mut wire.as_bytes()).unwrap()).is_ok()).collect()
        };
        assert_eq!(accepts("*2\r\n:1\r\n:2\r\n"), [true, true, false, true]);
        assert_eq!(accepts("*2\r\n:2\r\n:1\r\n"), [false, true, false, true]);
        assert_eq!(accepts("-ERR two\r\n"), [false, false, true, true]);
        assert_eq!(accepts("-OOM one\r\n"), [false, false, false, true]);
    }
}
