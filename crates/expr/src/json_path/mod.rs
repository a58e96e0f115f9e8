//! `#jsonPath`, after Jayway's JsonPath. Libraries for RFC 9535 differ from it in syntax and results, and need a tree.

mod filter;
mod functions;
mod parser;

use smallvec::{SmallVec, smallvec};

use self::filter::Filter;
use crate::error::{Result, excerpt, fail};
use crate::eval::Scope;
use crate::value::deeper;
use crate::{Value, access, limits};

#[derive(Clone, Debug)]
pub struct JsonPath {
    steps: Vec<Step>,
    function: Option<functions::Function>,
    /// It can match at most one value, which is then the result. Other paths give a list.
    is_definite: bool,
}

#[derive(Clone, Debug)]
struct Step {
    selector: Selector,
    /// Written `..`: it applies at every level.
    is_deep: bool,
}

#[derive(Clone, Debug)]
enum Selector {
    Names(Vec<String>),
    /// Names at the end of a path, which give one object.
    Merge(Vec<String>),
    Indexes(Vec<i32>),
    Slice(Option<i32>, Option<i32>),
    All,
    Filter(Filter),
}

impl Step {
    fn is_definite(&self) -> bool {
        !self.is_deep
            && match &self.selector {
                Selector::Names(names) => names.len() == 1,
                Selector::Indexes(indexes) => indexes.len() == 1,
                other => matches!(other, Selector::Merge(_)),
            }
    }
}

type Matches<'a> = SmallVec<[Value<'a>; 1]>;

/// The value of a path, or the step at which there is none. In a filter that is no error.
type Found<'a, 'p> = Result<Value<'a>, Option<&'p Step>>;

/// One document being searched.
struct Search<'a, 's> {
    scope: &'s Scope<'a>,
    root: &'s Value<'a>,
}

impl JsonPath {
    pub fn new(text: &str) -> Result<Self> {
        parser::parse(text)
    }

    /// A path that is only known once the record is. Each `=~` in it has a regular expression to compile.
    pub fn from_record(scope: &Scope, text: &str) -> Result<Self> {
        scope.spend(text.matches("=~").count() * limits::REGEX_WORK).and_then(|()| Self::new(text))
    }

    /// Reads from JSON text or bytes, or from a list or map.
    pub fn read<'a>(&self, scope: &Scope<'a>, root: &Value<'a>) -> Result<Value<'a>> {
        if root.is_null() {
            return fail!("cannot read a JSON path from null");
        }
        (Search { scope, root }).at_root(self)?.or_else(|step| match step.map(|step| &step.selector) {
            Some(Selector::Names(names)) => fail!("the JSON has no {} at that path", excerpt(&names.join(", "))),
            _ => fail!("the JSON has nothing at that path"),
        })
    }
}

impl<'a> Search<'a, '_> {
    fn at_root<'p>(&self, path: &'p JsonPath) -> Result<Found<'a, 'p>> {
        if !matches!(self.root, Value::Text(_) | Value::Bytes(_)) {
            return self.follow(path, 0, self.root.clone());
        }
        let document = access::checked_document(self.scope, self.root)?;
        match path.steps.first() {
            // The one scan that checks the document also finds the first name.
            Some(step @ Step { selector: Selector::Names(names), .. })
                if step.is_definite() && access::starts_with(&document, '{') =>
            {
                self.scope.field(&document, &names[0])?.map_or(Ok(Err(Some(step))), |value| self.follow(path, 1, value))
            }
            _ => self.follow(path, 0, access::parse(self.scope, &document)?),
        }
    }

    fn follow<'p>(&self, path: &'p JsonPath, skip: usize, start: Value<'a>) -> Result<Found<'a, 'p>> {
        let (mut matches, mut is_definite): (Matches, _) = (smallvec![start], true);
        for step in &path.steps[skip..] {
            let mut next = Collector::default();
            for value in &matches {
                let fits = if step.is_deep {
                    self.descend(&step.selector, value, &mut next).map(|()| true)?
                } else {
                    self.select(&step.selector, value, &mut next)?
                };
                if is_definite && !fits {
                    return Ok(Err(Some(step)));
                }
            }
            is_definite &= step.is_definite();
            matches = next.values;
        }
        if let Some(function) = path.function {
            if path.steps.first().is_some_and(|step| step.is_deep) {
                return function.on_all(matches.into_vec()).map(Ok);
            }
            matches = matches.iter().map(|value| function.on(value)).collect::<Result<_>>()?;
        }
        Ok(if path.is_definite { matches.pop().ok_or(None) } else { Ok(Value::list(matches)) })
    }

    /// Adds what `selector` picks from `value`. False if the value is of the wrong kind, or lacks the one name.
    fn select(&self, selector: &Selector, value: &Value<'a>, out: &mut Collector<'a>) -> Result<bool> {
        let scope = self.scope;
        let lookup = |name: &str| access::lookup(scope, value, &name.into());
        match selector {
            Selector::Names(_) | Selector::Merge(_) if !value.is_map() => return Ok(false),
            Selector::Names(names) => {
                for name in names {
                    match lookup(name)? {
                        Some(member) => out.push(scope, member)?,
                        None if names.len() == 1 => return Ok(false),
                        None => {}
                    }
                }
            }
            Selector::Merge(names) => {
                let member = |name: &String| Ok(lookup(name)?.map(|member| (name.clone(), member)));
                let members: Result<Vec<_>> = names.iter().map(member).filter_map(Result::transpose).collect();
                out.push(scope, Value::map(members?))?;
            }
            Selector::All => self.children(value)?.into_iter().try_for_each(|child| out.push(scope, child))?,
            Selector::Filter(filter) if value.is_map() => {
                if filter.accepts(self, value)? {
                    out.push(scope, value.clone())?;
                }
            }
            _ if !value.is_list() => return Ok(false),
            Selector::Filter(filter) => {
                for element in self.children(value)? {
                    if filter.accepts(self, &element)? {
                        out.push(scope, element)?;
                    }
                }
            }
            Selector::Indexes(indexes) => {
                for index in indexes {
                    let place = |length| usize::try_from(from_either_end(*index, length)).ok();
                    access::element_at(scope, value, place)?
                        .into_iter()
                        .try_for_each(|found| out.push(scope, found))?;
                }
            }
            Selector::Slice(from, to) => {
                let elements = self.children(value)?;
                let place = |index| from_either_end(index, elements.len()).max(0) as usize;
                let (from, to) = (from.map_or(0, place), to.map_or(usize::MAX, place));
                elements.into_iter().take(to).skip(from).try_for_each(|element| out.push(scope, element))?;
            }
        }
        Ok(true)
    }

    /// Applies `selector` to every list and map within `start`, outer ones first.
    fn descend(&self, selector: &Selector, start: &Value<'a>, out: &mut Collector<'a>) -> Result<()> {
        let mut pending = vec![(start.clone(), 0)];
        while let Some((value, depth)) = pending.pop() {
            let applies = match selector {
                // The elements of a list get their own turn, and would otherwise match twice.
                Selector::Filter(filter) => filter.accepts(self, &value)?,
                Selector::Merge(names) => {
                    let has = |name: &String| access::lookup(self.scope, &value, &name.as_str().into());
                    names.iter().map(has).collect::<Result<Option<Vec<_>>>>()?.is_some()
                }
                _ => true,
            };
            if applies {
                self.select(selector, &value, out)?;
            }
            for child in self.children(&value)?.into_iter().rev().filter(|child| child.is_list() || child.is_map()) {
                pending.push((child, deeper(depth)?));
            }
        }
        Ok(())
    }

    fn children(&self, value: &Value<'a>) -> Result<Vec<Value<'a>>> {
        self.scope.spend(value.extent()).and_then(|()| children(value))
    }
}

fn children<'a>(value: &Value<'a>) -> Result<Vec<Value<'a>>> {
    Ok(match value.pairs()? {
        Some(pairs) => pairs.iter().map(|(_, member)| member.clone()).collect(),
        None => value.elements()?.unwrap_or_default(),
    })
}

/// A negative index counts from the end.
fn from_either_end(index: i32, length: usize) -> i64 {
    i64::from(index) + if index < 0 { length as i64 } else { 0 }
}

/// The matches of one step, held to the limit on a result's size.
#[derive(Default)]
struct Collector<'a> {
    values: Matches<'a>,
    size: usize,
}

impl<'a> Collector<'a> {
    fn push(&mut self, scope: &Scope, value: Value<'a>) -> Result<()> {
        scope.grow(&mut self.size, &value).map(|()| self.values.push(value))
    }
}
