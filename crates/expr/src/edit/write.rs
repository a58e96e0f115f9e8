//! Writes the edited document. It looks only into the objects and arrays that a path goes through.

use leat_core::Message;
use leat_core::json::{Field, read_array};
use smallvec::SmallVec;

use super::path::{Path, Segment};
use super::{Action, Edit, Node, Place};
use crate::error::{Result, excerpt, fail};
use crate::eval::Scope;
use crate::syntax::Kind;
use crate::value::check_size;
use crate::{Value, json, message};

pub fn payload(edit: &Edit, message: &Message, given: &Value) -> Result<String> {
    let text = message::utf8(message.record.value.as_deref().unwrap_or_default())?;
    let (scope, document) = (Scope::new(Value::Message(message), message), json::trim(text));
    let mut writer = Writer { edit, scope: &scope, given, document, out: String::with_capacity(text.len() + 128) };
    let wants_object = edit.root.fields().next().is_some();
    match document.as_bytes().first() {
        Some(b'{') if wants_object => _ = writer.object(&edit.root, scope.members(text)?, Around::default())?,
        Some(b'{' | b'[') => {
            _ = json::parse(&text.into()).and_then(|_| writer.value(&edit.root, Some(document), Around::default()))?
        }
        _ => {
            return fail!(
                "the payload {} is not a JSON {}",
                excerpt(text),
                if wants_object { "object" } else { "array" }
            );
        }
    }
    Ok(writer.out)
}

struct Writer<'a, 'w> {
    edit: &'a Edit,
    scope: &'w Scope<'a>,
    given: &'w Value<'w>,
    document: &'a str,
    out: String,
}

#[derive(Clone, Copy, Default)]
struct Around<'a> {
    /// The element that the last `[*]` stands for, which is `#this`.
    element: Option<&'a str>,
    /// The object is not in the record, and is only made if something is put into it.
    is_new: bool,
}

impl<'a> Writer<'a, '_> {
    /// Writes what `raw` becomes, and says whether there is anything. With no `raw`, the record has nothing here.
    fn value(&mut self, node: &'a Node, raw: Option<&'a str>, around: Around<'a>) -> Result<bool> {
        let (start, first) = (self.out.len(), raw.and_then(|raw| raw.bytes().next()));
        let path = || if node.path.0.is_empty() { "the payload".to_owned() } else { format!("`{}`", node.path) };
        let has_changed = match (node.action, node.children.first(), first) {
            (Action::Remove, ..) => return Ok(false),
            (Action::Set(_) | Action::SetToGiven, ..) => return self.set(node.action, raw.is_some(), around),
            (_, None, _) => false,
            (_, Some((Segment::Name(_), _)), Some(b'{')) => {
                self.object(node, &members(raw.unwrap_or_default())?, around)?;
                true
            }
            // To go on would leave in each element what was to be removed or masked.
            (_, Some((Segment::Name(name), _)), Some(b'[')) => {
                let each = Path([&node.path.0[..], &[Segment::Each, Segment::Name(name.clone())]].concat());
                return fail!("{} is a list; the field of each element is `{each}`", path());
            }
            (_, Some((Segment::Name(_), _)), _) => match self.object(node, &[], Around { is_new: true, ..around })? {
                true if first.is_some_and(|first| first != b'n') => return fail!("{} is not an object", path()),
                has_members => has_members,
            },
            (_, Some(_), Some(b'[')) => self.array(node, raw.and_then(read_array).unwrap_or_default(), around)?,
            (_, Some(_), Some(b'{')) => return fail!("{} is an object, and not a list", path()),
            (_, Some(_), _) => self.past_the_end(node, 0, around).map(|()| false)?,
        };
        if !has_changed {
            self.out.truncate(start);
            self.out.push_str(raw.unwrap_or_default());
        }
        Ok(has_changed || raw.is_some())
    }

    fn set(&mut self, action: Action, replaces: bool, around: Around<'a>) -> Result<bool> {
        self.scope.has_missed_a_field.set(false);
        let evaluated;
        let value = match (action, self.edit.values.as_ref().map(|values| (&values.0.node.kind, values.source()))) {
            (Action::Set(index), Some((Kind::Map(entries), source))) => {
                let element = around.element.map(|raw| json::decode(&raw.into(), raw)).transpose()?;
                let this = element.unwrap_or(Value::Message(self.scope.message));
                evaluated = self.scope.eval(&entries[index].1, &this).map_err(|error| error.quoting(source))?;
                &evaluated
            }
            _ => self.given,
        };
        // The mask of a field that the record does not have is no field.
        if value.is_null()
            && action != Action::SetToGiven
            && !replaces
            && (around.is_new || self.scope.has_missed_a_field.get())
        {
            return Ok(false);
        }
        value.write_json(&mut self.out)?;
        check_size(self.out.len()).map(|()| true)
    }

    /// Says whether the object has any member.
    fn object(&mut self, node: &'a Node, members: &[Field<'a>], around: Around<'a>) -> Result<bool> {
        let has = |name: &str| members.iter().any(|(known, _)| known == name);
        let stays = |name: &str| {
            has(name) && node.field(name).is_none_or(|own| own.place == Place::Stays && own.action != Action::Remove)
        };
        let taken = |name: &str, from: &Path| fail!("`{from}` cannot be renamed, as there is a `{name}` already");
        self.out.push('{');
        let start = self.out.len();
        for (name, raw) in members {
            match node.field(name) {
                None => {
                    self.name(name, start);
                    self.out.push_str(raw);
                }
                Some(own) if own.place == Place::Moved => {}
                Some(own) if own.new_name(name) != name && stays(own.new_name(name)) => {
                    return taken(own.new_name(name), &own.path);
                }
                Some(own) => {
                    _ = self.member(own.new_name(name), start, |writer| writer.value(own, Some(raw), around))?
                }
            }
        }
        for (name, own) in node.fields() {
            let new_name = own.new_name(name);
            if !has(name)
                && own.place != Place::Moved
                && self.member(new_name, start, |writer| writer.value(own, None, around))?
                && stays(new_name)
            {
                return taken(new_name, &own.path);
            }
            if let Some(from) = &own.receives
                && self.member(name, start, |writer| writer.moved(from, around))?
                && stays(name)
            {
                return taken(name, from);
            }
        }
        let has_members = self.out.len() > start;
        self.out.push('}');
        Ok(has_members)
    }

    /// The value at `from`, with the changes inside it.
    fn moved(&mut self, from: &Path, around: Around<'a>) -> Result<bool> {
        let (mut node, mut raw) = (&self.edit.root, Some(self.document));
        for segment in &from.0 {
            node = node.children.iter().find(|(known, _)| known == segment).map_or(node, |(_, child)| child);
            raw = match (segment, raw) {
                (Segment::Name(name), Some(object)) if object.starts_with('{') => {
                    members(object)?.iter().rfind(|(known, _)| known == name).map(|(_, raw)| *raw)
                }
                (Segment::Index(index), Some(array)) => read_array(array).and_then(|all| all.get(*index).copied()),
                _ => None,
            };
        }
        self.value(node, raw, around)
    }

    /// Takes the name back if there is no value for it.
    fn member(&mut self, name: &str, start: usize, value: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        let before = self.out.len();
        self.name(name, start);
        let has_value = value(self)?;
        if !has_value {
            self.out.truncate(before);
        }
        Ok(has_value)
    }

    fn name(&mut self, name: &str, start: usize) {
        if self.out.len() > start {
            self.out.push(',');
        }
        json::quote(name, &mut self.out);
        self.out.push(':');
    }

    fn array(&mut self, node: &'a Node, elements: Vec<&'a str>, around: Around<'a>) -> Result<bool> {
        self.past_the_end(node, elements.len(), around)?;
        self.out.push('[');
        let start = self.out.len();
        for (index, raw) in elements.into_iter().enumerate() {
            let before = self.out.len();
            self.out.push_str(if before > start { "," } else { "" });
            let own =
                node.children.iter().find(|(segment, _)| [Segment::Each, Segment::Index(index)].contains(segment));
            let Some((segment, own)) = own else {
                self.out.push_str(raw);
                continue;
            };
            let element = if *segment == Segment::Each { Some(raw) } else { around.element };
            if !self.value(own, Some(raw), Around { element, ..around })? {
                self.out.truncate(before);
            }
        }
        self.out.push(']');
        Ok(true)
    }

    /// Fails if a value would have to go into an element that is not there.
    fn past_the_end(&mut self, node: &'a Node, length: usize, around: Around<'a>) -> Result<()> {
        for (segment, own) in &node.children {
            let before = self.out.len();
            if matches!(segment, Segment::Index(index) if *index >= length)
                && self.value(own, None, Around { is_new: true, ..around })?
            {
                return fail!("the record has no `{}` to set", own.path);
            }
            self.out.truncate(before);
        }
        Ok(())
    }
}

fn members(object: &str) -> Result<SmallVec<[Field<'_>; 8]>> {
    let mut members = SmallVec::new();
    json::scan(object, |name, raw| members.push((name, raw))).map(|()| members)
}
