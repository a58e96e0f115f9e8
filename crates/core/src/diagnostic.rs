use std::error::Error;
use std::fmt;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use crate::secret;

/// A fault in text that a person wrote. It prints the line, with the place underlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub text: String,
    /// Byte offsets into `text`.
    pub span: Range<usize>,
    /// The fix.
    pub help: Option<String>,
}

impl Diagnostic {
    /// How many bytes of a long line are shown on either side of the place.
    const CONTEXT: usize = 100;

    pub fn new(message: impl Into<String>, text: &str, span: Range<usize>) -> Self {
        Self { message: message.into(), text: text.to_owned(), span, help: None }
    }

    pub fn with_help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.concealed().write(f)
    }
}

impl Diagnostic {
    /// With the placeholders back in its text. A fault inside a value gets a message that quotes no part of it.
    fn concealed(&self) -> Self {
        let mut concealed = self.clone();
        for (range, shown) in secret::concealed_in(&self.text).into_iter().rev() {
            let Range { start, end } = concealed.span;
            let moved = |at: usize| at - range.len() + shown.len();
            if start >= range.end {
                concealed.span = moved(start)..moved(end.max(start));
            } else if start <= range.start && end > range.end {
                concealed.span = start..moved(end);
            } else if end.max(start + 1) > range.start {
                concealed.span = start.min(range.start)..moved(end.max(range.end));
                concealed.message = format!("the value of {shown} does not fit here");
                concealed.help = Some("text needs quotes around it, and each quote inside it written twice".into());
            }
            concealed.text.replace_range(range, &shown);
        }
        concealed.text = secret::mask_urls_in_place(&concealed.text);
        concealed
    }

    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.as_str();
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let end = text.ceil_char_boundary(self.span.end.clamp(start, line_end).min(start + Self::CONTEXT));
        let from = text.ceil_char_boundary(start.saturating_sub(Self::CONTEXT).max(line_start));
        let to = text.floor_char_boundary((end + Self::CONTEXT).min(line_end));

        let shown = |range: Range<usize>| text[range].replace(char::is_control, " ");
        let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
        let before = format!("{}{}", ellipsis(from > line_start), shown(from..start));
        writeln!(f, "{}", self.message)?;
        writeln!(f, "  {before}{}{}", shown(start..to), ellipsis(to < line_end))?;
        write!(f, "  {}{}", " ".repeat(before.width()), "^".repeat(shown(start..end).width().max(1)))?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl Error for Diagnostic {}

/// The known word that `typed` is most likely a slip for.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, &word.to_lowercase()), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// An error and its causes on one line. Many libraries keep the useful part in the cause.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_underline_stands_under_the_place_after_wide_characters() {
        let diagnostic = Diagnostic::new("no", "first\n'名詞' + x", 17..18).with_help("say y".to_owned());
        assert_eq!(diagnostic.to_string(), "no\n  '名詞' + x\n           ^\n  help: say y");
    }

    #[test]
    fn what_a_placeholder_gave_is_not_shown_even_in_part() {
        let value = format!("q8x'{}", "w".repeat(300));
        secret::conceal_as(&value, "${T}");
        let shown = |span| Diagnostic::new("no `www`", &format!("'{value}' + x"), span).to_string();
        assert_eq!(shown(309..310), "no `www`\n  '${T}' + x\n           ^");
        assert!(shown(5..305).starts_with("the value of ${T} does not fit here\n  '${T}' + x\n   ^^^^\n"));
    }

    #[test]
    fn the_secret_of_a_url_is_not_shown() {
        let diagnostic = Diagnostic::new("no", "'a://u:pw@h' + x", 15..16);
        assert_eq!(diagnostic.to_string(), "no\n  'a://u:**@h' + x\n                 ^");
    }

    #[test]
    fn any_span_prints_three_lines() {
        let text = format!("é\n{}\t名\n", "é".repeat(150));
        for start in 0..text.len() + 3 {
            for end in [0, start, start + 1, start + 500] {
                assert_eq!(Diagnostic::new("m", &text, start..end).to_string().lines().count(), 3);
            }
        }
    }
}
