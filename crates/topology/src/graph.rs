//! Draws a plan as Mermaid or DOT.

use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};

use crate::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    Read { topic: String, app: usize },
    Write { app: usize, topic: String },
}

/// Apps and topics, and lines of text for the edges between them.
pub struct Graph<'a> {
    plan: &'a Plan,
    edges: IndexMap<Edge, Vec<String>>,
}

impl<'a> Graph<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let edges = plan.apps.iter().enumerate().flat_map(|(app, planned)| {
            let reads = planned.all_inputs().map(move |topic| Edge::Read { topic: topic.to_owned(), app });
            reads.chain(planned.all_outputs().map(move |topic| Edge::Write { app, topic: topic.to_owned() }))
        });
        Self { plan, edges: edges.map(|edge| (edge, Vec::new())).collect() }
    }

    /// Labels an edge, adding it if the plan could not know of it, as with a router's topics.
    pub fn label(&mut self, edge: Edge, lines: Vec<String>) {
        self.edges.insert(edge, lines);
    }

    pub fn mermaid(&self) -> String {
        // Entity codes are the only escapes that hold inside a quoted Mermaid label.
        let escape = |c: char| if "\"#<>&`|\\$%".contains(c) { format!("#{};", c as u32) } else { c.to_string() };
        let label = |lines: &[String]| quoted(lines, "<br>", escape);
        let mut out = "flowchart LR\n".to_owned();
        for node in self.nodes() {
            let (open, close) = if node.is_topic { ("([", "])") } else { ("[", "]") };
            let _ = writeln!(out, "  {}{open}{}{close}", node.id, label(&node.lines));
        }
        for (from, to, lines) in self.arrows() {
            let text = if lines.is_empty() { String::new() } else { format!("|{}|", label(lines)) };
            let _ = writeln!(out, "  {from} -->{text} {to}");
        }
        out
    }

    pub fn dot(&self) -> String {
        let escape = |c: char| match c {
            '"' | '\\' => format!("\\{c}"),
            '&' => "&amp;".to_owned(),
            _ => c.to_string(),
        };
        let label = |lines: &[String]| quoted(lines, "\\n", escape);
        let mut out = "digraph leat {\n  rankdir=LR\n".to_owned();
        for node in self.nodes() {
            let shape = if node.is_topic { "oval" } else { "box" };
            let _ = writeln!(out, "  {} [shape={shape}, label={}]", node.id, label(&node.lines));
        }
        for (from, to, lines) in self.arrows() {
            let text = if lines.is_empty() { String::new() } else { format!(" [label={}]", label(lines)) };
            let _ = writeln!(out, "  {from} -> {to}{text}");
        }
        out + "}\n"
    }

    fn topics(&self) -> IndexSet<&str> {
        self.edges.keys().map(|(Edge::Read { topic, .. } | Edge::Write { topic, .. })| topic.as_str()).collect()
    }

    fn nodes(&self) -> impl Iterator<Item = Node> {
        let apps = self.plan.apps.iter().enumerate().map(|(index, app)| {
            let kind = (app.label != app.app()).then(|| app.app().to_owned());
            let count = (app.count > 1).then(|| format!("× {}", app.count));
            let lines = [Some(app.name()), kind, count].into_iter().flatten().collect();
            Node { id: format!("app{index}"), lines, is_topic: false }
        });
        let topic =
            |(index, topic)| Node { id: format!("topic{index}"), lines: vec![format!(":{topic}")], is_topic: true };
        apps.chain(self.topics().into_iter().enumerate().map(topic))
    }

    fn arrows(&self) -> impl Iterator<Item = (String, String, &[String])> {
        let topics = self.topics();
        let topic_id = move |topic: &str| format!("topic{}", topics.get_index_of(topic).unwrap_or_default());
        self.edges.iter().map(move |(edge, lines)| match edge {
            Edge::Read { topic, app } => (topic_id(topic), format!("app{app}"), &lines[..]),
            Edge::Write { app, topic } => (format!("app{app}"), topic_id(topic), &lines[..]),
        })
    }
}

struct Node {
    id: String,
    lines: Vec<String>,
    is_topic: bool,
}

fn quoted(lines: &[String], line_break: &str, escape: impl Fn(char) -> String) -> String {
    let escaped =
        |line: &String| line.chars().map(|c| escape(if c.is_control() { ' ' } else { c })).collect::<String>();
    format!("\"{}\"", lines.iter().map(escaped).collect::<Vec<_>>().join(line_break))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::plan;

    #[test]
    fn a_record_on_an_edge_stays_text() {
        let (plan, _) = plan("s=:in > keep: filter > :out");
        let mut graph = Graph::of(&plan);
        graph.label(Edge::Write { app: 0, topic: "out".into() }, vec!["1 record".into(), "\"|<b>\n\\".into()]);
        assert_eq!(
            graph.mermaid(),
            r#"flowchart LR
  app0["s.keep<br>filter"]
  topic0([":in"])
  topic1([":out"])
  topic0 --> app0
  app0 -->|"1 record<br>#34;#124;#60;b#62; #92;"| topic1
"#
        );
        assert!(graph.dot().contains(r#"app0 -> topic1 [label="1 record\n\"|<b> \\"]"#));
    }
}
