use std::fmt;

/// Everything found wrong with a topology, so that one run shows all there is to fix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A stream, an app as `stream.label`, or a line of a file. Empty if there is only one place it could be.
    pub place: String,
    pub message: String,
}

impl Report {
    pub fn error(&mut self, place: &str, message: impl fmt::Display) {
        self.errors.push(Problem { place: place.to_owned(), message: message.to_string() });
    }

    pub fn warn(&mut self, place: &str, message: impl fmt::Display) {
        self.warnings.push(Problem { place: place.to_owned(), message: message.to_string() });
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = leat_core::secret::mask_urls(&self.message);
        if self.place.is_empty() { f.write_str(&message) } else { write!(f, "{}: {message}", self.place) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        self.errors.iter().try_for_each(|error| writeln!(f, "error: {error}"))
    }
}
