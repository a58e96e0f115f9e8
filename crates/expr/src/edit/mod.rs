//! Changes some fields of a JSON payload, and copies the rest as it stands.
//!
//! Every path and expression refers to the record as it came, so the order of the changes does not matter. They are
//! held as a tree of their paths, along which the document is rewritten in one pass.

mod path;
mod write;

use leat_core::app::Unchanged;
use leat_core::{Message, change};
use path::{Path, Segment};

use crate::error::Result;
use crate::syntax::Kind;
use crate::{Expression, Value, eval};

#[derive(Clone, Default)]
pub struct Edit {
    root: Node,
    /// A map whose entries are the values to set.
    values: Option<Expression>,
}

/// What is to become of the value at one path.
#[derive(Clone, Default)]
struct Node {
    path: Path,
    action: Action,
    place: Place,
    /// The path of a value that moves here from another object.
    receives: Option<Path>,
    /// Either all are names, all are indexes, or there is only one, for each element.
    children: Vec<(Segment, Node)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Action {
    #[default]
    Keep,
    Remove,
    /// To the entry of [`Edit::values`] with this index.
    Set(usize),
    SetToGiven,
}

#[derive(Clone, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Stays,
    /// In the same object and position.
    Renamed(String),
    Moved,
}

impl Edit {
    /// Takes a map from paths to values.
    pub fn set(&mut self, values: Expression) -> Result<(), String> {
        const SHAPE: &str = "write a map from paths to values, with quotes around a path of several parts, such as \
                             {received: #now(), 'customer.email': null}";
        let Kind::Map(entries) = &values.0.node.kind else { return Err(SHAPE.into()) };
        for (index, (path, _)) in entries.iter().enumerate() {
            self.act(&Path::parse(path.as_string().ok_or(SHAPE)?)?, Action::Set(index))?;
        }
        self.values = Some(values);
        self.root.check()
    }

    /// An edit that sets one path to the value which [`Self::apply_with`] is given.
    pub fn setting(path: &str) -> Result<Self, String> {
        let mut edit = Self::default();
        edit.act(&Path::parse(path)?, Action::SetToGiven).map(|()| edit)
    }

    /// Takes paths with commas between.
    pub fn remove(&mut self, paths: &str) -> Result<(), String> {
        for_each_item(paths, |rest| self.act(&Path::take(rest)?, Action::Remove))?;
        self.root.check()
    }

    /// Takes pairs `FROM:TO` with commas between.
    pub fn rename(&mut self, pairs: &str) -> Result<(), String> {
        for_each_item(pairs, |rest| {
            let from = Path::take(rest)?;
            *rest = rest.strip_prefix(':').ok_or_else(|| format!("`{from}` has no new name; write FROM:TO"))?;
            self.rename_one(from, Path::take(rest)?)
        })?;
        self.root.check()
    }

    fn rename_one(&mut self, from: Path, to: Path) -> Result<(), String> {
        let (Some(Segment::Name(_)), Some(Segment::Name(name))) = (from.0.last(), to.0.last()) else {
            return Err(format!("`{from}:{to}` must have a field on each side, and not an element"));
        };
        let place = if from.parent() == to.parent() { Place::Renamed(name.clone()) } else { Place::Moved };
        if place == Place::Moved && (from.0.contains(&Segment::Each) || to.0.contains(&Segment::Each)) {
            let kept = Path([from.parent(), &[Segment::Name(name.clone())]].concat());
            return Err(format!("a field of each element can be renamed, but not moved; write `{from}:{kept}`"));
        } else if place == Place::Moved && self.root.entry(&to)?.receives.replace(from.clone()).is_some() {
            return Err(format!("two fields would be called `{to}`"));
        }
        let node = self.root.entry(&from)?;
        match std::mem::replace(&mut node.place, place) {
            _ if node.action == Action::Remove => Err(format!("`{from}` is both removed and renamed")),
            Place::Stays => Ok(()),
            _ => Err(format!("`{from}` is renamed twice")),
        }
    }

    fn act(&mut self, path: &Path, action: Action) -> Result<(), String> {
        let node = self.root.entry(path)?;
        match (std::mem::replace(&mut node.action, action), action) {
            (_, Action::Remove) if node.place != Place::Stays => Err(format!("`{path}` is both removed and renamed")),
            (Action::Keep, _) | (Action::Remove, Action::Remove) => Ok(()),
            _ => Err(format!("`{path}` is set, and also removed or set again")),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.root.children.is_empty()
    }

    pub fn unchanged(&self) -> Unchanged {
        let touched = self.root.fields().flat_map(|(name, node)| [name, node.new_name(name)]);
        let mut changed: Vec<_> = touched.map(str::to_owned).collect();
        changed.dedup();
        Unchanged { changed, ..Unchanged::KEY }
    }

    /// The message with its new payload.
    pub fn apply(&self, message: Message) -> Result<Message> {
        self.apply_with(message, &Value::Null)
    }

    pub fn apply_with(&self, mut message: Message, given: &Value) -> Result<Message> {
        let payload = write::payload(self, &message, given)?;
        let unavailable = change::unavailable(&message.record);
        if !unavailable.is_empty() {
            let left = unavailable.iter().filter_map(|name| self.still_unavailable(name).transpose());
            change::set_unavailable(&mut message.record, &left.collect::<Result<Vec<_>>>()?);
        }
        message.record.value = Some(payload.into());
        Ok(message)
    }

    /// What a field that a change event has left out is called afterwards, unless it is gone or has got a value.
    fn still_unavailable<'s>(&'s self, name: &'s str) -> Result<Option<&'s str>> {
        let Some(node) = self.root.field(name) else { return Ok(Some(name)) };
        match node.action {
            _ if node.any(|node| node.place == Place::Moved) => Err(eval::unavailable(name)),
            Action::Keep if node.adds() => Err(eval::unavailable(name)),
            // The value that the sink keeps has had the same done to it.
            Action::Keep => Ok(Some(node.new_name(name))),
            _ => Ok(None),
        }
    }
}

impl Node {
    fn entry(&mut self, path: &Path) -> Result<&mut Self, String> {
        let mut node = self;
        for (segment, length) in path.0.iter().zip(1..) {
            let differs =
                |(other, _): &&(Segment, Self)| std::mem::discriminant(other) != std::mem::discriminant(segment);
            if let Some((_, other)) = node.children.iter().find(differs) {
                return Err(format!("`{path}` and `{}` cannot be used together; use two steps", other.path));
            }
            let at = node.children.iter().position(|(known, _)| known == segment).unwrap_or(node.children.len());
            if at == node.children.len() {
                node.children.push((segment.clone(), Self { path: Path(path.0[..length].into()), ..Self::default() }));
            }
            node = &mut node.children[at].1;
        }
        Ok(node)
    }

    /// Refuses changes that would undo or overwrite each other.
    fn check(&self) -> Result<(), String> {
        let path = &self.path;
        let inner = || self.children.iter().map(|(_, child)| child);
        let keeps_something = |node: &Self| node.is_written() || matches!(node.place, Place::Renamed(_));
        if self.action != Action::Keep && inner().any(|child| child.any(keeps_something)) {
            return Err(format!("`{path}` is removed or set as a whole, so a change inside it would be lost"));
        } else if self.place == Place::Moved && inner().any(|child| child.any(|node| node.receives.is_some())) {
            return Err(format!("`{path}` is moved, so nothing can move into it; use two steps"));
        }
        for (name, node) in self.fields() {
            let mut others = self.fields().filter(|(other, node)| *other != name && node.new_name(other) == name);
            let arrivals = others.clone().count() + usize::from(node.receives.is_some());
            let own_stays = node.place == Place::Stays && node.action != Action::Remove;
            if arrivals > 0 && own_stays && (node.action != Action::Keep || !node.children.is_empty()) {
                let from = others.next().map(|(_, other)| &other.path).or(node.receives.as_ref()).unwrap_or(path);
                return Err(format!("paths refer to the record as it came, so write `{from}` for `{}`", node.path));
            }
            let new_name = node.new_name(name);
            let shared =
                self.fields().filter(|(other, node)| node.place != Place::Stays && node.new_name(other) == new_name);
            if arrivals > 1 || new_name != name && shared.count() > 1 {
                return Err(format!("two fields would be called `{new_name}`"));
            }
        }
        inner().try_for_each(Self::check)
    }

    fn fields(&self) -> impl Iterator<Item = (&str, &Self)> + Clone {
        self.children.iter().filter_map(|(segment, node)| match segment {
            Segment::Name(name) => Some((name.as_str(), node)),
            _ => None,
        })
    }

    fn field(&self, name: &str) -> Option<&Self> {
        self.fields().find(|(known, _)| *known == name).map(|(_, node)| node)
    }

    fn new_name<'s>(&'s self, name: &'s str) -> &'s str {
        if let Place::Renamed(new) = &self.place { new } else { name }
    }

    /// Whether it or anything inside it passes the test.
    fn any(&self, test: impl Fn(&Self) -> bool + Copy) -> bool {
        test(self) || self.children.iter().any(|(_, child)| child.any(test))
    }

    fn is_written(&self) -> bool {
        matches!(self.action, Action::Set(_) | Action::SetToGiven) || self.receives.is_some()
    }

    fn adds(&self) -> bool {
        self.any(Self::is_written)
    }
}

fn for_each_item(mut list: &str, mut take: impl FnMut(&mut &str) -> Result<(), String>) -> Result<(), String> {
    loop {
        list = list.trim_start_matches(|next: char| next == ',' || next.is_whitespace());
        if list.is_empty() {
            return Ok(());
        }
        take(&mut list)?;
        if !list.is_empty() && !list.starts_with(',') {
            return Err(format!("expected a comma before `{list}`; a name with such a sign is written ['a:b']"));
        }
    }
}
