//! Keeps state of release 0.1.0 from being split between two forms of one key.
//!
//! That release wrote a list or map as Java prints it, `[a, 1]`, and now it is JSON, `["a",1]`. The old form cannot be
//! read back, and the new one belongs to another partition, so the state cannot be migrated. Nor do an app's options
//! always show that its keys are lists: an earlier app may make them. So each state is searched once for keys in the old
//! form, and an app that has any stops at the first key that is JSON.
//!
//! The risk that remains is an instance that holds none of the old keys. It takes a new one, and only the others stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use leat_core::app::{Context, NewProcessor, Processor, State, View};
use leat_core::options::Options;
use leat_core::{Message, Rejection, json};

use crate::layout::{Key, Space, load, save};

const SPACES: [Space; 4] = [Space::Rows, Space::MainRows, Space::OtherRecords, Space::MainRecords];
/// One expression gives keys of one form, so a few of them show it.
const KEYS_SEARCHED: usize = 100;
const KEYS_SEARCHED_FOR_RECORD: usize = 4;
const TABLE_MEND: &str = "write the table's rows again with JSON keys, to a new topic, and join that; or keep the old \
                          form on both sides, by adding .toString() to the expressions that make the keys";

struct Guard {
    processor: Box<dyn Processor>,
    /// What the user can do about it.
    mend: Arc<str>,
    /// Whether any task of this process has such keys.
    has_java_keys: Arc<AtomicBool>,
}

pub fn guard(options: &Options, processor: NewProcessor) -> NewProcessor {
    let (mend, has_java_keys) = (Arc::<str>::from(mend(options)), Arc::default());
    Arc::new(move || {
        Box::new(Guard { processor: processor(), mend: mend.clone(), has_java_keys: Arc::clone(&has_java_keys) })
    })
}

fn mend(options: &Options) -> String {
    let reset = format!("leat offsets reset {}", options.given("group").unwrap_or_default());
    let has_any = |names: [&str; 2]| names.into_iter().any(|name| options.given(name).is_some());
    if has_any(["table", "global-table"]) {
        TABLE_MEND.to_owned()
    } else if has_any(["by", "on"]) {
        format!("discard the state and read the input again with `{reset} --to-earliest`")
    } else {
        format!(
            "its input has both forms too. Stop this app and the one that makes the keys, run `{reset} --to-latest`, \
             and reset the other app --to-earliest"
        )
    }
}

/// Call it for a key that has no row. It may have one in the old form, which could be in any partition.
pub fn check_table(table: &dyn View, key: &[u8]) -> Result<(), Rejection> {
    let Some(&bracket) = key.first().filter(|_| is_compact_json(key)) else { return Ok(()) };
    java_key_in(table, Space::Rows, bracket, KEYS_SEARCHED_FOR_RECORD).map_or(Ok(()), |old| {
        Err(Rejection::new(format!(
            "the key is JSON, and the table has keys in another form, such as {:.60}, which release 0.1.0 wrote for a \
             list or map; {TABLE_MEND}",
            String::from_utf8_lossy(&old)
        )))
    })
}

impl Processor for Guard {
    fn init(&mut self, state: &mut dyn State) -> Result<(), Rejection> {
        let known = load(state, &Space::HasJavaKeys.key());
        let has_java_keys = known.unwrap_or_else(|| search(state));
        if known.is_none() {
            save(state, &Space::HasJavaKeys.key(), &has_java_keys)?;
        }
        self.has_java_keys.fetch_or(has_java_keys, Ordering::Relaxed);
        self.processor.init(state)
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), Rejection> {
        if self.has_java_keys.load(Ordering::Relaxed) && message.record.key.as_deref().is_some_and(is_compact_json) {
            context.state().fail(format!(
                "the state has lists or maps as keys in the form of release 0.1.0, such as [a, 1], and they now come \
                 as JSON, so each would be in it twice; {}",
                self.mend
            ));
        }
        self.processor.process(message, context)
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        self.processor.tick(context);
    }

    fn next_closing(&self, state: &dyn View) -> Option<i64> {
        self.processor.next_closing(state)
    }

    fn kept_after(&self, state: &dyn View) -> Option<i64> {
        self.processor.kept_after(state)
    }
}

fn search(state: &dyn View) -> bool {
    let mut ranges = SPACES.into_iter().flat_map(|space| [(space, b'['), (space, b'{')]);
    ranges.any(|(space, bracket)| java_key_in(state, space, bracket, KEYS_SEARCHED).is_some())
}

fn java_key_in(state: &dyn View, space: Space, bracket: u8, limit: usize) -> Option<Bytes> {
    let range = space.starting_with(bracket);
    let entries = state.scan(&*range.start..&*range.end, limit).into_iter();
    entries.filter_map(|(place, _)| Key::parse(&place)).map(|(key, _)| key).find(|key| is_java_form(key))
}

fn is_java_form(key: &[u8]) -> bool {
    matches!(key, [b'[', .., b']'] | [b'{', .., b'}']) && !is_compact_json(key)
}

/// `[1, 2]` is JSON too, but with spaces that Leat does not write.
fn is_compact_json(key: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(key) else { return false };
    match json::read_array(text) {
        Some(elements) => text.len() == 2 + elements.join(",").len(),
        None => json::read_object(key, &mut Vec::new()).is_ok(),
    }
}
