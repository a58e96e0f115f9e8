//! Draws a plan as Mermaid or DOT.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};

use crate::{FusedStep, Plan};

const FRAME: &str = "one process";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    Read { topic: String, app: usize },
    Write { app: usize, topic: String },
}

/// Apps and topics, and lines of text for the edges between them. An app and its fused steps are drawn in one frame.
pub struct Graph<'a> {
    plan: &'a Plan,
    edges: IndexMap<Edge, Vec<String>>,
    /// For the arrow that leaves a fused step, by its name.
    after_steps: HashMap<String, Vec<String>>,
}

impl<'a> Graph<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let edges = plan.apps.iter().enumerate().flat_map(|(app, planned)| {
            let reads = planned.all_inputs().map(move |topic| Edge::Read { topic: topic.to_owned(), app });
            reads.chain(planned.all_outputs().map(move |topic| Edge::Write { app, topic: topic.to_owned() }))
        });
        Self { plan, edges: edges.map(|edge| (edge, Vec::new())).collect(), after_steps: HashMap::new() }
    }

    /// Labels an edge, adding it if the plan could not know of it, as with a router's topics.
    pub fn label(&mut self, edge: Edge, lines: Vec<String>) {
        self.edges.insert(edge, lines);
    }

    pub fn label_after_step(&mut self, name: &str, lines: Vec<String>) {
        self.after_steps.insert(name.to_owned(), lines);
    }

    pub fn mermaid(&self) -> String {
        // Entity codes are the only escapes that hold inside a quoted Mermaid label.
        let escape = |c: char| if "\"#<>&`|\\$%".contains(c) { format!("#{};", c as u32) } else { c.to_string() };
        let label = |lines: &[String]| quoted(lines, "<br>", escape);
        let mut out = "flowchart LR\n".to_owned();
        for (index, nodes) in self.frames().enumerate() {
            let statement = |node: &Node| {
                let (open, close) = if node.is_topic { ("([", "])") } else { ("[", "]") };
                format!("{}{open}{}{close}", node.id, label(&node.lines))
            };
            out += &framed(&nodes, statement, [&format!("subgraph process{index} [\"{FRAME}\"]"), "end"]);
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
        for (index, nodes) in self.frames().enumerate() {
            let statement = |node: &Node| {
                let shape = if node.is_topic { "oval" } else { "box" };
                format!("{} [shape={shape}, label={}]", node.id, label(&node.lines))
            };
            out += &framed(&nodes, statement, [&format!("subgraph cluster{index} {{ label=\"{FRAME}\""), "}"]);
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

    /// The nodes of each app, and then each topic.
    fn frames(&self) -> impl Iterator<Item = Vec<Node>> {
        let apps = (0..self.plan.apps.len()).map(|index| self.nodes_of(index));
        let topic = |(index, topic)| {
            vec![Node { id: format!("topic{index}"), lines: vec![format!(":{topic}")], is_topic: true }]
        };
        apps.chain(self.topics().into_iter().enumerate().map(topic))
    }

    /// Its fused steps, and then the app itself.
    fn nodes_of(&self, index: usize) -> Vec<Node> {
        let app = &self.plan.apps[index];
        let node = |id, name, label: &str, kind: &str| {
            let (kind, count) =
                ((label != kind).then(|| kind.to_owned()), (app.count > 1).then(|| format!("× {}", app.count)));
            Node { id, lines: [Some(name), kind, count].into_iter().flatten().collect(), is_topic: false }
        };
        let step = |(number, step): (usize, FusedStep)| {
            node(format!("app{index}step{number}"), step.name.clone(), step.label(), &step.app)
        };
        let own = node(format!("app{index}"), app.name(), &app.label, app.app());
        app.steps().into_iter().enumerate().map(step).chain([own]).collect()
    }

    fn arrows(&self) -> Vec<(String, String, &[String])> {
        let topics = self.topics();
        let topic_id = |topic: &str| format!("topic{}", topics.get_index_of(topic).unwrap_or_default());
        let mut arrows = Vec::from_iter(self.edges.iter().map(|(edge, lines)| match edge {
            // Only the main input passes the steps.
            Edge::Read { topic, app } if self.plan.apps[*app].inputs().any(|input| input == topic) => {
                (topic_id(topic), self.nodes_of(*app).swap_remove(0).id, &lines[..])
            }
            Edge::Read { topic, app } => (topic_id(topic), format!("app{app}"), &lines[..]),
            Edge::Write { app, topic } => (format!("app{app}"), topic_id(topic), &lines[..]),
        }));
        for nodes in self.frames() {
            for [from, to] in nodes.array_windows() {
                let lines = self.after_steps.get(&from.lines[0]).map_or(&[][..], Vec::as_slice);
                arrows.push((from.id.clone(), to.id.clone(), lines));
            }
        }
        arrows
    }
}

struct Node {
    id: String,
    lines: Vec<String>,
    is_topic: bool,
}

/// A line for each node, and around several the two lines of a frame.
fn framed(nodes: &[Node], statement: impl Fn(&Node) -> String, [open, close]: [&str; 2]) -> String {
    match nodes {
        [only] => format!("  {}\n", statement(only)),
        _ => format!(
            "  {open}\n{}  {close}\n",
            String::from_iter(nodes.iter().map(|it| format!("    {}\n", statement(it))))
        ),
    }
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

    #[test]
    fn fused_steps_keep_their_places_inside_a_frame() {
        let definition = ":in > keep: filter | join --table=t --on=x > :out";
        let (plan, _) =
            plan(&format!("streams: {{s: {{definition: {definition:?}, properties: {{deployer.*.fuse: true}}}}}}"));
        let mut graph = Graph::of(&plan);
        graph.label_after_step("s.keep", vec!["2 records".into()]);
        assert_eq!(
            graph.mermaid(),
            r#"flowchart LR
  subgraph process0 ["one process"]
    app0step0["s.keep<br>filter"]
    app0["s.join"]
  end
  topic0([":in"])
  topic1([":t"])
  topic2([":out"])
  topic0 --> app0step0
  topic1 --> app0
  app0 --> topic2
  app0step0 -->|"2 records"| app0
"#
        );
        assert!(graph.dot().contains("subgraph cluster0 { label=\"one process\"\n    app0step0 [shape=box"));
    }
}
