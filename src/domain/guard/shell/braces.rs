//! Brace expansion.

use tree_sitter::Node;

use super::{EvalResult, ShellEvaluator, get_children, get_node_text};
use crate::domain::guard::UNKNOWN_VALUE;

/// A character of a word. Only an unquoted one can be part of a brace expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WordCharacter {
    Unquoted(char),
    Quoted(char),
}
use WordCharacter::{Quoted, Unquoted};

type Word = Vec<WordCharacter>;

impl ShellEvaluator<'_> {
    /// Returns the words that the concatenation or brace expression `node` expands to.
    pub(super) fn expand_braces(&mut self, node: Node, source: &str) -> EvalResult<Vec<String>> {
        let mut word = Word::new();
        for piece in if node.kind() == "concatenation" { get_children(node) } else { vec![node] } {
            match piece.kind() {
                "word" | "brace_expression" => word.extend(parse_unquoted(get_node_text(piece, source))),
                _ => word.extend(self.expand_word(piece, source)?.chars().map(Quoted)),
            }
        }
        let (mut pending_words, mut expanded_words) = (vec![word], Vec::new());
        while let Some(word) = pending_words.pop() {
            self.consume_fuel(word.len())?;
            let Some((start, end, alternatives)) = find_brace_expression(&word) else {
                expanded_words.extend((!word.is_empty()).then(|| self.expand_tilde(&word)));
                continue;
            };
            for alternative in alternatives.iter().rev() {
                self.consume_fuel(word.len())?;
                pending_words.push([&word[..start], alternative, &word[end + 1..]].concat());
            }
        }
        Ok(expanded_words)
    }

    fn expand_tilde(&self, word: &[WordCharacter]) -> String {
        match word {
            [Unquoted('~')] | [Unquoted('~'), Unquoted('/'), ..] => {
                format!("{}{}", self.policy.user_home.display(), to_text(&word[1..]))
            }
            [Unquoted('~'), ..] => UNKNOWN_VALUE.into(),
            _ => to_text(word),
        }
    }
}

fn parse_unquoted(text: &str) -> Word {
    let mut characters = text.chars();
    let parse_next = || match characters.next()? {
        '\\' => characters.next().map(Quoted),
        character => Some(Unquoted(character)),
    };
    std::iter::from_fn(parse_next).collect()
}

fn to_text(word: &[WordCharacter]) -> String {
    word.iter().map(|(Unquoted(character) | Quoted(character))| character).collect()
}

/// Returns the indexes of the braces of the first innermost expression in `word`, and its alternatives.
fn find_brace_expression(word: &[WordCharacter]) -> Option<(usize, usize, Vec<Word>)> {
    let mut start_index = None;
    word.iter().enumerate().find_map(|(index, character)| match character {
        Unquoted('{') => {
            start_index = Some(index);
            None
        }
        Unquoted('}') => {
            let start = start_index.take()?;
            Some((start, index, list_alternatives(&word[start + 1..index])?))
        }
        _ => None,
    })
}

/// A numeric sequence can be arbitrarily long, so its two bounds represent it.
fn list_alternatives(body: &[WordCharacter]) -> Option<Vec<Word>> {
    if body.contains(&Unquoted(',')) {
        return Some(body.split(|character| *character == Unquoted(',')).map(Vec::from).collect());
    }
    if let [Unquoted(first), Unquoted('.'), Unquoted('.'), Unquoted(last)] = *body
        && first.is_ascii_alphabetic()
        && last.is_ascii_alphabetic()
    {
        return Some((first.min(last)..=first.max(last)).map(|letter| vec![Quoted(letter)]).collect());
    }
    let text = to_text(body);
    let numbers: Vec<_> = text.split("..").collect();
    let is_sequence = matches!(numbers.len(), 2 | 3) && numbers.iter().all(|number| number.parse::<i64>().is_ok());
    is_sequence.then(|| numbers[..2].iter().map(|bound| bound.chars().map(Quoted).collect()).collect())
}
