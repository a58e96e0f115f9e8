//! `#jsonPath`, after Jayway's JsonPath.

use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::{Value, access};

#[derive(Clone, Debug)]
pub struct JsonPath(Vec<String>);

impl JsonPath {
    pub fn new(text: &str) -> Result<Self> {
        let names = text.trim_start_matches('$').split(['.', '[', ']', '\'']).filter(|name| !name.is_empty());
        Ok(Self(names.map(str::to_owned).collect()))
    }

    pub fn read<'a>(&self, scope: &Scope<'a>, target: &Value<'a>) -> Result<Value<'a>> {
        let root = access::parse(scope, &access::document(target)?)?;
        self.0.iter().try_fold(root, |value, name| match name.parse() {
            Ok(index) if value.is_list() => access::element(scope, &value, index),
            _ => {
                access::lookup(scope, &value, &name.as_str().into())?.map_or_else(|| fail!("there is no `{name}`"), Ok)
            }
        })
    }
}
