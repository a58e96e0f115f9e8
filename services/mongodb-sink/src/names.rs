//! The names of collections: the sink's own, and those that a user or a record may give.

pub const OFFSETS: &str = "leat_offsets";
pub const DEAD_LETTERS: &str = "leat_dead_letters";
/// With the longest name of a database, this is within MongoDB's 255 bytes for both.
const MAX_NAME_BYTES: usize = 190;

/// A name may come from a record, which must not reach the server's collections or the sink's own.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_reserved = name.starts_with("system.") || [OFFSETS, DEAD_LETTERS].contains(&name);
    if is_reserved {
        Err(format!("the collection {name:?} is reserved"))
    } else if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(['$', '\0']) || name.starts_with('.') {
        Err(format!(
            "a collection's name has 1 to {MAX_NAME_BYTES} bytes, with no $ or U+0000, and no dot at the start"
        ))
    } else {
        Ok(())
    }
}
