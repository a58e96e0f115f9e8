//! Help and the reference page, made from the declarations.

use std::fmt::Write;

use leat_core::app::AppSpec;
use leat_core::options::{Kind, OptionSpec};

use super::common;

const FAMILIES: [OptionSpec; 3] = [
    OptionSpec::new("kafka.PROPERTY", Kind::Text, "Passed to the Kafka client, librdkafka: TLS, SASL and tuning."),
    OptionSpec::new("topic.PROPERTY", Kind::Text, "A setting of the topics that it creates, such as `retention.ms`."),
    OptionSpec::new(
        "function.NAME",
        Kind::Text,
        "Defines a function as steps joined by `|`, such as `filter … | transform …`.",
    ),
];

/// What `--help` and `leat app info` print.
pub fn text(app: &AppSpec) -> String {
    let mut out = format!("{} ({})\n{}\n", app.name, app.role, app.summary);
    for (title, options) in
        [("Options", app.options.iter().collect::<Vec<_>>()), ("Options of every app", of_every_app().collect())]
    {
        if !options.is_empty() {
            let _ = writeln!(out, "\n{title}:");
        }
        for option in options {
            let _ = writeln!(out, "  --{}={}\n      {}{}", option.name, option.kind, option.help, notes(option));
        }
    }
    out + "\nAn option can also be set in the environment: --table-name as LEAT_TABLE_NAME.\n\
        With --health-check, it asks the app at --admin-port whether it is ready, and exits with 0 if so and 1 if not.\n"
}

const PAGE_START: &str = "\
# Apps and their options

This page lists each app with its options, after those that every app takes. Write an option after its app:

```sh
leat run 'http --port=9000 | filter --expression=\"payload.amount >= 100\" | log --level=warn'
leat app info filter      # the same as here, for one app
```

`leat app list --markdown` writes this page from the apps' own declarations.

";

/// The tables of docs/apps.md.
pub fn markdown(apps: &[&AppSpec]) -> String {
    let mut out = format!("{PAGE_START}## Every app\n\n{}", table(of_every_app()));
    for app in apps {
        let _ = write!(out, "\n## `{}`\n\nA {}. {}\n", app.name, app.role, app.summary);
        if !app.options.is_empty() {
            let _ = write!(out, "\n{}", table(app.options.iter()));
        }
        let refused: Vec<_> = app.refused.iter().map(|(name, _)| *name).collect();
        for (title, names) in
            [("Data Flow's prefixes", app.prefixes), ("Ignored, with a warning", app.ignored), ("Refused", &refused)]
        {
            if !names.is_empty() {
                let _ = writeln!(out, "\n{title}: `{}`.", names.join("`, `"));
            }
        }
    }
    out
}

fn of_every_app() -> impl Iterator<Item = &'static OptionSpec> {
    common::ALL.iter().chain(&FAMILIES)
}

fn table<'a>(options: impl Iterator<Item = &'a OptionSpec>) -> String {
    let row = |option: &OptionSpec| {
        let cells = [format!("`--{}={}`", option.name, option.kind), format!("{}{}", option.help, notes(option))];
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    format!("| Option | Meaning |\n|---|---|\n{}", options.map(row).collect::<String>())
}

fn notes(option: &OptionSpec) -> String {
    let notes = [
        option.is_required.then(|| " Required.".to_owned()),
        option.default.map(|default| format!(" Default: `{default}`.")),
        option.is_secret.then(|| " Secret.".to_owned()),
        (!option.aliases.is_empty()).then(|| format!(" Also `{}`.", option.aliases.join("`, `"))),
    ];
    notes.into_iter().flatten().collect()
}
