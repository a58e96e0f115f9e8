//! What an app does to the keys of rows, which it tells `leat dlq replay` through the metadata of its offsets.

use leat_core::app::{FallbackKey, Overwrites, Unchanged};

use crate::codec::{Formats, Writing};
use crate::{Binding, Stage};

/// Kafka allows 4096 bytes of metadata by default. A field that is left out only counts as changed.
const MAX_FIELD_BYTES: usize = 1000;

impl Stage {
    /// How a record of this input, as the topic has it, finds what it replaces. `None` if it replaces nothing, or
    /// only a sink can tell.
    pub fn overwrites(&self, binding: &Binding, input: &str) -> Option<Overwrites> {
        if binding.routes {
            // Nothing records where a router has sent a key, so it may have gone to a table.
            return Some(Overwrites::default().before(&self.unchanged()));
        }
        binding.tables.iter().any(|table| table == input).then(|| self.before_steps(&Overwrites::default()))
    }

    /// The same as `overwrites`, for a record that has yet to pass the app's fused steps, decoding and functions.
    pub fn before_steps(&self, overwrites: &Overwrites) -> Overwrites {
        self.before_own_steps(overwrites).before(&self.unchanged_by_fused_steps())
    }

    fn unchanged_by_fused_steps(&self) -> Unchanged {
        self.steps.iter().fold(Unchanged::ALL, |so_far, step| so_far.then(&step.stage.unchanged()))
    }

    fn before_own_steps(&self, overwrites: &Overwrites) -> Overwrites {
        let (input, mut decoded) = (&self.codec.formats.input, overwrites.before(&self.unchanged_by_chain));
        if decoded.otherwise == FallbackKey::OfEachTable {
            decoded.otherwise = match input.has_envelope() {
                _ if self.unchanged_by_chain != Unchanged::ALL => FallbackKey::Unknown,
                true => FallbackKey::RecordKey,
                false => FallbackKey::OfEachTable,
            };
        }
        // A change event's key is that of its row, however the two are encoded.
        if input.has_envelope() && decoded.otherwise == FallbackKey::RecordKey {
            return Overwrites { otherwise: FallbackKey::RecordKeyOrUnknown, ..Overwrites::default() };
        }
        decoded.before(&Unchanged { payload: !input.changes_values(), ..Unchanged::KEY })
    }

    /// What a record still has of its own when the app writes it to a topic.
    pub fn unchanged(&self) -> Unchanged {
        let Formats { key, value, .. } = &self.codec.formats;
        let is_decoded = self.codec.formats.input.changes_values();
        let payload = value.keeps_bytes() || matches!(value, Writing::Plain) && !is_decoded;
        let by_codec = Unchanged { key: key.keeps_bytes() && !self.sets_keys(), payload, ..Unchanged::KEY };
        let (mut unchanged, mut bytes) = (self.unchanged_by_fused_steps().then(&self.unchanged).then(&by_codec), 0);
        let mut fits = |field: &String| {
            bytes += field.escape_default().count() + r#""","#.len();
            bytes <= MAX_FIELD_BYTES
        };
        unchanged.fields.retain(&mut fits);
        if !unchanged.changed.iter().all(fits) {
            unchanged.changed.clear();
        }
        unchanged
    }

    /// Whether its input has change events.
    pub fn has_envelope(&self) -> bool {
        self.codecs().next().is_some_and(|codec| codec.formats.input.has_envelope())
    }

    /// Whether it has a `--key-expression`.
    pub fn sets_keys(&self) -> bool {
        self.codec.key.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instance::tests::instance;

    fn unchanged(options: &[(&str, &str)]) -> Unchanged {
        let transform = instance(&leat_steps::TRANSFORM, options).unwrap();
        transform.stage.unchanged()
    }

    #[test]
    fn a_field_is_unchanged_only_if_every_step_copies_it_for_every_record() {
        let fields = |expression| unchanged(&[("expression", expression)]).fields;
        assert_eq!(fields("{id: payload.id, 'user_id': payload['userId'], n: payload.n * 2}"), ["id", "userId"]);
        for changing in
            ["{id: payload.old ?: payload.id}", "{id: payload.a.id}", "{id: payload.id, ID: 1}", "payload.a"]
        {
            assert_eq!(fields(changing), [""; 0], "{changing}");
        }
        let before = |steps| {
            let own = ("expression", "{a: payload.a, b: payload.b}");
            unchanged(&[own, ("function.f", steps), ("function-definition", "f")]).fields
        };
        assert_eq!(before("filter --expression=true | transform --expression={b:payload.b}"), ["b"]);
        assert_eq!(before("splitter --delimiters=,"), [""; 0]);
        assert_eq!(
            [unchanged(&[]), unchanged(&[("key-expression", "payload.id")])],
            [Unchanged::ALL, Unchanged::PAYLOAD]
        );
    }

    #[test]
    fn the_fields_of_a_wide_transform_fit_in_an_offsets_metadata() {
        let entries: Vec<_> = (0..300).map(|n| format!("field{n}: payload.field{n}")).collect();
        let wide = unchanged(&[("expression", &format!("{{{}}}", entries.join(",")))]);
        assert!(wide.fields.len() > 50 && serde_json::to_string(&wide).unwrap().len() < 1100);
    }
}
