//! CSV with a header row, as spreadsheets save it. Each further row becomes a JSON object.
//!
//! A cell stays text, since `007` and `1,5` are not the numbers that they look like. An empty one is null.

mod row;
mod title;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use leat_core::secret::excerpt;
use leat_core::without_bom;

use self::row::{Row, rows};
use self::title::Evidence;
use crate::{Part, Place, SplitError};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The separator and the header are chosen by so many rows.
const SAMPLE_ROWS: usize = 50;

pub fn is_csv_type(content_type: &str) -> bool {
    // Windows calls a .csv file Excel's.
    let types = ["text/csv", "application/csv", "text/tab-separated-values", "application/vnd.ms-excel"];
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    types.iter().any(|known| known.eq_ignore_ascii_case(essence))
}

pub struct Csv<'a> {
    text: &'a str,
    separator: u8,
    /// How many rows with a value come before the first row of data: titles, and the header.
    skipped: usize,
    /// The first row is taken for the header, though it may be a title.
    may_have_title: bool,
    /// The header is typed as `id, name`, so the space after a separator is no part of a value.
    is_spaced: bool,
    /// Empty for a column that has no name.
    names: Vec<String>,
}

impl<'a> Csv<'a> {
    /// Finds the separator and the header row.
    pub fn new(text: &'a str) -> Result<Self, SplitError> {
        let text = without_bom(text);
        let candidates = match text.trim_start_matches('"').as_bytes() {
            // Excel's way to name the separator. That line is then passed over, as a title is.
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'"' | b'\r' | b'\n', ..] => vec![*separator],
            _ => SEPARATORS.to_vec(),
        };
        let readings = candidates.into_iter().map(|separator| Self::with_separator(text, separator));
        let mut readings: Vec<_> = readings.map(|(csv, fitting)| (csv.rank(fitting), csv)).collect();
        readings.sort_by_key(|(rank, _)| Reverse(*rank));
        if let [(best, one), (next, other), ..] = &readings[..]
            && best == next
            && one.columns() > 1
        {
            let (one, other) = (char::from(one.separator), char::from(other.separator));
            let cause = format!("the separator may be {one:?} or {other:?}; name it in a first line such as sep={one}");
            return Err(SplitError { place: Place::Line(1), cause });
        }
        let (_, csv) = readings.swap_remove(0);
        csv.check_header().map(|()| csv)
    }

    /// How many have a name.
    pub fn columns(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    pub fn rows(self) -> impl Iterator<Item = Result<Part<'a>, SplitError>> {
        let labels = self.labels();
        rows(self.text, self.separator).skip(self.skipped).map(move |row| match self.to_json(&labels, &row) {
            Ok(json) => Ok((row.place, json.into())),
            Err(cause) => Err(SplitError { place: row.place, cause }),
        })
    }

    /// For a file that is read in pieces, of which this text is the first. Also gives where its rows of data begin.
    pub fn into_header(self) -> (CsvHeader, usize) {
        let data_start =
            rows(self.text, self.separator).nth(self.skipped - 1).map_or(self.text.len(), |row| row.range.end);
        (CsvHeader { labels: self.labels(), csv: Csv { text: "", names: self.names, ..self } }, data_start)
    }

    fn labels(&self) -> Vec<String> {
        self.names.iter().map(|name| quoted(name) + ":").collect()
    }

    fn to_json(&self, labels: &[String], row: &Row) -> Result<String, String> {
        self.check(row)?;
        let named = self.names.iter().zip(labels).zip(&row.cells).filter(|((name, _), _)| !name.is_empty());
        let value = |cell: &str| match cell.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(cell) {
            "" => "null".to_owned(),
            text => quoted(text),
        };
        let fields: Vec<_> = named.map(|((_, label), cell)| label.clone() + &value(cell)).collect();
        Ok(format!("{{{}}}", fields.join(",")))
    }

    /// Also says how many of the first rows of data fit the header, and how many do not.
    fn with_separator(text: &'a str, separator: u8) -> (Self, (usize, usize)) {
        let names_separator = text.get(..5).is_some_and(|start| start.to_ascii_lowercase().contains("sep="));
        let first = usize::from(names_separator);
        let sample: Vec<_> = rows(text, separator).skip(first).take(SAMPLE_ROWS).collect();
        let below_title = |at: usize| Some((at, title::evidence(&sample, at)?));
        let (sure, doubtful): (Vec<_>, Vec<_>) =
            (1..sample.len()).filter_map(below_title).partition(|(_, evidence)| *evidence == Evidence::Enough);
        let reading = |header: usize| {
            let names = sample.get(header).into_iter().flat_map(|row| &row.cells).map(|name| name.trim().to_owned());
            let (skipped, may_have_title) = (first + header + 1, header == 0 && !doubtful.is_empty());
            let is_spaced = sample
                .get(header)
                .is_some_and(|row| row.cells.len() > 1 && row.cells.iter().skip(1).all(|name| name.starts_with(' ')));
            let csv = Self { text, separator, skipped, may_have_title, is_spaced, names: names.collect() };
            let (fitting, others): (Vec<_>, Vec<_>) =
                sample.iter().skip(header + 1).partition(|row| csv.check(row).is_ok());
            (csv, (fitting.len(), others.len()))
        };
        let mut readings = [0].into_iter().chain(sure.iter().map(|(at, _)| *at)).map(reading);
        // If none fits, the error is that of the row which does not fit the likeliest header.
        let likeliest = sure.first().filter(|_| sample[0].filled() == 1).map_or(0, |(at, _)| *at);
        readings.find(|(_, (_, misfits))| *misfits == 0).unwrap_or_else(|| reading(likeliest))
    }

    /// Greater is likelier. Any text can be read as one column, so that comes after a table that mostly fits.
    fn rank(&self, (fitting, misfits): (usize, usize)) -> (bool, bool, Reverse<usize>, usize) {
        let is_likely = self.may_have_title || self.names.len() > 1 && (fitting >= misfits || self.skipped == 1);
        (is_likely, misfits == 0, Reverse(self.skipped), self.columns())
    }

    fn check_header(&self) -> Result<(), SplitError> {
        let Some(header) = rows(self.text, self.separator).nth(self.skipped - 1) else { return Ok(()) };
        let (mut seen, mut names) = (HashSet::new(), self.names.iter().filter(|name| !name.is_empty()));
        // Years are the only numbers that often name columns.
        let is_data = |name: &&String| {
            name.bytes().any(|byte| byte.is_ascii_digit())
                && name.parse::<f64>().is_ok()
                && !name.parse().is_ok_and(|year: u16| (1900..2200).contains(&year))
        };
        let cause = if let Some(fault) = header.wrong_quote {
            fault.to_owned()
        } else if !self.text.contains(['\n', '\r']) {
            "there is only one line, and CSV needs a header and rows. With curl use --data-binary, as -d joins lines"
                .into()
        } else if let Some(twice) = names.clone().find(|name| !seen.insert(*name)) {
            format!("the header row has {:?} twice; give each column a name of its own", excerpt(twice, 60))
        } else if let Some(number) = names.find(is_data) {
            format!("the first row has the number {:?}; add a header row that names the columns", excerpt(number, 60))
        } else {
            return Ok(());
        };
        Err(SplitError { place: header.place, cause })
    }

    fn check(&self, Row { cells, wrong_quote, .. }: &Row) -> Result<(), String> {
        let is_unnamed = |(at, cell): &(usize, &str)| {
            !cell.trim().is_empty() && self.names.get(*at).is_none_or(|name| name.is_empty())
        };
        let needed = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if let Some(fault) = wrong_quote {
            Err((*fault).to_owned())
        } else if self.is_spaced && cells.iter().any(|cell| cell.starts_with(" \"")) {
            Err("a space comes before a quote, which then opens no cell; remove the space".to_owned())
        } else if let Some((at, _)) = cells.iter().enumerate().find(is_unnamed) {
            Err(format!(
                "column {} has a value and no name in the header row. Name it, or put a value that holds {:?} in quotes{}",
                at + 1,
                char::from(self.separator),
                if self.may_have_title { ". If the first row is a title, put a blank row after it" } else { "" }
            ))
        } else if cells.len() < needed {
            Err(format!("the row has {} of the header's {needed} cells; complete it, or remove it", cells.len()))
        } else {
            Ok(())
        }
    }
}

pub struct CsvHeader {
    csv: Csv<'static>,
    labels: Vec<String>,
}

impl CsvHeader {
    /// Each row of a piece that starts with a row: where it is, and its JSON or its fault. A row whose quote is still open
    /// at the end of the piece is left out.
    pub fn rows<'a>(&'a self, piece: &'a str) -> impl Iterator<Item = (Range<usize>, Result<String, String>)> {
        let closed = rows(piece, self.csv.separator).take_while(|row| row.wrong_quote != Some(row::NEVER_CLOSED));
        closed.map(|row| (row.range.clone(), self.csv.to_json(&self.labels, &row)))
    }

    /// Whether the piece has no row, not even one that is unfinished.
    pub fn is_blank(&self, piece: &str) -> bool {
        rows(piece, self.csv.separator).next().is_none()
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Result<Vec<String>, String> {
        let rows = Csv::new(text).and_then(|csv| csv.rows().map(|row| row.map(|(_, json)| json.into())).collect());
        rows.map_err(|error| error.to_string())
    }

    #[test]
    fn a_table_is_the_same_however_a_spreadsheet_has_saved_it() {
        let cells = ["007", "1,5", "a;b", "say \"hi\"", "two\nlines", "", "é", "x|y"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let table: Vec<_> = (0..random.usize(1..5))
                .map(|_| ["1", random.choice(cells).unwrap(), random.choice(cells).unwrap()])
                .collect();
            let separator = random.choice([",", ";", "\t", "|"]).unwrap();
            let (end, padding) = (random.choice(["\n", "\r\n", "\r"]).unwrap(), separator.repeat(random.usize(..2)));
            let quote = |cell: &str| match cell.contains(['"', '\n']) || cell.contains(separator) {
                true => format!("\"{}\"", cell.replace('"', "\"\"")),
                false => cell.to_owned(),
            };
            let (named, blank) = (format!("sep={separator}{end}"), separator.repeat(2) + end);
            let (title, note) =
                (format!("Orders{end}{end}"), format!("Orders{blank}Day{separator}Monday{separator}{end}"));
            let mut text = random.choice(["", "\u{feff}", &named, &title, &note, &blank]).unwrap().to_owned();
            for row in [["id", " name", "note"]].iter().chain(&table) {
                text +=
                    &(row.map(quote).join(separator) + &padding + end + random.choice(["", "", end, &blank]).unwrap());
            }
            let value = |cell: &str| if cell.is_empty() { "null".to_owned() } else { quoted(cell) };
            let expected =
                table.iter().map(|[_, a, b]| format!(r#"{{"id":"1","name":{},"note":{}}}"#, value(a), value(b)));
            assert_eq!(split(&text), Ok(expected.collect()), "{text:?}");
        }
        assert_eq!(split("name\nAda\n\"Doe, J\"").unwrap(), [r#"{"name":"Ada"}"#, r#"{"name":"Doe, J"}"#]);
        for typed in ["a, b\nx, y", "# Exported today\n# By hand\na,b\nx,y"] {
            assert_eq!(split(typed).unwrap(), [r#"{"a":"x","b":"y"}"#]);
        }
        assert_eq!([split(""), split("a,b\n")], [Ok(Vec::new()), Ok(Vec::new())]);
    }

    #[test]
    fn a_table_of_words_with_wrong_rows_is_refused_or_else_loses_none() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let (count, width, mut words) = (random.usize(2..7), random.usize(2..4), ('a'..='z').map(String::from));
            let mut row = |at: usize| {
                let width = if at == 0 { width } else { random.usize(1..5) };
                words.by_ref().take(width).collect::<Vec<_>>().join(",")
            };
            let text = (0..count).map(&mut row).collect::<Vec<_>>().join("\n");
            assert!(split(&text).ok().is_none_or(|rows| rows.len() == count - 1), "{text:?}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused_by_its_line() {
        for (text, start) in [
            ("a,b\r\n1,2\r\n\r\n3,4,5", "line 4: column 3 has a value and no name"),
            ("a,b\n1,2,3", "line 2: column 3"),
            ("a,b\n1,2,3\n4,5,6", "line 2: column 3"),
            ("a,b,c\n1,2,3\nTotal", "line 3: the row has 1 of"),
            ("Report\na,b\n1,2\n3", "line 4: the row has 1 of"),
            ("a,b\n1,\"open\n2,x\n", "line 2: a quote opens"),
            ("a, b\n1, \"x\"", "line 2: a space comes before a quote"),
            ("a,a\n1,2", "line 1: the header row has \"a\" twice"),
            ("ann,5\nbob,7", "line 1: the first row has the number"),
            ("a,b1,23,4", "line 1: there is only one line"),
            ("a,b\n\"x\\\"y\",2", "line 2: a cell goes on after its closing quote"),
            ("id,,\n1,a,x\n2,b,y", "line 2: column 2"),
            (",name,city\na,ann,oslo\nb,bob,rome\nc,cy,bern", "line 2: column 1"),
            ("name,city\nann,oslo\nbob,rome,it\ncy,bern,5", "line 3: column 3"),
            ("name\nAnn\nSmith, J\nDoe, K", "line 3: column 2"),
            ("tags\na|b\nc|d", "line 2: column 2"),
            ("a,b;c\n1,2;3", "line 1: the separator may be"),
        ] {
            assert!(split(text).is_err_and(|error| error.starts_with(start)), "{text:?}: {:?}", split(text));
        }
    }
}
