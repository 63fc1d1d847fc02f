//! Hadoop spells long flags with one dash. Its scripts work as they are.

use std::ffi::OsString;

use clap::CommandFactory;

use crate::Cli;

/// Hadoop's spellings that are not just a long flag's name.
const RENAMED: [(&str, &str); 5] = [
    ("skipTrash", "skip-trash"),
    ("skipcrccheck", "skip-crc-check"),
    ("log", "log-dir"),
    ("mapredSslConf", "ssl-config"),
    ("p", "p=rbugpct"),
];

/// Gives the flags of `distcp`, and `rm -skipTrash`, their second dash.
pub fn respell(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let takes_value = |word: &OsString| {
        ["--config", "--tenant", "--log-level"].iter().any(|option| word == option)
    };
    let is_command =
        |pair: &[OsString]| !takes_value(&pair[0]) && !pair[1].as_encoded_bytes().starts_with(b"-");
    let Some(position) = arguments.windows(2).position(is_command).map(|index| index + 1) else {
        return arguments;
    };
    let name = arguments[position].clone();
    if name != "distcp" && name != "rm" {
        return arguments;
    }
    let cli = Cli::command();
    let flags = cli.find_subcommand(&name).into_iter().flat_map(|command| command.get_arguments());
    let longs: Vec<_> = flags
        .flat_map(|flag| {
            flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten())
        })
        .collect();
    for argument in arguments[position + 1..].iter_mut().take_while(|argument| *argument != "--") {
        let Some(word) = argument.to_str().and_then(|text| text.strip_prefix('-')) else {
            continue;
        };
        let renamed = RENAMED.iter().find(|(hadoop, _)| *hadoop == word).map(|(_, own)| *own);
        let long = match (renamed, word.strip_prefix('p')) {
            (Some(own), _) => own.to_owned(),
            _ if longs.contains(&word) => word.to_owned(),
            (_, Some(letters)) if name == "distcp" => format!("p={letters}"),
            _ => continue,
        };
        *argument = format!("--{long}").into();
    }
    arguments
}
