//! Moves stateless steps into the app that follows them, where a stream asks for that, and takes out the topics between.
//!
//! A fused step reads and writes records as it does in a process of its own. So the results stay the same, unless the
//! topic did more than carry records, and such a topic stays.

use std::collections::BTreeMap;

use leat_core::app::Role;
use leat_core::options::FromOption;
use serde::{Deserialize, Serialize};

use super::formats::REGISTRY;
use super::{Catalog, Plan, PlannedApp, topic_settings};
use crate::{Arguments, Report};

/// The option that carries an app's [`FusedStep`]s, as JSON.
pub const OPTION: &str = "fused-steps";
/// The most in one app. What becomes of a record is noted with one digit of base 36.
pub const MOST_STEPS: usize = 32;

/// With one of these, the step's topic is what brings records to other partitions.
const PLACING: [&str; 3] = ["key-expression", "partition-key-expression", "partition-expression"];
/// With one of these, a key may leave the step with other bytes than it came with.
const RECODING_KEYS: [&str; 3] = ["key-format", "output-key-format", "envelope"];
/// The options of every app that say what becomes of a record. All the others are about the process.
const FOR_RECORDS: [&str; 15] = [
    "function-definition",
    "id-expression",
    "input-type",
    "output-type",
    "input-format",
    "output-format",
    "key-format",
    "output-key-format",
    "envelope",
    "schema",
    "key-schema",
    "record-name",
    "subject-strategy",
    "key-subject-strategy",
    "framing",
];
/// An expression that reads one of these headers would see the topic before the step, in place of the step's.
const OF_THE_TOPIC: [&str; 3] = ["kafka_receivedTopic", "kafka_receivedPartitionId", "kafka_offset"];
const START_OFFSET: &str = "start-offset";

/// A step that runs inside another app. The chart writes the same JSON, in `templates/_app.tpl`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct FusedStep {
    /// `<stream>.<label>`, which is also the topic that it would write.
    pub name: String,
    /// Such as `filter`.
    pub app: String,
    /// Under their declared names, with `${…}` unresolved.
    #[serde(default)]
    pub options: Arguments,
}

pub fn parse(text: &str) -> Result<Vec<FusedStep>, String> {
    let steps: Vec<_> = serde_json::from_str(text).map_err(|error| format!("it is not a list of steps: {error}"))?;
    if steps.len() > MOST_STEPS { Err(format!("an app runs at most {MOST_STEPS} steps")) } else { Ok(steps) }
}

/// The label in a step's `<stream>.<label>`.
pub fn label_of(step: &str) -> &str {
    step.rsplit('.').next().unwrap_or_default()
}

/// The deployment property that gives a step its own process and topic.
pub fn opt_out(step: &str) -> String {
    format!("deployer.{}.fuse=false", label_of(step))
}

impl FusedStep {
    pub fn label(&self) -> &str {
        label_of(&self.name)
    }

    /// The steps that an app with these arguments runs, upstream first. The app itself reports a list that is wrong.
    pub fn all_in(arguments: &Arguments) -> Vec<Self> {
        arguments.get(OPTION).and_then(|text| parse(text).ok()).unwrap_or_default()
    }
}

impl PlannedApp {
    /// Those that are fused into it, upstream first.
    pub fn steps(&self) -> Vec<FusedStep> {
        FusedStep::all_in(&self.arguments)
    }

    pub fn set_steps(&mut self, steps: &[FusedStep]) {
        self.arguments.insert(OPTION.to_owned(), serde_json::to_string(steps).unwrap_or_default());
    }
}

/// `asked` has the index of each app whose stream asks for it to be fused, in order. Call it once formats are agreed.
pub(super) fn fuse(plan: &mut Plan, asked: &[usize], catalog: &Catalog, report: &mut Report) {
    let partitions = plan.partitions();
    let mut uses = BTreeMap::<_, usize>::new();
    for topic in plan.apps.iter().flat_map(|app| app.all_inputs().chain(app.all_outputs())) {
        *uses.entry(topic.to_owned()).or_default() += 1;
    }
    let mut is_fused = vec![false; plan.apps.len()];
    let mut host = 0;
    // Downstream first, so that the app after a step has taken in those between them.
    for &index in asked.iter().rev() {
        host = if is_fused.get(index + 1) == Some(&true) { host } else { index + 1 };
        let (step, name) = (&plan.apps[index], plan.apps[index].name());
        let Some(next) = plan.apps.get(host).filter(|next| next.stream == step.stream) else { continue };
        let is_step = step.spec.role == Role::Processor && catalog.is_step(step.spec);
        let is_only_a_pipe = step.output() == Some(&name) && next.inputs().any(|it| it == name) && uses[&name] == 2;
        if !is_step || !is_only_a_pipe {
            continue;
        }
        let before = index.checked_sub(1).map(|before| &plan.apps[before]);
        match need_for_topic(step, next, catalog)
            .or_else(|| need_of_state(before, step, next, &partitions))
            .or_else(|| need_for_process(step, next))
        {
            Some(reason) => report.warn(&name, format!("it is not fused into {}, since {reason}", next.name())),
            None => {
                let (upstream, downstream) = plan.apps.split_at_mut(host);
                move_into(&mut downstream[0], &upstream[index]);
                is_fused[index] = true;
            }
        }
    }
    let mut is_fused = is_fused.into_iter();
    plan.apps.retain(|_| is_fused.next() != Some(true));
}

fn need_for_topic(step: &PlannedApp, next: &PlannedApp, catalog: &Catalog) -> Option<String> {
    let functions = step.arguments.iter().filter(|(option, _)| option.starts_with("function."));
    let mut nodes = functions.filter_map(|(_, steps)| crate::parse(steps).ok()).flat_map(|steps| steps.apps);
    if let Some(option) = first_given(step, &PLACING) {
        Some(format!("its --{option} sends records to other partitions, which takes a topic"))
    } else if nodes.any(|node| catalog.find(&node.app).is_ok_and(|spec| spec.role == Role::Sink)) {
        Some("one of its functions may write other topics".to_owned())
    } else if let Some(header) = OF_THE_TOPIC.iter().find(|it| next.arguments.values().any(|value| value.contains(*it)))
    {
        Some(format!("that app reads the header {header} of its topic"))
    } else if let Some(other) = next.inputs().find(|input| *input != step.name()) {
        Some(format!("that app also reads {other}, whose records do not pass this step"))
    } else if next.outside.is_some() {
        Some("that is an outside app".to_owned())
    } else if let Some(option) = first_given(next, next.spec.also_writes) {
        Some(format!("that app's --{option} gets records as they are in its input"))
    } else if next.spec.table_topics(|option| next.argument(option)).contains(&&*step.name()) {
        Some("that app reads its topic as a table".to_owned())
    } else if next.further_inputs().any(|other| step.inputs().any(|input| input == other)) {
        Some("that app would then read one topic twice".to_owned())
    } else {
        (next.steps().len() >= MOST_STEPS).then(|| format!("an app runs at most {MOST_STEPS} steps"))
    }
}

/// State is kept by partition. So each key must be in the same partition of the step's input as of its output, unless
/// the app with the state repartitions its records anyway.
fn need_of_state(
    before: Option<&PlannedApp>,
    step: &PlannedApp,
    next: &PlannedApp,
    partitions: &BTreeMap<String, usize>,
) -> Option<String> {
    let is_on = |option| next.argument(option).is_some_and(|value| bool::from_option(value) != Ok(false));
    let repartitions = next.spec.repartition.is_some_and(|repartition| {
        repartition.with.is_none_or(|option| next.argument(option).is_some()) && !repartition.unless.is_some_and(is_on)
    });
    if !next.spec.is_stateful || repartitions {
        return None;
    }
    let places_by_key = |app: &&PlannedApp| app.outside.is_none() && first_given(app, &PLACING[1..]).is_none();
    let input = before.filter(places_by_key).map(PlannedApp::name).filter(|name| step.inputs().eq([&**name]));
    match input.filter(|_| first_given(step, &RECODING_KEYS).is_none()) {
        None => Some("its topic is what brings each key to the partition of its state".to_owned()),
        Some(input) => (partitions.get(&input) != partitions.get(&step.name())).then(|| {
            format!("{input} would need as many partitions as that app's state; give all apps the same --partitions")
        }),
    }
}

fn need_for_process(step: &PlannedApp, next: &PlannedApp) -> Option<String> {
    let is_next_s_own = |option: &str| match option {
        _ if option.starts_with(REGISTRY) => next.arguments.keys().any(|known| known.starts_with(REGISTRY)),
        _ => option != START_OFFSET || next.argument(option).is_some(),
    };
    let options = step.arguments.keys().map(String::as_str).chain([START_OFFSET]);
    let mut of_process = options.filter(|option| !is_for_records(step, option) && !is_wiring(step, option));
    let differing = of_process.find(|option| is_next_s_own(option) && step.argument(option) != next.argument(option));
    differing.map(|option| format!("the two differ in --{option}, and one process has only one"))
}

fn move_into(next: &mut PlannedApp, step: &PlannedApp) {
    let mut options = step.arguments.clone();
    // A file of options may have those of both kinds.
    options.retain(|option, _| is_for_records(step, option) || option == "config");
    let mut steps = next.steps();
    steps.insert(0, FusedStep { name: step.name(), app: step.spec.name.to_owned(), options });
    next.set_steps(&steps);

    for (option, value) in &step.arguments {
        if option.starts_with(REGISTRY) || option == START_OFFSET {
            next.supply(option, value);
        }
    }
    next.arguments.insert("input".to_owned(), step.argument("input").unwrap_or_default().to_owned());
    next.count = next.count.max(step.count);
    let most = step.input_partitions().max(step.number("partitions"));
    if let Some(count) = most.filter(|&count| Some(count) > next.input_partitions()) {
        next.arguments.insert("input-partitions".to_owned(), count.to_string());
    }
}

fn is_for_records(step: &PlannedApp, option: &str) -> bool {
    // Such as `function.clean` and `filter.function.expression`.
    let is_of_a_function =
        option.contains('.') && !option.starts_with("kafka.") && !option.starts_with(topic_settings::FAMILY);
    is_of_a_function || FOR_RECORDS.contains(&option) || step.spec.options.iter().any(|own| own.name == option)
}

/// Whether it says no more than the step's place in the stream, which the next app takes.
fn is_wiring(step: &PlannedApp, option: &str) -> bool {
    match option {
        "input" | "output" => true,
        "label" | "group" => step.argument(option) == Some(&step.name()),
        "take-over-from" => step.argument(option) == Some(&step.prefixed_stream()),
        "partitions" | "input-partitions" => step.number(option).is_some(),
        _ => false,
    }
}

fn first_given<'o>(app: &PlannedApp, options: &[&'o str]) -> Option<&'o str> {
    options.iter().copied().find(|option| app.argument(option).is_some())
}

#[cfg(test)]
mod tests {
    use crate::plan::tests::plan;

    /// Each process, as its steps and its label, and the warnings.
    fn fused(streams: &[&str]) -> (String, String) {
        let stream = |(index, definition): (usize, &&str)| {
            let (name, properties) = (["s", "t"][index], r#"{"deployer.*.fuse": true}"#);
            format!(r#""{name}": {{"definition": {definition:?}, "properties": {properties}}}"#)
        };
        let (plan, report) = plan(&format!(
            r#"{{"streams": {{{}}}}}"#,
            Vec::from_iter(streams.iter().enumerate().map(stream)).join(",")
        ));
        assert!(report.errors.is_empty(), "{report}");
        let process = |app: &crate::PlannedApp| {
            app.steps().iter().map(|step| format!("{}+", step.label())).collect::<String>() + &app.label
        };
        (Vec::from_iter(plan.apps.iter().map(process)).join(" "), report.to_string())
    }

    #[test]
    fn steps_run_in_the_next_app_and_topics_that_others_know_stay() {
        for (streams, expected) in [
            (&["http | filter | bridge | log"][..], "http filter+bridge+log"),
            (&["http | filter | bridge > :out"], "http filter+bridge"),
            (&[":in > filter | join --table=t --on=x | bridge | log"], "filter+join bridge+log"),
            (&["http | a: filter | b: filter | c: filter | log", ":s.b > log"], "http a+b c+log log"),
            (&["http | a: filter | b: filter | log", ":in > bridge > :s.a"], "http a b+log bridge"),
            (&["http | a: filter --output=kept | b: filter | log"], "http a b+log"),
            (&["filter --input=a --output=b || log --input=b"], "filter log"),
        ] {
            assert_eq!(fused(streams), (expected.to_owned(), String::new()), "{streams:?}");
        }
    }

    #[test]
    fn a_topic_or_a_process_that_changes_the_results_stays_and_says_why() {
        for (stream, expected, reason) in [
            ("http | a: filter | b: filter --key-expression=k | log", "http a+b log", "--key-expression"),
            ("http | filter | join --table=t --on=x --late-topic=late | log", "http filter join log", "--late-topic"),
            ("http | filter | join --table=s.http --on=x | log", "http filter join log", "one topic twice"),
            ("http | filter | log --expression=headers.kafka_offset", "http filter log", "kafka_offset"),
            ("http | filter | log --input=s.filter,more", "http filter log", "also reads more"),
            (":in > filter | join --table=t | log", "filter join log", "the partition of its state"),
            ("http --partition-expression=0 | filter | join --table=t > :out", "http filter join", "of its state"),
            ("http | filter --key-format=long | join --table=t > :out", "http filter join", "of its state"),
            ("http | filter | join --table=t --partitions=4 > :out", "http filter join", "the same --partitions"),
            (":in --group=g > a: filter | b: filter | log", "a b+log", "--group"),
            ("http | filter --guarantee=at-least-once | log", "http filter log", "--guarantee"),
            ("http | filter | log --start-offset=latest", "http filter log", "--start-offset"),
            ("http | filter --schema-registry=a | log --schema-registry=b", "http filter log", "--schema-registry"),
        ] {
            let (processes, warnings) = fused(&[stream]);
            assert!(processes == expected && warnings.contains(reason), "{stream}: {processes}: {warnings}");
        }
        assert_eq!(fused(&["http | filter | join --table=t > :out"]), ("http filter+join".into(), String::new()));
    }

    #[test]
    fn the_app_takes_the_place_of_its_steps_and_each_keeps_its_own_options() {
        let (plan, report) = plan(
            "streams:
              s:
                definition: >-
                  http --output-format=avro --schema-registry=r
                  | a: filter --id-expression=${ID} | b: filter | c: filter | log
                properties: {deployer.*.fuse: true, deployer.b.count: 3, deployer.c.fuse: false, app.*.brokers: k}",
        );
        assert_eq!(report.to_string(), "");
        let [http, c, log] = &plan.apps[..] else { panic!("{} apps", plan.apps.len()) };
        assert_eq!(
            c.argument("fused-steps").unwrap(),
            r#"[{"name":"s.a","app":"filter","options":{"id-expression":"${ID}","input-format":"avro"}},{"name":"s.b","app":"filter","options":{}}]"#
        );
        let of_c = ["input", "group", "schema-registry", "input-format", "input-partitions"].map(|it| c.argument(it));
        assert_eq!(of_c, [Some("s.http"), Some("s.c"), Some("r"), None, Some("3")]);
        assert_eq!((c.count, http.argument("partitions"), log.argument("input")), (3, Some("3"), Some("s.c")));
    }
}
