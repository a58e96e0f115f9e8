//! Keeps `docs/expressions.md` and the comparison with Spring in step with the library's tables.

use super::spring::VALUES;
use super::{evaluate, message};
use crate::library::{self, CLASSES, FUNCTIONS, Function, RECEIVERS, VARIABLES};

const PAGE: &str = include_str!("../../../../docs/expressions.md");

/// The rows of the table under a heading.
fn table(heading: &str) -> Vec<&'static str> {
    let section = PAGE.lines().skip_while(|line| line.strip_prefix("## ") != Some(heading));
    section.skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|')).skip(2).collect()
}

fn cell(row: &str, index: usize) -> &str {
    row.trim_matches(['|', ' ']).split(" | ").nth(index).unwrap().trim_matches('`')
}

pub fn departures() -> Vec<&'static str> {
    table("Departures from Spring").into_iter().map(|row| cell(row, 0)).collect()
}

fn row(name: &str, members: &[Function]) -> String {
    let signatures: Vec<_> = members.iter().map(|member| format!("`{}`", member.signature)).collect();
    format!("| {name} | {} |", if members.is_empty() { "for `instanceof`".to_owned() } else { signatures.join(", ") })
}

#[test]
fn the_page_lists_exactly_what_there_is() {
    let methods: Vec<_> = RECEIVERS.iter().map(|receiver| row(receiver.name, receiver.methods)).collect();
    let statics: Vec<_> = CLASSES.iter().copied().flatten().map(|class| row(class.name, class.statics)).collect();
    let wrong = [("Methods", methods), ("Classes", statics)].into_iter().filter(|(name, rows)| table(name) != *rows);
    let fixes: Vec<_> =
        wrong.map(|(name, rows)| format!("the table under {name} should be:\n{}", rows.join("\n"))).collect();
    assert!(fixes.is_empty(), "{}", fixes.join("\n"));
    let hashed: Vec<_> =
        table("Variables and functions").into_iter().filter_map(|row| cell(row, 0).strip_prefix('#')).collect();
    let known = VARIABLES.iter().chain(FUNCTIONS).map(|known| known.signature);
    assert_eq!(hashed, ["root", "this"].into_iter().chain(known).collect::<Vec<_>>());
}

#[test]
fn the_examples_give_what_the_page_says() {
    let message =
        message(PAGE.lines().find_map(|line| line.strip_prefix("    {")).map(|rest| format!("{{{rest}")).unwrap());
    let rows = table("Examples");
    assert!(!rows.is_empty());
    for row in rows {
        assert_eq!(evaluate(cell(row, 0), &message).unwrap(), cell(row, 1));
    }
}

#[test]
fn every_name_is_compared_with_spring() {
    let statics = CLASSES.iter().copied().flatten().flat_map(|class| class.statics);
    let words: Vec<_> = VALUES.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let missing: Vec<_> =
        library::methods().chain(statics).map(Function::name).filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "tests/reference/spel/cases/values.txt lacks {missing:?}");
}
