//! Runs `docs/getting-started.md`: each command of its `console` blocks, with the output that the page shows. A `log`
//! block has lines of the stream that is running.

use std::path::Path;
use std::process::Command;

use leat_harness::{Kafka, Process, free_port, leat, unique, until};

use crate::support::{project, sorted};

/// A command, unless it is a `log` block, and the lines that are shown for it.
type Step<'a> = (Option<String>, Vec<&'a str>);

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step<'_>> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, lines) = block.split_once('\n').unwrap();
        steps.extend((language == "log").then_some((None, Vec::new())));
        for line in lines.lines() {
            match (line.strip_prefix("$ "), steps.last_mut()) {
                (Some(command), _) => steps.push((Some(command.to_owned()), Vec::new())),
                (None, Some((Some(command), _))) if line.starts_with("    ") => *command += &format!("\n{line}"),
                (None, step) => step.unwrap().1.push(line),
            }
        }
    }
    steps
}

/// `…` stands for any text, and so does the time at the start of a line of the log.
fn is_shown_by(line: &str, shown: &str) -> bool {
    let shown = shown.split_once("Z  ").map_or(shown.to_owned(), |(_, rest)| format!("…{rest}"));
    let mut parts = shown.split('…');
    let rest = line.strip_prefix(parts.next().unwrap());
    let rest =
        parts.fold(rest, |rest, part| if part.is_empty() { rest.map(|_| "") } else { Some(rest?.split_once(part)?.1) });
    rest == Some("")
}

#[test]
fn the_tutorial_gives_the_output_that_it_shows() {
    let page = std::fs::read_to_string(project("docs/getting-started.md")).unwrap();
    let page = page.replace("store", &unique("store")).replace("9000", &free_port().to_string());
    let page = page.replace("localhost:9092", &Kafka::shared().brokers);
    let (folder, program) = (tempfile::TempDir::new().unwrap(), leat(&[]));
    let path =
        format!("{}:{}", Path::new(program.get_program()).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut exports, mut stream, mut ran) = (String::new(), None::<Process>, 0);
    for (command, shown) in steps(&page) {
        let shell = |script: &str| {
            let mut shell = Command::new("bash");
            shell.args(["-c", &format!("{exports}{script}")]).current_dir(&folder).env("PATH", &path);
            shell
        };
        match command.as_deref() {
            Some(command) if command.starts_with("export ") => exports += &format!("{command}\n"),
            Some(command) if command.starts_with("leat run ") => {
                stream.iter_mut().for_each(Process::stop);
                stream = Some(Process::ready(&mut shell(&format!("exec {command}"))));
            }
            Some(command) => {
                // A record takes a moment to arrive, so a command that only looks is run until it sees that.
                let only_looks = command.contains("SELECT") || command.contains("dlq list");
                until(command, || {
                    let output = shell(&format!("exec 2>&1; {command}")).output().unwrap();
                    let text = String::from_utf8(output.stdout).unwrap();
                    let (lines, shown) = (sorted(text.lines()), sorted(&shown));
                    let is_as_shown =
                        lines.len() == shown.len() && lines.iter().zip(shown).all(|(a, b)| is_shown_by(a, b));
                    assert!(only_looks || output.status.success() && is_as_shown, "{command} gave:\n{text}");
                    is_as_shown
                });
                ran += 1;
                continue;
            }
            None => {}
        }
        for shown in shown {
            let log = || stream.iter().map(|stream| stream.log() + &stream.stdout()).collect::<String>();
            until(shown, || log().lines().any(|line| is_shown_by(line, shown)));
        }
    }
    stream.unwrap().stop();
    assert!(ran >= 10, "only {ran} commands were found on the page");
}
