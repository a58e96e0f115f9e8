use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;

use crate::apps::BUILT_IN;
use crate::error::Error;
use crate::{output, passed_on};

#[derive(clap::Args)]
#[command(after_help = "Load them as the shell starts:\n  \
    source <(leat completions bash)    in ~/.bashrc\n  \
    source <(leat completions zsh)     in ~/.zshrc\n  \
    leat completions fish | source     in ~/.config/fish/config.fish")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Arguments {
    pub fn run(self) -> Result<(), Error> {
        let command = crate::Command::command().mut_subcommands(with_passed_on);
        let mut command = command.mut_subcommand("app", |app| app.mut_subcommands(with_app_names));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "leat", &mut script);
        Ok(output::write(&script)?)
    }
}

/// Clap does not know these options, as they are taken out before it parses.
fn with_passed_on(command: Command) -> Command {
    let options = passed_on::taken_by(command.get_name());
    let options = options.map(|option| Arg::new(option.name).long(option.name).help(option.help).global(true));
    if passed_on::TAKERS.contains(&command.get_name()) { command.args(options) } else { command }
}

fn with_app_names(command: Command) -> Command {
    let names = || PossibleValuesParser::new(BUILT_IN.apps.iter().map(|app| app.name));
    command.mut_args(|argument| if argument.get_id() == "name" { argument.value_parser(names()) } else { argument })
}
