//! Hands a script only the fields that it names. Building objects is most of the cost of a large record.

use leat_core::json;

/// With these a script could reach the payload without naming it, or see which fields it has.
const INDIRECT: [&str; 6] = ["arguments", "eval", "this", "\\u", "prototype", "__"];
const METHODS: [&str; 6] =
    ["hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"];

/// The fields, if the script has `payload` only as `payload.name`. Strings and comments count as code, which can only
/// make the answer `None`, or longer than it need be.
pub fn named_in(script: &str) -> Option<Vec<String>> {
    if INDIRECT.iter().any(|word| script.contains(word)) {
        return None;
    }
    let field = |after: &str| {
        let after = after.strip_prefix('.').or(after.strip_prefix("?."))?;
        let end = after.find(|c: char| !(c.is_ascii_alphanumeric() || "_$".contains(c))).unwrap_or(after.len());
        let (name, rest) = after.split_at(end);
        let is_whole = !name.is_empty() && rest.chars().next().is_none_or(|next| next.is_ascii());
        (is_whole && !METHODS.contains(&name)).then(|| name.to_owned())
    };
    script.match_indices("payload").map(|(at, word)| field(&script[at + word.len()..])).collect()
}

/// `None` unless the document is a JSON object.
pub fn only(names: &[String], document: &str) -> Option<String> {
    let mut kept = String::from("{");
    let scanned = json::scan_object(document, |name, value| {
        if names.iter().any(|known| *known == name) {
            kept.extend([if kept.len() > 1 { ",\"" } else { "\"" }, &name, "\":", value]);
        }
    });
    scanned.ok().map(|()| kept + "}")
}
