//! Tells a value that a message quotes from the same letters in the message's own wording.
//!
//! To replace a word of the wording would give the value away: `${PASSWORD} authentication failed` leaves no doubt.

use std::ops::Range;

/// Longer than the words of messages, and than names such as `application/json`.
const LONGEST_WORD: usize = 16;
/// Up to this length, letters with digits may be a term such as `sha256`.
const LONGEST_TERM: usize = 6;

/// Whether a message may have this value in it by chance. A token or a real password is long, or mixes letters with
/// digits or capitals.
pub fn reads_like_a_word(value: &str) -> bool {
    let has = |is_of_class: fn(&char) -> bool| value.chars().any(|c| is_of_class(&c));
    let mixes_cases = has(char::is_ascii_lowercase) && value.chars().skip(1).any(|c| c.is_ascii_uppercase());
    let is_mixed = mixes_cases || has(char::is_ascii_digit) && has(char::is_ascii_alphabetic);
    value.len() <= if is_mixed { LONGEST_TERM } else { LONGEST_WORD }
}

/// Whether a part of a message starts between two of these quotation marks. A message may have been cut off before the
/// second.
pub fn is_quoted(message: &str, part: &Range<usize>, marks: &[char]) -> bool {
    let (mut open, mut before) = (None, ' ');
    for character in message[..part.start].chars() {
        let is_escaped = open == Some('"') && before == '\\';
        let is_apostrophe = character == '\'' && before.is_alphanumeric();
        match open {
            Some(mark) if mark == character && !is_escaped => open = None,
            None if marks.contains(&character) && !is_apostrophe => open = Some(character),
            _ => {}
        }
        // An escaped backslash escapes nothing.
        before = if is_escaped { ' ' } else { character };
    }
    open.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_numbers_and_terms_may_be_in_any_message_and_tokens_may_not() {
        for word in ["table", "Password", "READY", "not found", "8080", "127.0.0.1", "sha256", "application/json"] {
            assert!(reads_like_a_word(word), "{word}");
        }
        for token in ["hunter2", "aKfjEuwq", "correct horse battery"] {
            assert!(!reads_like_a_word(token), "{token}");
        }
    }
}
