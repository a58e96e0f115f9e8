//! Topology files: YAML, JSON, and plain text with one definition per line.

use std::fmt;
use std::path::Path;

use indexmap::IndexMap;
use leat_core::without_bom;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::syntax::is_identifier;
use crate::{AppNode, Arguments, Report, Stream, Topology, parse, secrets};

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
        let first_line = without_bom(text).lines().map(str::trim).find(|line| !is_blank(line)).unwrap_or_default();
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
            FileKind::Lines => read_lines(without_bom(text), report),
        };
        if topology.streams.is_empty() && report.errors.len() == errors {
            report.error("", "the file has no streams");
        }
        topology
    }
}

fn is_blank(line: &str) -> bool {
    line.is_empty() || line.starts_with('#') || line.starts_with("//")
}

/// A definition goes on in the next line if a `|` or `>` joins them, or if that line starts with an option.
fn read_lines(text: &str, report: &mut Report) -> Topology {
    let mut definitions: Vec<(usize, String)> = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate().filter(|(_, line)| !is_blank(line)) {
        let continues =
            |last: &str| last.ends_with(['|', '>']) || line.starts_with(['|', '>']) || line.starts_with("--");
        match definitions.last_mut() {
            Some((_, last)) if continues(last) => last.extend([" ", line]),
            _ => definitions.push((index + 1, line.to_owned())),
        }
    }
    let streams = definitions.iter().filter_map(|(number, definition)| {
        parse(definition).map_err(|error| report.error(&format!("line {number}"), error)).ok()
    });
    Topology { streams: streams.collect(), ..Topology::default() }
}

fn read_data(text: &str, report: &mut Report) -> Topology {
    let file: File = match serde_saphyr::from_str(text) {
        Ok(file) => file,
        Err(error) => {
            // The snippet is left out, as neighbouring lines may hold secrets.
            report.error("", secrets::masked(&error.without_snippet().to_string()));
            return Topology::default();
        }
    };
    let streams = file.streams.into_iter().filter_map(|(name, entry)| {
        let stream = entry.into_stream().map_err(|error| report.error(&name, error)).ok()?;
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
            return Ok(Stream { properties, ..parse(&definition).map_err(|error| error.to_string())? });
        }
        let mut nodes: Vec<AppNode> = Vec::new();
        for AppData { app, label, options } in apps {
            let label = label.unwrap_or_else(|| app.clone());
            if !is_identifier(&label) {
                return Err(format!("{label:?} is not a label: use letters, digits, '-' and '_'"));
            } else if nodes.iter().any(|node| node.label == label) {
                return Err(format!("two apps are called `{label}`; give one a `label`"));
            }
            nodes.push(AppNode { app, label, options });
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
    fn files_saved_on_windows_read_the_same() {
        for text in [YAML, "# two streams\n\na=http\n  | log\n  --name=n\nb=:t >\n log\n"] {
            assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), read(text));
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
    fn an_unknown_field_and_a_repeated_stream_are_named() {
        assert!(read("streams:\n  a: {form: t}\n").1.to_string().contains("form"));
        assert!(read("streams:\n  twin: http | log\n  twin: time | log\n").1.to_string().contains("twin"));
    }
}
