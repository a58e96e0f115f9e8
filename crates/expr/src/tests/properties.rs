//! No input panics: not the text of an expression, the arguments of a call, nor a payload.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use leat_core::Message;

use super::generate::{DOCUMENT, Generator};
use super::{evaluate, message, spring};
use crate::Expression;
use crate::library::{self, CLASSES, FUNCTIONS, Function};

#[rustfmt::skip]
const SCRAPS: &[&str] = &[
    "(", ")", "[", "]", "{", "}", "'", "\"", "\\", ".", "..", ",", ":", "?", "!", "#", "$", "@", "*", "-", "+", "%",
    "^", "/", " ", "\n", "\0", "\u{feff}", "é", "😀", "0", "9999999999", "e", "L", "0x", "\\u", "\\ud83d", "null", "T(",
    "new ", "?.",
];

#[rustfmt::skip]
const AWKWARD_VALUES: &[&str] = &[
    "null", "true", "0", "1", "(-1)", "2", "(-128)", "2147483647", "T(Integer).MIN_VALUE", "T(Long).MAX_VALUE",
    "T(Long).MIN_VALUE", "(-170141183460469231731687303715884105727 - 1)", "1e308", "T(Double).NaN", "0.5f", "''",
    "'é😀'", "'%9$s%.3f%'", "'$9'", "'+18:00'", "payload", "'é'.bytes", "{}", "{null, {1}}", "{a: 1}",
    "{a: 1}.entrySet()[0]", "payload.os", "payload.o", "headers", "#root", "T(String)", "new StringBuilder('😀')",
    "T(Base64).getEncoder()", "T(Base64).getDecoder()", "T(Instant).EPOCH",
    "T(Instant).parse('9999-12-31T23:59:59.999Z')", "T(LocalDate).of(-9999, 1, 1)", "T(LocalTime).parse('23:59')",
    "T(LocalDateTime).of(9999, 12, 31, 23, 59)", "T(Instant).EPOCH.atZone('Europe/Oslo')",
    "T(LocalDateTime).of(-9999, 1, 1, 0, 0).atOffset('+18:00')", "T(Duration).ofSeconds(T(Long).MIN_VALUE)",
    "T(DateTimeFormatter).ofPattern('yy z')", "T(ChronoUnit).YEARS", "T(ChronoUnit).NANOS",
    "T(LocalDate).of(1, 1, 1).month", "payload.pin", "(-payload.pin)", "payload.card", "payload.rate", "payload.word",
];

/// Fields for [`AWKWARD_VALUES`]. No error may show the digits that they share to the log.
const PRIVATE: &str = r#"{"pin": 41112, "card": 4111222233334444, "rate": 4111.5, "word": "x4111", "#;

/// Does all that an app may do with an expression. True if it had a value.
fn exercise(source: &str, message: &Message) -> bool {
    let run = || match Expression::parse(source) {
        Err(diagnostic) => {
            assert!(source.get(diagnostic.span.clone()).is_some() && diagnostic.to_string().contains('^'));
            false
        }
        Ok(expression) => match expression.evaluate(message) {
            Err(error) => {
                assert!(!error.to_string().contains('\n'));
                assert!(!leat_core::without_values(&error.to_string()).contains("4111"), "{error}");
                false
            }
            Ok(value) => {
                if let Ok(json) = value.to_json() {
                    serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
                }
                _ = (value.to_text(), value.java_hash(), value.to_header(), value.clone().into_payload_of(message));
                true
            }
        },
    };
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| panic!("{source:?} on {:?}", message.record.value))
}

fn pick<'t>(rng: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[rng.usize(..choices.len())]
}

fn damage(rng: &mut Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.u8(1..3) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..3));
        text.replace_range(start..end, if rng.u8(..4) == 0 { "" } else { pick(rng, SCRAPS) });
    }
    text
}

#[test]
fn damaged_expressions_never_panic() {
    let mut rng = Rng::with_seed(1);
    let mut values = 0;
    for case in spring::read(spring::VALUES) {
        let message = message(case.payload.to_owned());
        values += (0..15).filter(|_| exercise(&damage(&mut rng, case.source), &message)).count();
    }
    for seed in 0..4000 {
        exercise(&damage(&mut rng, &Generator::new(seed).expression()), &message(DOCUMENT));
        exercise(&(0..rng.u8(..8)).map(|_| pick(&mut rng, SCRAPS)).collect::<String>(), &message(DOCUMENT));
    }
    assert!(values > 500, "only {values} were evaluated");
}

#[test]
fn damaged_payloads_never_panic_and_are_never_half_read() {
    let mut rng = Rng::with_seed(2);
    for seed in 0..3000 {
        let payload = damage(&mut rng, DOCUMENT);
        let text = leat_core::without_bom(&payload);
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let parsed = serde_json::from_str::<serde_json::Value>(text);
        let message = message(payload.clone());
        exercise(&Generator::new(seed).expression(), &message);
        exercise("#jsonPath(payload, '$..*')", &message);
        match (evaluate("payload.o", &message), parsed) {
            (read, Ok(whole)) => assert_eq!(serde_json::from_str(&read.unwrap()).ok().as_ref(), Some(&whole["o"])),
            (read, Err(_)) => assert!(is_json || read.is_err(), "{payload}"),
        }
    }
}

#[test]
fn no_call_or_operator_panics_on_awkward_values_or_shows_them_to_the_log() {
    let (mut rng, message) = (Rng::with_seed(3), message(DOCUMENT.replacen('{', PRIVATE, 1)));
    let mut call = |owner: &str, function: &Function| {
        let counts: Vec<_> = (0..7).filter(|count| function.takes(*count)).collect();
        let count = counts[rng.usize(..counts.len())];
        let arguments: Vec<_> = (0..count).map(|_| pick(&mut rng, AWKWARD_VALUES)).collect();
        exercise(&format!("{owner}({})", arguments.join(", ")), &message);
    };
    for target in AWKWARD_VALUES {
        let expression = Expression::parse(target).unwrap();
        let value = expression.evaluate(&message).unwrap();
        for method in library::RECEIVERS.iter().filter(|kind| (kind.accepts)(&value)).flat_map(|kind| kind.methods) {
            (0..1 + 20 * method.parameters().count())
                .for_each(|_| call(&format!("{target}.{}", method.name()), method));
        }
    }
    for class in CLASSES.iter().copied().flatten() {
        for member in class.statics.iter().filter(|member| member.is_call()) {
            let owner = match member.name() {
                "new" => format!("new {}", class.name),
                name => format!("T({}).{name}", class.name),
            };
            (0..1 + 60 * member.parameters().count()).for_each(|_| call(&owner, member));
        }
    }
    for function in FUNCTIONS {
        (0..200).for_each(|_| call(&format!("#{}", function.name()), function));
    }
    for (left, right) in AWKWARD_VALUES.iter().flat_map(|left| AWKWARD_VALUES.iter().map(move |right| (left, right))) {
        let operator = pick(&mut rng, &["==", "<", "matches", "between", "instanceof", "and"]);
        exercise(&format!("{left} {operator} {right}"), &message);
        exercise(&format!("{left} {} {right}", pick(&mut rng, &["+", "-", "*", "/", "%", "^"])), &message);
        exercise(&format!("{left}[{right}]"), &message);
    }
}
