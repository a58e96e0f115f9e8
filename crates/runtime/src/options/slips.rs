//! Expressions that are valid, and are seldom what their author meant.

use leat_core::app::AppSpec;
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, secret};
use leat_expr::{Aggregation, Expression, Value};

use super::common::{self, FUNCTION, ID_EXPRESSION, PARTITION_SELECTOR_EXPRESSION};
use super::translate;
use crate::functions::BUILT_IN;

/// Warnings, for the app's own options and for those of its functions' steps.
pub fn slips(app: &AppSpec, options: &Options) -> Vec<OptionError> {
    let mut slips = Vec::new();
    let mut look_at = |place: &str, spec: &OptionSpec, text: Option<&str>| {
        let expression =
            text.filter(|_| spec.kind == Kind::Expression).and_then(|text| Expression::parse_with_other(text).ok());
        let found = expression.iter().flat_map(|expression| slips_in(spec, expression));
        slips.extend(found.map(|message| OptionError::new(place, message)));
    };
    app.options.iter().chain(common::ALL).for_each(|spec| look_at(spec.name, spec, options.given(spec.name)));
    for (step, spec) in BUILT_IN.iter().flat_map(|(_, step)| step.options.iter().map(move |spec| (step, spec))) {
        let name = format!("{}{}", step.prefixes[0], spec.name);
        look_at(&name, spec, options.given(&name));
    }
    for (function, definition) in options.family(FUNCTION) {
        for node in leat_topology::parse(definition).map(|stream| stream.apps).unwrap_or_default() {
            let Some(step) = leat_steps::named(&node.app) else { continue };
            for (name, value) in &node.options {
                let Ok(leat_topology::Translation::Set(name, _)) = translate(step, name, value) else { continue };
                let spec = step.options.iter().find(|spec| spec.name == name);
                spec.into_iter().for_each(|spec| look_at(&format!("{FUNCTION}{function}"), spec, Some(value)));
            }
        }
    }
    slips
}

fn slips_in(spec: &OptionSpec, expression: &Expression) -> Vec<String> {
    let mut slips: Vec<_> = expression.warnings().iter().map(ToString::to_string).collect();
    let is_an_expression = |text: &&str| match Expression::parse_with_other(text) {
        Ok(inner) => !inner.is_constant(),
        Err(_) => Aggregation::parse(text).is_ok(),
    };
    if let Some(inner) = expression.as_string().filter(is_an_expression) {
        slips.push(format!(
            "its quotes make all of it one string, so every record gets that very text. In a definition, write --{}={}",
            spec.name,
            leat_topology::quote(&secret::conceal(inner))
        ));
    } else if spec.name == PARTITION_SELECTOR_EXPRESSION.name && expression.needs_payload() {
        slips.push("its root is the partition key, which has no `payload`; write #this for the key".into());
    } else if expression.is_constant() {
        let any_record = Message::default();
        let [first, second] =
            [(); 2].map(|()| expression.evaluate(&any_record).map(|value| value.to_text().into_owned()));
        match first {
            Err(error) => slips.push(format!("it fails for every record: {error}")),
            // A random id differs from one evaluation to the next.
            Ok(_) if spec.name == ID_EXPRESSION.name && first == second && !is_null(expression, &any_record) => {
                slips.push(
                    "it reads nothing of the record, so records get the same id, and are taken for copies".into(),
                );
            }
            Ok(_) => {}
        }
    }
    slips
}

fn is_null(expression: &Expression, message: &Message) -> bool {
    matches!(expression.evaluate(message), Ok(Value::Null))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(options: &[(&str, &str)]) -> String {
        slips(&leat_steps::TRANSFORM, &options.iter().copied().collect()).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_expression_that_its_quotes_make_a_string_is_shown_in_the_form_that_was_meant() {
        let step = r#"transform --expression="payload.type + ""!""""#;
        let as_given = &leat_topology::parse(step).unwrap().apps[0].options["expression"];
        for option in [("expression", &**as_given), ("key-expression", as_given), ("function.f", step)] {
            assert!(warnings(&[option]).ends_with(r#"expression='payload.type + "!"'"#), "{option:?}");
        }
        assert!(warnings(&[("filter.function.expression", "'payload.n > 1'")]).contains("one string"));
    }

    #[test]
    fn what_can_be_known_without_a_record_is_warned_of() {
        for (option, expression, warning) in [
            ("expression", "payload.lines.![{of: payload}]", "#root.payload"),
            ("expression", "T(Long).parseLong('x')", "fails for every record"),
            ("id-expression", "'id'", "the same id"),
            ("partition-selector-expression", "payload.n", "#this"),
            ("expression", "'#sum(payload.n)'", "one string"),
        ] {
            assert!(warnings(&[(option, expression)]).contains(warning), "{expression}");
        }
        let intended =
            [("expression", "'hello'"), ("key-expression", "'all'"), ("id-expression", "T(UUID).randomUUID()")];
        assert_eq!(warnings(&intended), "");
    }
}
