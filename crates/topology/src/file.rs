//! Topology files: YAML, JSON, and plain text with one definition per line.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use indexmap::IndexMap;
use leat_core::{text, without_bom};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::syntax::is_identifier;
use crate::{AppNode, Arguments, Report, Stream, Topology, parse, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// YAML, and so also JSON.
    Data,
    Lines,
}

impl FileKind {
    /// By the file's extension or, for a pipe, by how the text begins.
    pub fn of(path: &Path, text: &str) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let first_line = text::lines(text).map(str::trim).find(|line| !is_blank(line)).unwrap_or_default();
        let starts_as_data = ["{", "---", "streams:", "functions:"].iter().any(|start| first_line.starts_with(start));
        if starts_as_data || ["yaml", "yml", "json"].iter().any(|data| extension == *data) {
            Self::Data
        } else {
            Self::Lines
        }
    }
}

impl Topology {
    /// Returns the streams that parse, and reports the others.
    pub fn read(text: &str, kind: FileKind, report: &mut Report) -> Self {
        let errors = report.errors.len();
        let topology = match kind {
            FileKind::Data => read_data(without_bom(text), report),
            FileKind::Lines => read_lines(text, report),
        };
        if topology.streams.is_empty() && report.errors.len() == errors {
            report.error("", "the file has no streams");
        }
        topology.streams.iter().for_each(|stream| warn_of_pasted_characters(stream, report));
        topology
    }
}

/// Documents and web pages put these in place of the plain characters, which they look like.
const PASTED: [(&[char], &str); 3] = [
    (&['“', '”', '„', '‘', '’'], "a curly quote; use \" or '"),
    (&['\u{a0}'], "a no-break space; use a plain one"),
    (&['–', '—'], "a long dash; an option begins with --"),
];

fn parse_definition(definition: &str) -> Result<Stream, String> {
    parse(definition).map_err(|error| {
        let pasted = PASTED.iter().find(|(characters, _)| definition.contains(*characters));
        let note = pasted.map(|(_, what)| format!("\n  note: the definition has {what}"));
        let comment = definition.contains(" # ").then_some("\n  note: a comment needs a line of its own".to_owned());
        format!("{error}{}", note.or(comment).unwrap_or_default())
    })
}

/// Inside a value they are no syntax error, and become part of it.
fn warn_of_pasted_characters(stream: &Stream, report: &mut Report) {
    let [(quotes, curly_quote), (_, no_break_space), _] = PASTED;
    for (name, value) in stream.apps.iter().flat_map(|app| &app.options) {
        let quote = value.starts_with(quotes).then_some(curly_quote);
        if let Some(what) = quote.or(value.contains("\u{a0}--").then_some(no_break_space)) {
            report.warn(stream.name.as_deref().unwrap_or_default(), format!("the value of --{name} has {what}"));
        }
    }
}

fn is_blank(line: &str) -> bool {
    line.is_empty() || line.starts_with('#') || line.starts_with("//")
}

/// A definition goes on in the next line if a `|` or `>` joins them, if that line starts with an option, or after ` \`.
fn read_lines(text: &str, report: &mut Report) -> Topology {
    let mut definitions: Vec<(usize, String)> = Vec::new();
    for (index, line) in text::lines(text).map(str::trim).enumerate().filter(|(_, line)| !is_blank(line)) {
        let continues =
            |last: &str| last.ends_with(['|', '>']) || line.starts_with(['|', '>']) || line.starts_with("--");
        match definitions.last_mut() {
            Some((_, last)) if last.ends_with(" \\") => last.replace_range(last.len() - 1.., line),
            Some((_, last)) if continues(last) => last.extend([" ", line]),
            _ => definitions.push((index + 1, line.to_owned())),
        }
    }
    let streams = definitions.iter().filter_map(|(number, definition)| {
        parse_definition(definition).map_err(|error| report.error(&format!("line {number}"), error)).ok()
    });
    Topology { streams: streams.collect(), ..Topology::default() }
}

fn read_data(text: &str, report: &mut Report) -> Topology {
    if yaml::is_empty(text) {
        return Topology::default();
    }
    let file: File = match yaml::read(text, PhantomData) {
        Ok(file) => file,
        Err(error) => {
            report.error("", error);
            return Topology::default();
        }
    };
    let streams = file.streams.into_iter().filter_map(|(name, entry)| {
        let is_cut = entry.0.definition.as_ref().is_some_and(|definition| text.contains(&format!("{definition} #")));
        let note =
            if is_cut { "\n  note: YAML takes ` #` for a comment; put the whole definition in quotes" } else { "" };
        let stream = entry.into_stream().map_err(|error| report.error(&name, format!("{error}{note}"))).ok()?;
        Some(Stream { name: Some(name), ..stream })
    });
    Topology { streams: streams.collect(), functions: file.functions }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    streams: IndexMap<String, StreamEntry>,
    #[serde(default)]
    functions: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StreamData {
    /// In place of `from`, `apps` and `to`, for a definition that needs `properties`.
    definition: Option<String>,
    from: Option<String>,
    from_options: Arguments,
    apps: Vec<AppData>,
    to: Option<String>,
    unwired: bool,
    properties: Arguments,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AppData {
    app: String,
    label: Option<String>,
    #[serde(default)]
    options: Arguments,
}

/// A definition, or its data form.
struct StreamEntry(StreamData);

impl StreamEntry {
    fn into_stream(self) -> Result<Stream, String> {
        let StreamData { definition, from, from_options, apps, to, unwired, properties } = self.0;
        if let Some(definition) = definition {
            if from.is_some() || to.is_some() || !apps.is_empty() {
                return Err("give either `definition`, or `from`, `apps` and `to`".to_owned());
            }
            return Ok(Stream { properties, ..parse_definition(&definition)? });
        }
        let mut nodes: Vec<AppNode> = Vec::new();
        for AppData { app, label, options } in apps {
            let label = label.unwrap_or_else(|| app.clone());
            if !is_identifier(&label) {
                return Err(format!("{label:?} is not a label: use letters, digits, '-' and '_'"));
            } else if nodes.iter().any(|node| node.label == label) {
                return Err(format!("two apps are called `{label}`; give one a `label`"));
            }
            nodes.push(AppNode { app, label, options, repeated: Vec::new() });
        }
        match (nodes.is_empty(), &from, &to) {
            (true, Some(_), Some(_)) => nodes.push(AppNode::bridge()),
            (true, ..) => return Err("a stream needs `apps`, or both `from` and `to`".to_owned()),
            (false, Some(_), _) | (false, _, Some(_)) if unwired => {
                return Err("unwired apps take no `from` or `to`; give each its own `input` and `output`".to_owned());
            }
            _ => {}
        }
        let topic = |name: String| name.trim_start_matches(':').to_owned();
        Ok(Stream {
            name: None,
            from: from.map(topic),
            from_options,
            apps: nodes,
            to: to.map(topic),
            unwired,
            properties,
        })
    }
}

// Written out because `#[serde(untagged)]` would hide which field is wrong.
impl<'de> Deserialize<'de> for StreamEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EntryVisitor;

        impl<'de> Visitor<'de> for EntryVisitor {
            type Value = StreamData;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a definition, or a map with `apps`")
            }

            fn visit_str<E>(self, definition: &str) -> Result<StreamData, E> {
                Ok(StreamData { definition: Some(definition.to_owned()), ..StreamData::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<StreamData, A::Error> {
                StreamData::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(EntryVisitor).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (Topology, Report) {
        let mut report = Report::default();
        (Topology::read(text, FileKind::of(Path::new("-"), text), &mut report), report)
    }

    const YAML: &str = "\
streams:
  in: http --port=9000 > :orders
  store: {from: orders, apps: [{app: jdbc, options: {initialize: true, n: 1.10}}], properties: {deployer.jdbc.count: 2}}
  copy: {from: orders, to: archive}
functions:
  loud: transform --expression=payload.toUpperCase()
";

    #[test]
    fn the_data_form_equals_the_definition_and_scalars_keep_their_text() {
        let (topology, report) = read(YAML);
        assert_eq!(report, Report::default());
        let mut store = parse("store=:orders > jdbc --initialize=true --n=1.10").unwrap();
        store.properties.insert("deployer.jdbc.count".into(), "2".into());
        assert_eq!(topology.streams[1..], [store, parse("copy=:orders > :archive").unwrap()]);
    }

    #[test]
    fn what_is_printed_reads_back() {
        let (topology, _) = read(YAML);
        assert_eq!(read(&serde_json::to_string_pretty(&topology).unwrap()), (topology, Report::default()));
    }

    #[test]
    fn two_streams_of_one_name_are_not_printed_as_one() {
        let (topology, _) = read("twin=http | log\ntwin=time | log\n");
        assert!(serde_json::to_string(&topology).unwrap_err().to_string().contains("twin"));
    }

    #[test]
    fn a_stream_written_as_a_definition_reads_back() {
        for text in [":a --group=g > x: filter --e=\"p == 'a | b'\" --n='' | bridge > :b", "a --x=1 || b", ":a > :b"] {
            let stream = parse(text).unwrap();
            assert_eq!(parse(&stream.definition()), Ok(stream));
        }
    }

    #[test]
    fn any_line_ends_and_a_byte_order_mark_read_the_same() {
        for text in [YAML, "# two streams\n\na=http\n  | log\n  --name=n\nb=:t >\n log\n"] {
            for end in ["\r\n", "\r"] {
                assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', end))), read(text), "{end:?}");
            }
            assert_eq!(read(text).1, Report::default());
        }
    }

    #[test]
    fn every_wrong_line_is_reported_by_number() {
        let (topology, report) = read("a=http | log\nb=http log\n\nc=:t\n");
        assert_eq!(topology.streams.len(), 1);
        assert_eq!(report.errors.iter().map(|error| &*error.place).collect::<Vec<_>>(), ["line 2", "line 4"]);
    }

    #[test]
    fn a_mistake_that_yaml_reports_elsewhere_or_in_its_own_words_is_named() {
        for (text, words) in [
            ("streams:\n  a: http | log --expression=\"payload + #key\"\n", "YAML takes ` #` for a comment"),
            ("streams:\n  a: http | mine: log\n", "put such a value in quotes"),
            ("streams:\n  a: {apps: [{app: http, options: {methods: [POST]}}]}\n", "join a list with commas"),
            ("streams:\n  - http | log\n", "must be a map here"),
            ("---\n# nothing yet\n", "the file has no streams"),
            ("streams:\u{a0}\n  a: http | log\n", "line 1 has a no-break space"),
            ("// note\n{\"streams\": {\"a\": \"http | log\"}}", "a comment begins with #"),
            (
                "streams:\n  a:\n    apps:\n      - app: log\n        options:\n          expression: #key\n",
                "put it in quotes",
            ),
        ] {
            let report = read(text).1.to_string();
            assert!(report.contains(words) && !report.contains("Option<"), "{report}");
        }
    }

    #[test]
    fn characters_pasted_from_a_document_are_named_whether_or_not_the_line_parses() {
        for (text, words) in [
            ("a = http | filter --expression=“payload > 1” | log", "a curly quote"),
            ("a = http | log --name=“audit”", "the value of --name has a curly quote"),
            ("a = http\u{a0}--port=1 | log", "a no-break space"),
            ("a = http | log --name=n\u{a0}--level=WARN", "the value of --name has a no-break space"),
            ("a = http –port=1 | log", "a long dash"),
            ("a = http | log # note", "a comment needs a line of its own"),
        ] {
            assert!(read(text).1.to_string().contains(words), "{text}: {}", read(text).1);
        }
    }

    #[test]
    fn a_backslash_continues_a_line_as_in_a_shell() {
        assert_eq!(read("a = http \\\n  --port=1 \\\n  | log\n"), read("a = http --port=1 | log"));
    }

    #[test]
    fn an_unknown_field_and_a_repeated_stream_are_named() {
        assert!(read("streams:\n  a: {form: t}\n").1.to_string().contains("form"));
        assert!(read("streams:\n  twin: http | log\n  twin: time | log\n").1.to_string().contains("twin"));
    }
}
