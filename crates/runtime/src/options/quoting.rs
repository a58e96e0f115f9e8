//! Keeps what a placeholder gives from being read as syntax, where it stands for a piece of text.
//!
//! A key with a quote or a line break in it would otherwise become another key, with no error to show that.

use leat_core::app::AppSpec;
use leat_core::options::Kind;
use leat_steps::{HEADER_ENRICHER, SCRIPT};

use super::names::declared;
use crate::functions::BUILT_IN;

#[derive(Default)]
pub struct Quoting {
    /// The quote that has opened a string of an expression.
    quote: Option<char>,
    /// It is in the value of a line of Java properties.
    is_in_property: bool,
}

impl Quoting {
    /// That of a placeholder which follows `before` in the value of an option, given by its declared name.
    pub fn after(app: &AppSpec, option: &str, before: &str) -> Self {
        let of_built_in = BUILT_IN.iter().find_map(|(_, step)| Some((*step, option.strip_prefix(step.prefixes[0])?)));
        let (app, option) = of_built_in.unwrap_or((app, option));
        let line = before.rsplit('\n').next().and_then(|line| line.rsplit("\\n").next()).unwrap_or_default();
        match declared(app, option).map(|spec| spec.kind) {
            Some(Kind::Expression | Kind::GroupExpression) => Self { quote: open_quote(before), is_in_property: false },
            _ if (app.name, option) == (SCRIPT.name, "variables") => {
                Self { quote: None, is_in_property: line.contains('=') }
            }
            _ if (app.name, option) == (HEADER_ENRICHER.name, "headers") => {
                let quote = open_quote(before);
                Self { quote, is_in_property: quote.is_some() }
            }
            _ => Self::default(),
        }
    }

    pub fn escape(&self, value: &str) -> String {
        let doubled = self.quote.map_or(value.to_owned(), |quote| value.replace(quote, &String::from_iter([quote; 2])));
        let escaped = |character: char| match character {
            sign if self.is_in_property && sign.is_ascii() && !sign.is_alphanumeric() => {
                format!("\\u{:04X}", u32::from(sign))
            }
            plain => plain.to_string(),
        };
        doubled.chars().map(escaped).collect()
    }
}

fn open_quote(expression: &str) -> Option<char> {
    expression.chars().fold(None, |open, next| match open {
        None => matches!(next, '\'' | '"').then_some(next),
        Some(quote) => (next != quote).then_some(quote),
    })
}

#[cfg(test)]
mod tests {
    use leat_core::Record;
    use leat_steps::{BRIDGE, TRANSFORM};
    use leat_topology::Report;

    use super::*;
    use crate::Configured;

    fn output(app: &AppSpec, options: &[(&str, &str)], value: &str) -> String {
        let wiring = [("input", "in"), ("output", "out"), ("group", "g")];
        let flags = wiring.iter().chain(options).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let (environment, mut report, mut outputs) =
            ([("K".into(), value.into())].into(), Report::default(), Vec::new());
        let instance = Configured::new(app, &flags, &environment, false, "", &mut report).instance;
        let mut task = instance.unwrap_or_else(|| panic!("{value:?}: {report}")).stage.task();
        task.process(Record::of("x").into(), 0, &mut outputs).unwrap();
        String::from_utf8(outputs.remove(0).record.value.unwrap().to_vec()).unwrap()
    }

    #[test]
    fn any_value_reaches_a_string_or_a_variable_as_it_is() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let pieces = std::iter::repeat_with(|| {
                random.choice(["'", "''", "\"", "\\n", "\n", " ", "é", "$1", "=", "|"]).unwrap()
            });
            let value = format!("quoting-{}", pieces.take(4).collect::<String>());
            let function = |steps| [("function-definition", "f"), ("function.f", steps)];
            for (app, options) in [
                (&TRANSFORM, &[("expression", "'${K}'")][..]),
                (&TRANSFORM, &[("expression", "\"'\".substring(1) + \"${K}\"")]),
                (&SCRIPT, &[("script", "k"), ("variables", "a=1\\nk=${K}")]),
                (&BRIDGE, &function("transform --expression=\"payload.substring(1) + '${K}'\"")),
                (&BRIDGE, &function("script --script=k --variables=k=${K}")),
                (&BRIDGE, &function("transform --expression='payload.substring(1) + ''${K}'''")),
                (&BRIDGE, &[("function-definition", "spelFunction"), ("spel.function.expression", "'${K}'")]),
                (&BRIDGE, &function("header-enricher --headers=h='${K}' | transform --expression=headers.h")),
            ] {
                assert_eq!(output(app, options, &value), value, "{options:?}");
            }
        }
        assert_eq!(output(&TRANSFORM, &[("expression", "${K}")], "payload + 'quoting'"), "xquoting");
    }
}
