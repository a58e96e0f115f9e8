//! Keeps what a placeholder gives from being read as syntax, where it stands for a piece of text.
//!
//! A key with a quote or a line break in it would otherwise become another key, with no error to show that.

use leat_core::app::AppSpec;
use leat_core::options::Kind;
use leat_steps::script::VARIABLES;

use super::common::FUNCTION;
use super::names::declared;

pub enum Quoting {
    None,
    /// In a string of an expression, which this quote has opened.
    String(char),
    /// In the value of a line of Java properties.
    Property,
}

impl Quoting {
    /// That of a placeholder which follows `before` in an option's value.
    pub fn after(app: &AppSpec, option: &str, before: &str) -> Self {
        if option.starts_with(FUNCTION) {
            let last = before.rsplit_once(" --").and_then(|(_, last)| last.split_once('='));
            let Some((option, before)) = last else { return Self::None };
            let step = leat_steps::ALL.iter().find(|step| declared(step, option).is_some()).copied().unwrap_or(app);
            // Quotes around the whole value are the definition's. Within single ones, it undoubles each quote.
            return match (before.strip_prefix(['"', '\'']), before.starts_with('\'')) {
                (Some(inside), false) => Self::after(step, option, inside),
                (Some(inside), true) if option == VARIABLES.name => Self::after(step, option, inside),
                (Some(_), true) => Self::None,
                (None, _) => Self::after(step, option, before),
            };
        }
        match declared(app, option).map(|spec| spec.kind) {
            Some(Kind::Expression | Kind::GroupExpression) => {
                let open = before.chars().fold(None, |open, next| match open {
                    None => matches!(next, '\'' | '"').then_some(next),
                    Some(quote) => (next != quote).then_some(quote),
                });
                open.map_or(Self::None, Self::String)
            }
            _ if app.name == leat_steps::SCRIPT.name && option == VARIABLES.name => {
                let line = before.rsplit('\n').next().and_then(|line| line.rsplit("\\n").next());
                if line.is_some_and(|line| line.contains('=')) { Self::Property } else { Self::None }
            }
            _ => Self::None,
        }
    }

    pub fn escape(&self, value: &str) -> String {
        let in_property = |character: char| match character {
            plain if plain.is_alphanumeric() || !plain.is_ascii() => plain.to_string(),
            sign => format!("\\u{:04X}", u32::from(sign)),
        };
        match self {
            Self::None => value.to_owned(),
            Self::String(quote) => value.replace(*quote, &String::from_iter([quote, quote])),
            Self::Property => value.chars().map(in_property).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use leat_core::Record;
    use leat_steps::{BRIDGE, SCRIPT, TRANSFORM};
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
            let pieces =
                std::iter::repeat_with(|| random.choice(["'", "''", "\\n", "\n", " ", "é", "$1", "=", "|"]).unwrap());
            let value = format!("quoting-{}", pieces.take(4).collect::<String>());
            let function = |steps| [("function-definition", "f"), ("function.f", steps)];
            for (app, options) in [
                (&TRANSFORM, &[("expression", "'${K}'")][..]),
                (&TRANSFORM, &[("expression", "\"'\".substring(1) + \"${K}\"")]),
                (&SCRIPT, &[("script", "k"), ("variables", "a=1\\nk=${K}")]),
                (&BRIDGE, &function("transform --expression=\"payload.substring(1) + '${K}'\"")),
                (&BRIDGE, &function("script --script=k --variables=k=${K}")),
            ] {
                assert_eq!(output(app, options, &value), value, "{options:?}");
            }
        }
        assert_eq!(output(&TRANSFORM, &[("expression", "${K}")], "payload + 'quoting'"), "xquoting");
    }
}
