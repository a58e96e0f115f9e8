//! Runs pages of the docs: each command of their `console` blocks, with the output that the page shows. A `log` block
//! has lines of the stream that is running.

use std::path::Path;
use std::process::Command;

use leat_harness::{Bucket, Database, Kafka, Process, free_port, http, leat, unique, until};

use crate::support::{project, sorted};

/// A command, unless it is a `log` block, and the lines that are shown for it.
type Step<'a> = (Option<String>, Vec<&'a str>);

/// A block whose first line has a file's name after the language is saved in `folder`.
fn steps<'a>(page: &'a str, folder: &Path) -> Vec<Step<'a>> {
    let mut steps: Vec<Step<'_>> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, lines) = block.split_once('\n').unwrap();
        if let Some((_, name)) = language.split_once(' ') {
            std::fs::write(folder.join(name), lines).unwrap();
            continue;
        }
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

/// Returns how many commands have run, beside the streams.
fn run(page: &str) -> usize {
    let page = page.replace("localhost:9092", &Kafka::shared().brokers);
    let (folder, program) = (tempfile::TempDir::new().unwrap(), leat(&[]));
    let path =
        format!("{}:{}", Path::new(program.get_program()).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut exports, mut stream, mut ran) = (String::new(), None::<Process>, 0);
    for (command, shown) in steps(&page, folder.path()) {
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
                let only_looks = ["SELECT", "dlq list", "--dry-run", "zcat"].iter().any(|word| command.contains(word));
                let mut last = String::new();
                until(command, || {
                    let output = shell(&format!("exec 2>&1; {command}")).output().unwrap();
                    let text = String::from_utf8(output.stdout).unwrap();
                    let (lines, shown) = (sorted(text.lines()), sorted(&shown));
                    let is_as_shown =
                        lines.len() == shown.len() && lines.iter().zip(shown).all(|(a, b)| is_shown_by(a, b));
                    assert!(only_looks || output.status.success() && is_as_shown, "{command} gave:\n{text}");
                    if !is_as_shown && text != last {
                        println!("{command} gives:\n{text}");
                    }
                    last = text;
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
    ran
}

fn read(page: &str) -> String {
    std::fs::read_to_string(project(page)).unwrap().replace("9000", &free_port().to_string())
}

#[test]
fn the_tutorial_gives_the_output_that_it_shows() {
    let ran = run(&read("docs/getting-started.md").replace("store", &unique("store")));
    assert!(ran >= 10, "only {ran} commands were found on the page");
}

#[test]
fn each_recipe_of_the_cookbook_gives_the_output_that_it_shows() {
    let api = http::serve(|call| match &*call.path {
        "/risk/c1" => (200, r#"{"score":0.25}"#.to_owned()),
        "/orders" if call.body.contains("stuck") => (503, String::new()),
        "/orders" => (200, r#"{"ok":true}"#.to_owned()),
        _ => (404, "no such customer".to_owned()),
    });
    let (database, bucket) = (Database::logical(), Bucket::shared());
    let stand_ins = [
        ("https://api.example.com", &*api),
        ("postgresql://shop@localhost/shop", &database.url),
        ("http://minio.example.com", &bucket.endpoint),
        ("my-bucket", &format!("leat/{}", bucket.prefix)),
        ("my-key", "leat-test"),
        ("my-secret", "minio-secret"),
    ];
    let written = stand_ins.iter().fold(read("docs/cookbook.md"), |page, (shown, real)| page.replace(shown, real));
    let names = written.split("--name ").skip(1).filter_map(|rest| rest.split(' ').next());
    let page = names.fold(written.clone(), |page, name| {
        let own = unique(name);
        let page = page.replace(&format!("--name {name} "), &format!("--name {own} "));
        [' ', '\n', ':']
            .iter()
            .fold(page, |page, space| page.replace(&format!("{space}{name}."), &format!("{space}{own}.")))
    });
    let recipes: Vec<_> = page.split("\n## ").skip(1).collect();
    assert!(recipes.len() >= 12 && recipes.iter().all(|recipe| recipe.contains("```console")));
    assert!(run(&page) >= recipes.len());
}
