//! The settings of the topics between apps. Whichever app starts first creates a topic, so each is told what its
//! neighbours ask for. The chart has the same rules, in `templates/_plan.tpl`.

use std::collections::BTreeMap;

use leat_core::placeholder;

use super::{Plan, PlannedApp};

/// `--topic.<property>` is a setting of the topics that an app creates.
pub const FAMILY: &str = "topic.";
/// The option that carries a [`TopicSettings`], as JSON.
pub const OPTION: &str = "topic-settings";

/// Retention would delete the rows of a table that do not change. With the lag, a reader that takes the topic as a
/// stream still has a week to see every change, as it has under Kafka's default retention.
pub const OF_A_TABLE: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("min.compaction.lag.ms", "604800000")];

/// By topic, and then by property.
pub type TopicSettings = BTreeMap<String, BTreeMap<String, String>>;

pub fn parse(text: &str) -> Result<TopicSettings, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not a JSON object of topics and their settings: {error}"))
}

/// A writer's settings win over a reader's, and those over what a table needs.
pub(super) fn agree(plan: &mut Plan) {
    let mut agreed = TopicSettings::new();
    let mut request = |topic: &str, (property, value): (&str, &str)| {
        agreed.entry(topic.to_owned()).or_default().insert(property.to_owned(), value.to_owned());
    };
    for topic in plan.apps.iter().flat_map(|app| app.spec.table_topics(|option| app.argument(option))) {
        OF_A_TABLE.into_iter().for_each(|setting| request(topic, setting));
    }
    let read = plan.apps.iter().flat_map(|app| app.all_inputs().map(move |topic| (app, topic)));
    for (app, topic) in read.chain(plan.apps.iter().filter_map(|app| Some((app, app.output()?)))) {
        requested(app).for_each(|setting| request(topic, setting));
    }
    // Another app may lack the variable that a placeholder names.
    agreed.values_mut().for_each(|settings| settings.retain(|_, value| !placeholder::is_in(value)));
    agreed.retain(|topic, settings| !placeholder::is_in(topic) && !settings.is_empty());
    for app in &mut plan.apps {
        let topics = app.all_inputs().chain(app.output());
        let own: BTreeMap<_, _> = topics.filter_map(|topic| agreed.get_key_value(topic)).collect();
        if !own.is_empty() {
            app.supply(OPTION, serde_json::to_string(&own).unwrap_or_default());
        }
    }
}

fn requested(app: &PlannedApp) -> impl Iterator<Item = (&str, &str)> {
    let arguments = app.arguments.iter().filter(|_| app.outside.is_none());
    arguments.filter_map(|(name, value)| Some((name.strip_prefix(FAMILY)?, value.as_str())))
}
