use std::ops::Range;

use leat_core::Diagnostic;

use crate::Value;
use crate::number::Number;

#[derive(Clone)]
pub struct Token<'t> {
    pub kind: TokenKind,
    pub text: &'t str,
    pub span: Range<usize>,
}

#[derive(Clone)]
pub enum TokenKind {
    Word,
    Symbol,
    Literal(Value<'static>),
    End,
}

/// Longer ones come first.
const SYMBOLS: &[&str] = &[
    "?.", "?:", "?[", "![", "^[", "$[", "==", "!=", "<=", ">=", "&&", "||", "++", "--", "+", "-", "*", "/", "%", "^",
    "!", "<", ">", "(", ")", "[", "]", "{", "}", ",", ".", ":", "?", "#", "@", "&", "=",
];

/// The tokens of `source`, the last of which is [`TokenKind::End`].
pub fn tokens(source: &str) -> Result<Vec<Token<'_>>, Diagnostic> {
    let mut tokens = Vec::new();
    let mut rest = leat_core::without_bom(source).trim_start();
    while !rest.is_empty() {
        let start = source.len() - rest.len();
        let (length, kind) = token(rest);
        let span = start..start + length;
        let kind = kind.map_err(|message| Diagnostic::new(message, source, span.clone()))?;
        tokens.push(Token { kind, text: &rest[..length], span });
        rest = rest[length..].trim_start();
    }
    tokens.push(Token { kind: TokenKind::End, text: "", span: source.len()..source.len() });
    Ok(tokens)
}

/// The length of the token that `text` starts with, and its kind or its fault.
fn token(text: &str) -> (usize, Result<TokenKind, String>) {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        return (symbol.len(), Ok(TokenKind::Symbol));
    }
    match text.chars().next().unwrap_or_default() {
        quote @ ('\'' | '"') => string(text, quote),
        '0'..='9' => {
            let length = number_length(text);
            let fault = || format!("{} is not a number that an expression can hold", &text[..length]);
            (length, number(&text[..length]).map(TokenKind::Literal).ok_or_else(fault))
        }
        first if is_in_word(first) => (text.find(|c| !is_in_word(c)).unwrap_or(text.len()), Ok(TokenKind::Word)),
        '‘' | '’' | '“' | '”' => ('‘'.len_utf8(), Err("a string needs straight quotes, ' or \"".to_owned())),
        '|' => (1, Err("a single | is not an operator; write || or `or`".to_owned())),
        other => (other.len_utf8(), Err(format!("unexpected character {other:?}"))),
    }
}

/// A quote is escaped by doubling it. A backslash is an ordinary character.
fn string(text: &str, quote: char) -> (usize, Result<TokenKind, String>) {
    let mut content = String::new();
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((at, character)) = characters.next() {
        if character == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return (at + 1, Ok(TokenKind::Literal(content.into())));
        }
        content.push(character);
    }
    (text.len(), Err(format!("this string has no closing {quote}")))
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let skip = |from: usize, test: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|byte| test(byte)).count();
    let is_one_of = |at: usize, set: &[u8]| bytes.get(at).is_some_and(|byte| set.contains(byte));
    if bytes[0] == b'0' && is_one_of(1, b"xX") {
        let end = skip(2, u8::is_ascii_hexdigit);
        return end + usize::from(is_one_of(end, b"lL"));
    }
    let mut end = skip(0, u8::is_ascii_digit);
    if is_one_of(end, b".") && is_one_of(end + 1, b"0123456789") {
        end = skip(end + 1, u8::is_ascii_digit);
    }
    if is_one_of(end, b"eE") {
        end = skip(end + 1 + usize::from(is_one_of(end + 1, b"+-")), u8::is_ascii_digit);
    }
    end + usize::from(is_one_of(end, b"lLfFdD"))
}

fn number(text: &str) -> Option<Value<'static>> {
    let text = text.to_ascii_lowercase();
    let (digits, radix) = text.strip_prefix("0x").map_or((&*text, 10), |hex| (hex, 16));
    if let Some(long) = digits.strip_suffix('l') {
        i64::from_str_radix(long, radix).ok().map(Value::Long)
    } else if radix == 16 || !digits.contains(['.', 'e', 'f', 'd']) {
        i128::from_str_radix(digits, radix).ok().map(|whole| Number::from_whole(whole).into())
    } else if let Some(float) = digits.strip_suffix('f') {
        float.parse().ok().map(Value::Float)
    } else {
        digits.trim_end_matches('d').parse().ok().map(Value::Double)
    }
}
