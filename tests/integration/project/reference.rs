use clap::{Command, CommandFactory};
use loop_tick::cli::{LoopCli, LoopTickCli};

/// Appends the heading, description, usage and argument table of `command` and its subcommands to `page`.
fn append_command_reference(command: &mut Command, page: &mut String) {
    let name = command.get_bin_name().unwrap_or(command.get_name()).to_owned();
    let is_top_level = !name.contains(' ');
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let usage = command.render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n    ");
    *page += &format!(
        "\n{} `{name}`\n\n{}.\n\n    {usage}\n",
        if is_top_level { "##" } else { "###" },
        about.trim_end_matches('.')
    );
    let is_visible = |argument: &&clap::Arg| {
        !argument.is_hide_set()
            && !["help", "version"].contains(&argument.get_id().as_str())
            && (is_top_level || !argument.is_global_set())
    };
    for (index, argument) in command.get_arguments().filter(is_visible).enumerate() {
        let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        assert!(!help.is_empty(), "`{name} {argument}` has no help");
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if argument.get_action().takes_values() && !values.is_empty() {
            help += &format!(" ({})", values.join(", "));
        }
        let heading = if index == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" };
        *page += &format!("{heading}| `{argument}` | {} |\n", help.trim().replace('|', "\\|"));
    }
    let subcommands =
        command.get_subcommands_mut().filter(|subcommand| !subcommand.is_hide_set() && subcommand.get_name() != "help");
    subcommands.for_each(|subcommand| append_command_reference(subcommand, page));
}

#[test]
fn command_reference_is_up_to_date() {
    let mut page = "# Commands\n\nGenerated from the code, by `UPDATE=1 cargo test`.\n".to_owned();
    for mut command in [LoopTickCli::command(), LoopCli::command()] {
        command.build();
        append_command_reference(&mut command, &mut page);
    }
    super::assert_generated("docs/commands.md", &page);
}
