//! Options that count only when a topic is created. Leat never changes one that exists, so it says where they differ.

use leat_core::options::{FromOption, Size};
use leat_kafka::tools::group_admin::Existing;
use leat_runtime::options::common::{INPUT_PARTITIONS, MAX_RECORD_SIZE, PARTITIONS, REPLICATION_FACTOR, TOPIC};
use leat_topology::Arguments;

use crate::release::{Recipe, ReleasedApp};
use crate::{Server, effect};

impl Server {
    /// For each such option that `new` changes, why it will not take effect. If Kafka does not answer, nothing is known.
    pub fn topic_options_without_effect(
        &self,
        old: Option<&Recipe>,
        new: &Recipe,
        apps: &[ReleasedApp],
    ) -> Vec<String> {
        let catalog = self.platform.catalog;
        let (before, mut after) = (old.map(|old| effect::given(catalog, old)), effect::given(catalog, new));
        let mut reasons = Vec::new();
        for app in apps {
            let (mut changed, before) =
                (after.remove(&app.label).unwrap_or_default(), before.as_ref().and_then(|it| it.get(&app.label)));
            changed.retain(|name, value| is_for_creation(name) && before.and_then(|it| it.get(name)) != Some(value));
            let Some(Ok(group_admin)) = (!changed.is_empty()).then(|| self.platform.group_admin(app)) else { continue };
            for topic in app.inputs.iter().chain(app.outputs.first()) {
                let Ok(existing) = group_admin.existing(topic) else { return reasons };
                let Some(existing) = existing else { continue };
                let of_settings = changed.iter().filter_map(|(name, value)| setting(name, value, topic, &existing));
                for reason in partitions(app, &changed, topic, existing.partitions).into_iter().chain(of_settings) {
                    reasons.extend((!reasons.contains(&reason)).then_some(reason));
                }
            }
        }
        reasons
    }
}

/// Why the partitions that the app was `given` are not those of one of its topics, which has `count`.
pub fn partitions(app: &ReleasedApp, given: &Arguments, topic: &str, count: usize) -> Option<String> {
    let option = match app.outputs.first() {
        Some(output) if output == topic => PARTITIONS.name,
        _ if !app.inputs.iter().any(|input| input == topic) => return None,
        None if !given.contains_key(INPUT_PARTITIONS.name) => PARTITIONS.name,
        _ => INPUT_PARTITIONS.name,
    };
    let asked = given.get(option)?.trim().parse::<usize>().ok().filter(|asked| *asked != count)?;
    Some(format!(
        "--{option}={asked} has no effect on {topic}, which exists with {count}. More partitions would move keys, so \
         Leat adds none; kafka-topics.sh --alter does"
    ))
}

fn setting(option: &str, value: &str, topic: &str, Existing { replicas, settings, .. }: &Existing) -> Option<String> {
    let (has, command) = if option == REPLICATION_FACTOR.name {
        value.trim().parse::<usize>().ok().filter(|asked| asked != replicas)?;
        (replicas.to_string(), "kafka-reassign-partitions.sh")
    } else if option == MAX_RECORD_SIZE.name {
        let (Size(asked), limit) = (Size::from_option(value).ok()?, settings.get("max.message.bytes")?);
        limit.parse::<usize>().ok().filter(|limit| *limit < asked)?;
        (format!("max.message.bytes={limit}"), "kafka-configs.sh --alter")
    } else {
        let (name, has) =
            settings.get_key_value(option.strip_prefix(TOPIC)?).filter(|(_, has)| *has != value.trim())?;
        (format!("{name}={has}"), "kafka-configs.sh --alter")
    };
    Some(format!("--{option} has no effect on {topic}, which exists with {has}; change it with {command}"))
}

fn is_for_creation(option: &str) -> bool {
    option.starts_with(TOPIC)
        || [PARTITIONS, INPUT_PARTITIONS, REPLICATION_FACTOR, MAX_RECORD_SIZE].iter().any(|it| it.name == option)
}
