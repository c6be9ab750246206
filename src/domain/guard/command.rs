//! A simple shell command, and parsing of its arguments.

use std::path::{Component, Path, PathBuf};

/// Placeholder for a part of a word that is known only at run time, such as `$1`.
pub const UNKNOWN_VALUE: char = '\u{fffc}';

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SimpleCommand {
    /// The program and its arguments, unquoted.
    pub argv: Vec<String>,
    /// The targets of its output redirections.
    pub output_files: Vec<String>,
    /// The content of a here-document, or the text piped from `echo`.
    pub stdin: String,
    pub directory: PathBuf,
    /// True if another command in the list starts this one, as `env` and `bash -c` do.
    pub is_launched: bool,
}

impl SimpleCommand {
    /// The program name without its directory.
    pub fn program_name(&self) -> &str {
        let program = self.argv.first().map_or("", String::as_str);
        program.rsplit('/').next().unwrap_or(program).trim_end_matches(".exe")
    }

    pub fn arguments(&self) -> &[String] {
        self.argv.get(1..).unwrap_or_default()
    }

    pub(super) fn resolve_path(&self, word: &str) -> PathBuf {
        resolve_path(&self.directory, word)
    }
}

/// Resolves `word` against `directory` and removes `.` and `..`. The result is relative only if its prefix is unknown.
pub(super) fn resolve_path(directory: &Path, word: &str) -> PathBuf {
    if word.starts_with(UNKNOWN_VALUE) {
        return UNKNOWN_VALUE.to_string().into();
    }
    let mut path = PathBuf::new();
    for component in directory.join(word).components() {
        if component == Component::ParentDir {
            path.pop();
        } else {
            path.push(component);
        }
    }
    path
}

/// Arguments split into options and operands, following getopt conventions.
#[derive(Debug, Default)]
pub(super) struct ParsedArguments<'a> {
    /// `-rf` is two options; `--to=x` is one option with a value.
    options: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

impl<'a> ParsedArguments<'a> {
    /// `value_options` is a space-separated list of the options that take a value.
    pub fn parse(mut words: &'a [String], value_options: &str) -> Self {
        let mut parsed = Self::default();
        loop {
            let (remaining, has_terminator) = parsed.consume_options(words, value_options);
            if has_terminator || remaining.is_empty() {
                parsed.operands.extend(remaining.iter().map(String::as_str));
                return parsed;
            }
            parsed.operands.push(&remaining[0]);
            words = &remaining[1..];
        }
    }

    /// Parses the options before a subcommand. Also returns the words from the subcommand on.
    pub fn parse_leading(words: &'a [String], value_options: &str) -> (Self, &'a [String]) {
        let mut parsed = Self::default();
        let (remaining, _) = parsed.consume_options(words, value_options);
        (parsed, remaining)
    }

    /// Returns the remaining words, and whether `--` terminated the options.
    fn consume_options(&mut self, words: &'a [String], value_options: &str) -> (&'a [String], bool) {
        let mut remaining = words.iter();
        while let Some(word) = remaining.as_slice().first().filter(|word| word.starts_with('-') && *word != "-") {
            remaining.next();
            if word == "--" {
                return (remaining.as_slice(), true);
            }
            if word.starts_with("--") {
                let (name, value) = word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
                let value =
                    value.or_else(|| is_in_list(name, value_options).then(|| remaining.next()).flatten().map(|v| &**v));
                self.options.push((name.into(), value));
                continue;
            }
            for (index, letter) in word.char_indices().skip(1) {
                let name = format!("-{letter}");
                if is_in_list(&name, value_options) {
                    let attached_value = Some(&word[index + letter.len_utf8()..]).filter(|value| !value.is_empty());
                    self.options.push((name, attached_value.or_else(|| remaining.next().map(String::as_str))));
                    break;
                }
                self.options.push((name, None));
            }
        }
        (remaining.as_slice(), false)
    }

    pub fn has_option(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| is_in_list(name, names))
    }

    pub fn option_values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(name, _)| is_in_list(name, names)).filter_map(|(_, value)| *value)
    }

    pub fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }
}

/// Returns true if `word` is in the space-separated `list`.
pub(super) fn is_in_list(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
