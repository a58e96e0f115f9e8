//! Keeps state of release 0.1.0 from being split between two forms of one key.
//!
//! That release wrote a list or map as Java prints it, `[a, 1]`, and now it is JSON, `["a",1]`. The old form cannot be
//! read back, and the new one belongs to another partition, so the state cannot be migrated. Nor do an app's options
//! always show that its keys are lists: an earlier app may make them. So each state is searched for keys in the old
//! form, and an app that has any stops at the first key that is JSON.
//!
//! New state can get both forms too, from a topic that an earlier app wrote before and after the upgrade. Any text can
//! look like the old form, though, so there a record is rejected only if its very key has come in that form.
//!
//! The risk that remains is an instance that holds none of the old keys. It takes a new one, and only the others stop.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use leat_core::app::{Context, MAX_KEY_BYTES, NewProcessor, Processor, State, StoreError, View};
use leat_core::options::Options;
use leat_core::{Message, RecordError, Rejection, json};

use crate::layout::{Key, Space, load, save};

const SPACES: [Space; 4] = [Space::Rows, Space::MainRows, Space::OtherRecords, Space::MainRecords];
/// One expression gives keys of one form, so a few of them show it.
const KEYS_SEARCHED: usize = 100;
const KEYS_SEARCHED_FOR_RECORD: usize = 4;
/// Bounds memory. Those that are remembered are enough to show that an input has both forms.
const KEYS_REMEMBERED: usize = 1000;
const TABLE_FIX: &str = "write the table's rows again with JSON keys, to a new topic, and join that; or keep the old \
                          form on both sides, by adding .toString() to the expressions that make the keys";

struct Guard {
    processor: Box<dyn Processor>,
    shared: Arc<Shared>,
}

/// By all tasks of a process, since the two forms of a key belong to different partitions.
#[derive(Default)]
struct Shared {
    /// What the user can do about old state, and about an input with both forms.
    fix_for_state: String,
    fix_for_input: String,
    /// Whether release 0.1.0 has left such keys in the state.
    has_java_keys: AtomicBool,
    /// Keys in that form, of records or from the state.
    seen: Mutex<HashSet<Vec<u8>>>,
}

pub fn guard(options: &Options, processor: NewProcessor) -> NewProcessor {
    let reset = format!("leat offsets reset {}", options.given("group").unwrap_or_default());
    let has_any = |names: [&str; 2]| names.into_iter().any(|name| options.given(name).is_some());
    let has_table = has_any(["table", "global-table"]);
    let fix_for_input = match has_table {
        true => TABLE_FIX.to_owned(),
        false => format!(
            "its input has both forms. Stop this app and the one that makes the keys, run `{reset} --to-latest`, and \
             reset the other app --to-earliest"
        ),
    };
    let fix_for_state = match !has_table && has_any(["by", "on"]) {
        true => format!("discard the state and read the input again with `{reset} --to-earliest`"),
        false => fix_for_input.clone(),
    };
    let shared = Arc::new(Shared { fix_for_state, fix_for_input, ..Shared::default() });
    Arc::new(move || Box::new(Guard { processor: processor(), shared: Arc::clone(&shared) }))
}

impl Shared {
    fn remember(&self, key: &[u8]) {
        let mut seen = self.seen();
        if seen.len() < KEYS_REMEMBERED && key.len() <= MAX_KEY_BYTES {
            seen.insert(key.to_vec());
        }
    }

    fn check_json_key(&self, state: &mut dyn State, key: &[u8]) -> Result<(), Rejection> {
        let seen = self.seen();
        if self.has_java_keys.load(Ordering::Relaxed) {
            state.fail(StoreError(format!(
                "the state has lists or maps as keys in the form of release 0.1.0, such as [a, 1], and they now come \
                 as JSON, so each would be in it twice; {}",
                self.fix_for_state
            )));
        } else if !seen.is_empty()
            && let Some(old) = seen.get(&java_form_of(key))
        {
            return Err(Rejection::new(format!(
                "the app has also had keys in the form of release 0.1.0, such as {:.60} for this one, so it would be \
                 in the state twice; {}",
                String::from_utf8_lossy(old),
                self.fix_for_input
            )));
        }
        Ok(())
    }

    fn seen(&self) -> MutexGuard<'_, HashSet<Vec<u8>>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Call it for a key that has no row. It may have one in the old form, which could be in any partition.
pub fn check_table(table: &dyn View, key: &[u8]) -> Result<(), Rejection> {
    let Some(&bracket) = key.first().filter(|_| is_compact_json(key)) else { return Ok(()) };
    java_keys_in(table, Space::Rows, bracket, KEYS_SEARCHED_FOR_RECORD).first().map_or(Ok(()), |old| {
        Err(Rejection::new(format!(
            "the key is JSON, and the table has keys in another form, such as {:.60}, which release 0.1.0 wrote for a \
             list or map; {TABLE_FIX}",
            String::from_utf8_lossy(old)
        )))
    })
}

impl Processor for Guard {
    fn init(&mut self, state: &mut dyn State) -> Result<(), Rejection> {
        let (known, found) = (load(state, &Space::HasJavaKeys.key()), search(state));
        let has_java_keys = known.unwrap_or(!found.is_empty());
        if known.is_none() {
            save(state, &Space::HasJavaKeys.key(), &has_java_keys)?;
        }
        self.shared.has_java_keys.fetch_or(has_java_keys, Ordering::Relaxed);
        found.iter().for_each(|key| self.shared.remember(key));
        self.processor.init(state)
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        match message.record.key.as_deref() {
            Some(key) if is_compact_json(key) => self.shared.check_json_key(context.state(), key)?,
            Some(key) if is_java_form(key) => self.shared.remember(key),
            _ => {}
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

fn search(state: &dyn View) -> Vec<Bytes> {
    let ranges = SPACES.into_iter().flat_map(|space| [(space, b'['), (space, b'{')]);
    ranges.flat_map(|(space, bracket)| java_keys_in(state, space, bracket, KEYS_SEARCHED)).collect()
}

fn java_keys_in(state: &dyn View, space: Space, bracket: u8, limit: usize) -> Vec<Bytes> {
    let range = space.starting_with(bracket);
    let entries = state.scan(&*range.start..&*range.end, limit).into_iter();
    entries.filter_map(|(place, _)| Key::parse(&place)).map(|(key, _)| key).filter(|key| is_java_form(key)).collect()
}

/// It is exact unless a text in the key has control characters.
fn java_form_of(json: &[u8]) -> Vec<u8> {
    let (mut form, mut is_in_text, mut bytes) = (Vec::new(), false, json.iter());
    while let Some(&byte) = bytes.next() {
        match (byte, is_in_text) {
            (b'"', _) => is_in_text = !is_in_text,
            (b'\\', true) => form.extend(bytes.next()),
            (b',', false) => form.extend(b", "),
            (b':', false) => form.push(b'='),
            _ => form.push(byte),
        }
    }
    form
}

fn is_java_form(key: &[u8]) -> bool {
    matches!(key, [b'[', .., b']'] | [b'{', .., b'}']) && !is_compact_json(key)
}

/// `[1, 2]` is JSON too, but with spaces that Leat does not write.
fn is_compact_json(key: &[u8]) -> bool {
    let [b'[' | b'{', ..] = key else { return false };
    let Ok(text) = str::from_utf8(key) else { return false };
    match json::read_array(text) {
        Some(elements) => text.len() == 2 + elements.join(",").len(),
        None => json::read_object(key, &mut Vec::new()).is_ok(),
    }
}
