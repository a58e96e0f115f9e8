//! Turns a script into a function of the record.
//!
//! A script's value is that of its last statement, which JavaScript gives only through `eval`, and that would compile
//! the script again for each record. So `return` is put before that statement. The engine's own compiler finds it: it
//! starts where the text before is complete, and the text after is one statement.

use rquickjs::{Context, Ctx, Runtime, Value};

use crate::engine::{self, STACK_BYTES};
use crate::fields;

const MAX_BYTES: usize = 1 << 20;
/// Places at which the last statement is looked for, from the end. Each costs a compilation.
const MAX_TRIES: usize = 5000;

pub struct Source {
    /// It has the script's own line numbers.
    pub function: String,
    pub value: ValueFrom,
    pub emits: bool,
    pub reads_headers: bool,
    pub reads_key: bool,
    /// Set if these top-level fields are all that it can see of the payload.
    pub fields: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueFrom {
    Return,
    LastExpression,
    /// A branch of the `if`, `switch` or `try` that the script ends in.
    Eval,
}

impl Source {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a script has at most {} MiB", MAX_BYTES >> 20));
        }
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_max_stack_size(STACK_BYTES);
        Context::full(&runtime).map_err(|error| error.to_string())?.with(|ctx| Compiler(ctx).source(text))
    }
}

struct Compiler<'js>(Ctx<'js>);

impl Compiler<'_> {
    fn source(&self, text: &str) -> Result<Source, String> {
        let last = self.last_statement(text).map(|start| text.split_at(start));
        let first_word = last.and_then(|(_, last)| last.trim_start().split(|c: char| !is_in_name(c)).next());
        let expression = last.filter(|(_, last)| first_word != Some("function") && self.is_expression(last));
        let body = expression.map_or(text.to_owned(), |(before, last)| format!("{before};return 0,{last}"));
        self.compile(&body)?;
        // A word that is reserved can stand in a string or a comment, but not for a variable.
        let emits = text.contains("emit") && self.compile(&body.replace("emit", "enum")).is_err();
        let returns = || self.compile(&format!("(class {{ static {{ {text}\n}} }})")).is_err();
        let (body, value) = match expression {
            Some((before, last)) if first_word == Some("delete") || !self.is_expression(&format!("0 + {last}")) => {
                if emits {
                    (text.to_owned(), ValueFrom::Return)
                } else {
                    let line = before.matches('\n').count() + 1;
                    return Err(format!(
                        "line {line}: what this assigns or deletes would be the new payload; end the script with `payload`"
                    ));
                }
            }
            Some(_) => (body, ValueFrom::LastExpression),
            None if emits || returns() => (body, ValueFrom::Return),
            None if matches!(first_word, Some("if" | "switch" | "try" | "function")) => {
                (format!("return eval({})", serde_json::Value::from(text)), ValueFrom::Eval)
            }
            None => {
                return Err(
                    "the script has no value; end it with an expression such as `payload`, or use return or emit"
                        .into(),
                );
            }
        };
        let (reads_headers, reads_key) = (text.contains("headers"), text.contains("key"));
        Ok(Source { fields: fields::named_in(text), function: function(&body), value, emits, reads_headers, reads_key })
    }

    fn last_statement(&self, text: &str) -> Option<usize> {
        let after_ends = text.rmatch_indices([';', '}', '\n', '/']).map(|(at, _)| at + 1);
        after_ends.chain([0]).take(MAX_TRIES).find(|&start| {
            let (before, last) = text.split_at(start);
            let is_one = || self.is_expression(last) || self.compile(&format!("if (0) {last}\nelse;")).is_ok();
            // With no semicolon between them, `a` and `(b)` on two lines are one call.
            let goes_on = || {
                last.trim_start().starts_with(['(', '[', '+', '-', '/', '`'])
                    && self.compile(&format!("{before}\n.x")).is_ok()
            };
            let is_empty = || self.compile(&format!("if (0) debugger {last}\nelse;")).is_ok();
            let is_in_comment = || self.compile(&format!("{before} @")).is_ok();
            is_one() && !is_empty() && self.compile(before).is_ok() && !goes_on() && !is_in_comment()
        })
    }

    fn is_expression(&self, statement: &str) -> bool {
        self.compile(&format!("if (0) 0, {statement}\nelse;")).is_ok()
    }

    fn compile(&self, body: &str) -> Result<(), String> {
        let compiled = self.0.eval_with_options::<Value, _>(function(body), engine::as_script());
        compiled.map(drop).map_err(|error| engine::describe_fault(&self.0, &error))
    }
}

/// The inner block lets a script declare a `key` of its own.
fn function(body: &str) -> String {
    format!("(function (payload, headers, key, emit) {{ 'use strict'; {{ {body}\n}} }})")
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}
