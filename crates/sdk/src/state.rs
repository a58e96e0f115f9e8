//! State for a processor. It commits in the transaction of the output, and moves with its partition.

use std::marker::PhantomData;

use bytes::Bytes;
use leat_core::app::{App, Context, MAX_KEY_BYTES, Processor, Stateful, StoreError, clones_of};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError, Rejection};
use leat_expr::Expression;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A stored key is this byte, the store's name, a zero and the key. A value is JSON.
const VERSION: u8 = 1;

/// Lets the users of an app with state choose its key. List it among the app's options.
pub const BY: OptionSpec =
    OptionSpec::new("by", Kind::Expression, "The key under which state is kept. The default is the record's key.");

/// An app whose processor can use a [`KeyValueStore`].
///
/// Its spec must set `is_stateful`, and have [`STATE_DIR`](crate::STATE_DIR) among its options.
pub fn stateful(options: &Options, processor: impl Processor + Clone + Sync + 'static) -> Result<App, OptionError> {
    let by = options.get::<Expression>(&BY)?;
    let fingerprint = by.as_ref().map_or("an app".to_owned(), |by| format!("an app --by={}", by.canonical()));
    let declared = leat_state::declare(options, clones_of(processor), fingerprint)?;
    Ok(App::Stateful(Box::new(Stateful { rekey: by.map(|by| clones_of(Rekey(by))), ..declared })))
}

#[derive(Clone)]
struct Rekey(Expression);

impl Processor for Rekey {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let null = || Rejection::new(format!("the record has no key, as `{}` is null", self.0));
        message.record.key = Some(self.0.evaluate(&message)?.to_key()?.ok_or_else(null)?);
        context.emit(message);
        Ok(())
    }
}

/// Values of one type, by key. An app can have several stores, each with its own name.
///
/// Each partition has its own part of a store. So use the key of the record in hand, or one that starts with it: under
/// any other key, each partition would keep a value of its own.
///
/// Values are stored as JSON, so a field that is added later needs `#[serde(default)]`. If a value cannot be read, the
/// app stops without a commit.
pub struct KeyValueStore<T> {
    name: &'static str,
    values: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> KeyValueStore<T> {
    /// The name is stored, so a store under a new name is empty.
    pub const fn new(name: &'static str) -> Self {
        Self { name, values: PhantomData }
    }

    /// It sees all earlier writes, whether or not they have been committed.
    pub fn get(&self, context: &mut Context<'_>, key: &[u8]) -> Option<T> {
        let stored = context.state().get(&self.place(key)).filter(|_| key.len() <= MAX_KEY_BYTES)?;
        self.read(context, &stored)
    }

    /// A key can have 8 KiB, and a value must fit into a record.
    pub fn put(&self, context: &mut Context<'_>, key: &[u8], value: &T) -> Result<(), Rejection> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Rejection::new(format!("the key has {} bytes, and state takes {MAX_KEY_BYTES}", key.len())));
        }
        let json = serde_json::to_vec(value).and_then(|json| {
            // JSON writes NaN as null, and a value that cannot be read back would stop the app for good.
            serde_json::from_slice::<T>(&json).map(|_| json)
        });
        let json =
            json.map_err(|error| Rejection::new(format!("the value cannot be stored: {:?}", error.to_string())))?;
        context.state().put(&self.place(key), Bytes::copy_from_slice(&json))
    }

    /// State only shrinks through this. A [tick](Processor::tick) can find old entries with [`range`](Self::range).
    pub fn delete(&self, context: &mut Context<'_>, key: &[u8]) {
        if key.len() <= MAX_KEY_BYTES {
            context.state().delete(&self.place(key));
        }
    }

    /// The first `limit` entries of this partition whose keys are `from` or later, in the order of their bytes.
    pub fn range(&self, context: &mut Context<'_>, from: &[u8], limit: usize) -> Vec<(Bytes, T)> {
        let (start, end) = (self.place(from), [&[VERSION], self.name.as_bytes(), &[1]].concat());
        let entries = context.state().scan(&*start..&*end, limit).into_iter();
        entries.filter_map(|(place, stored)| Some((place.slice(end.len()..), self.read(context, &stored)?))).collect()
    }

    /// A key that is too long for the state is cut, which only a read needs.
    fn place(&self, key: &[u8]) -> Vec<u8> {
        [&[VERSION], self.name.as_bytes(), &[0], &key[..key.len().min(MAX_KEY_BYTES)]].concat()
    }

    fn read(&self, context: &mut Context<'_>, stored: &[u8]) -> Option<T> {
        let unfit = |error: serde_json::Error| {
            StoreError(format!(
                "a value in the store `{}` does not fit its type, at column {}; give a new field #[serde(default)], or \
                 discard the state with `leat offsets reset`",
                self.name,
                error.column()
            ))
        };
        serde_json::from_slice(stored).map_err(|error| context.state().fail(unfit(error))).ok()
    }
}
