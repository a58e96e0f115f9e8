//! The same expressions in Leat and in Spring's own SpEL, which `tests/reference/spel` runs.

use std::fmt;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::Command;
use std::sync::LazyLock;

use leat_core::wire::{self, HeaderValue};
use serde_json::json;

use super::generate::{DOCUMENT, Generator};
use super::{message, reference};
use crate::{Expression, Value};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/reference/spel");
pub const VALUES: &str = include_str!("../../../../tests/reference/spel/cases/values.txt");
const ERRORS: &str = include_str!("../../../../tests/reference/spel/cases/errors.txt");
const DEPARTURES: &str = include_str!("../../../../tests/reference/spel/cases/departures.txt");

#[test]
fn written_expressions_have_springs_values() {
    let cases = read(VALUES);
    assert!(cases.len() >= 500);
    check(&cases, |_, leat, spring| leat == spring && leat.is_value());
}

#[test]
fn what_spring_refuses_is_refused() {
    check(&read(ERRORS), |_, leat, spring| !leat.is_value() && !spring.is_value());
}

#[test]
fn departures_are_real_and_documented() {
    let cases = read(DEPARTURES);
    check(&cases, |case, leat, spring| leat != spring && *leat == Outcome::read(case.expected));
    let mut tested: Vec<_> = cases.iter().map(|case| case.departure).collect();
    tested.dedup();
    assert_eq!(tested, reference::departures());
}

#[test]
fn generated_expressions_agree_with_spring() {
    let sources: Vec<_> = (0..4000).map(|seed| Generator::new(seed).expression()).collect();
    let cases: Vec<_> = sources.iter().map(|source| Case { source, payload: DOCUMENT, ..Case::default() }).collect();
    let mut values = 0;
    check(&cases, |_, leat, spring| {
        values += usize::from(leat.is_value());
        leat == spring
    });
    assert!(values > cases.len() * 3 / 4, "only {values} have a value, and to agree on an error shows little");
}

#[derive(Clone, Copy, Default)]
pub struct Case<'t> {
    pub source: &'t str,
    pub payload: &'t str,
    is_bytes: bool,
    departure: &'t str,
    expected: &'t str,
}

pub fn read(file: &str) -> Vec<Case<'_>> {
    let (mut cases, mut case) = (Vec::new(), Case::default());
    for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match line.split_once(": ") {
            Some((kind @ ("text" | "bytes"), payload)) => (case.payload, case.is_bytes) = (payload, kind == "bytes"),
            Some(("departure", name)) => case.departure = name,
            _ => {
                (case.source, case.expected) = line.split_once(" => ").unwrap_or((line, ""));
                cases.push(case);
            }
        }
    }
    cases
}

enum Outcome {
    Value { type_name: String, json: serde_json::Value },
    Error(String),
}

impl Outcome {
    /// From `error`, or a type and JSON.
    fn read(text: &str) -> Self {
        match text.split_once(' ') {
            Some((name, json)) => Self::Value { type_name: name.into(), json: serde_json::from_str(json).unwrap() },
            None => Self::Error(text.into()),
        }
    }

    fn is_value(&self) -> bool {
        matches!(self, Self::Value { .. })
    }
}

/// The wording of errors is free.
impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        self.is_value() == other.is_value() && (!self.is_value() || self.to_string() == other.to_string())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value { type_name, json } => write!(f, "{type_name} {json}"),
            Self::Error(reason) => write!(f, "error: {reason}"),
        }
    }
}

fn check(cases: &[Case], mut is_right: impl FnMut(&Case, &Outcome, &Outcome) -> bool) {
    let mut wrong = Vec::new();
    for (case, spring) in cases.iter().zip(in_spring(cases)) {
        let leat = in_leat(case).unwrap_or_else(Outcome::Error);
        if !is_right(case, &leat, &spring) {
            wrong.push(format!("{}\n    Leat:   {leat}\n    Spring: {spring}", case.source));
        }
    }
    assert!(wrong.is_empty(), "{} of {} are wrong:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

fn headers() -> serde_json::Value {
    json!({"user": "ada", "count": 3, "big": 5_000_000_000_i64, "flag": true})
}

fn in_leat(case: &Case) -> Result<Outcome, String> {
    let mut message = message(case.payload.to_owned());
    let headers = crate::json::parse(&headers().to_string().into()).unwrap().entries().unwrap().unwrap();
    let mut headers: Vec<_> =
        headers.iter().map(|(name, value)| (&**name, value.to_header().unwrap().unwrap())).collect();
    if case.is_bytes {
        headers.push((wire::CONTENT_TYPE, HeaderValue::text("application/octet-stream")));
    }
    wire::set(&mut message.record.headers, &headers);

    let expression = Expression::parse(case.source).map_err(|diagnostic| diagnostic.message)?;
    let value = expression.evaluate(&message).map_err(|error| error.to_string())?;
    let type_name =
        if matches!(value, Value::Object(_)) && value.as_decimal().is_none() { "String" } else { value.type_name() };
    Ok(Outcome::read(&format!("{type_name} {}", value.to_json().map_err(|error| error.to_string())?)))
}

static CLASS_PATH: LazyLock<String> = LazyLock::new(|| {
    output_of(Command::new("mvn").args(["--quiet", "--batch-mode"]).current_dir(PROJECT));
    format!("{PROJECT}/target/classes:{}", fs::read_to_string(format!("{PROJECT}/target/classpath")).unwrap())
});

fn in_spring(cases: &[Case]) -> Vec<Outcome> {
    let mut input: File = tempfile::tempfile().unwrap();
    for Case { source, payload, is_bytes, .. } in cases {
        let line = json!({"expression": source, "payload": payload, "bytes": is_bytes, "headers": headers()});
        input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
    input.rewind().unwrap();
    let options =
        ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"];
    let output = output_of(Command::new("java").args(options).args(["-cp", &CLASS_PATH, "Spel"]).stdin(input));
    let outcome = |line: &str| {
        let answer: serde_json::Value = serde_json::from_str(line).unwrap();
        match (answer["type"].as_str(), answer["json"].as_str()) {
            (Some(type_name), Some(json)) => Outcome::read(&format!("{type_name} {json}")),
            _ => Outcome::Error(answer["error"].as_str().unwrap().to_owned()),
        }
    };
    let outcomes: Vec<_> = output.lines().map(outcome).collect();
    assert_eq!(outcomes.len(), cases.len());
    outcomes
}

fn output_of(command: &mut Command) -> String {
    let name = command.get_program().to_owned();
    let output =
        command.output().unwrap_or_else(|error| panic!("{name:?}: {error}; install Maven and JDK 17 or later"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{name:?} failed:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}
