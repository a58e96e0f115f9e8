//! The options that say where a database is, and as whom to log in.

use leat_core::options::{Kind, OptionError, OptionSpec, Options};

use crate::Address;

pub const URL: OptionSpec = OptionSpec::new(
    "url",
    Kind::Text,
    "The database: jdbc:postgresql://HOST/DB, jdbc:mysql://HOST/DB, jdbc:mariadb://HOST/DB or jdbc:sqlite:FILE.",
)
.aliases(&["spring.datasource.url"])
.required()
.secret();
pub const USERNAME: OptionSpec =
    OptionSpec::new("username", Kind::Text, "The database user, in place of one in the URL.")
        .aliases(&["spring.datasource.username"]);
pub const PASSWORD: OptionSpec =
    OptionSpec::new("password", Kind::Text, "That user's password.").aliases(&["spring.datasource.password"]).secret();

impl Address {
    pub fn of(options: &Options) -> Result<Self, OptionError> {
        // Of all that the URL holds, only its password stays secret.
        let mut address = options.require_secret::<Self>(&URL)?.expose().clone();
        // Deployments often set these to nothing, which must not hide what the URL says.
        address.user = options.get::<String>(&USERNAME)?.filter(|text| !text.is_empty()).or(address.user);
        address.password =
            options.secret::<String>(&PASSWORD)?.filter(|text| !text.expose().is_empty()).or(address.password);
        Ok(address)
    }
}
