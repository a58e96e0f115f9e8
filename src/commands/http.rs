use std::path::PathBuf;

use ureq::http::Request;

use crate::error::Error;
use crate::{client, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Post a body to an http app, and print the answer
    Post {
        /// Such as http://localhost:9000
        #[arg(long, value_name = "URL")]
        target: String,
        /// The body
        #[arg(long, required_unless_present = "file", conflicts_with = "file", allow_hyphen_values = true)]
        data: Option<String>,
        /// A file that holds the body
        #[arg(long)]
        file: Option<PathBuf>,
        #[arg(long, alias = "contentType", default_value = "text/plain", value_name = "TYPE")]
        content_type: String,
        /// A further header, as 'NAME: VALUE'
        #[arg(long, short = 'H')]
        header: Vec<String>,
    },
}

impl Command {
    pub fn run(self) -> Result<(), Error> {
        let Self::Post { target, data, file, content_type, header } = self;
        let body = match file {
            Some(path) => std::fs::read(&path)
                .map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))?,
            None => data.unwrap_or_default().into_bytes(),
        };
        let headers =
            header.iter().map(|header| header.split_once(':').map(|(name, value)| (name.trim(), value.trim())));
        let headers = headers.collect::<Option<Vec<_>>>();
        let mut headers = headers.ok_or_else(|| Error::Usage("write a --header as 'NAME: VALUE'".to_owned()))?;
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            headers.push(("content-type", &content_type));
        }
        let request = headers
            .into_iter()
            .fold(Request::post(client::with_scheme(&target)), |request, (name, value)| request.header(name, value));
        let request =
            request.body(body).map_err(|error| Error::Usage(format!("--target or a header is wrong: {error}")))?;
        let (status, text) = client::send(request).map_err(|error| format!("cannot post to --target: {error}"))?;
        let answer = format!("{status}\n{text}");
        if status.is_success() {
            Ok(output::line(answer.trim_end())?)
        } else {
            Err(answer.trim_end().to_owned().into())
        }
    }
}
