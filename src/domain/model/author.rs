//! The author of a commit.

use super::validated_string::validated_string;

validated_string!(
    /// "Name <email>".
    Author,
    "\"Name <email>\"",
    |author| parse_author(author).is_some()
);

fn parse_author(author: &str) -> Option<(&str, &str)> {
    let (name, email) = author.strip_suffix('>')?.split_once('<')?;
    (!name.trim().is_empty() && email.contains('@')).then(|| (name.trim(), email.trim()))
}

impl Author {
    pub fn name_and_email(&self) -> (&str, &str) {
        parse_author(self).expect("Author is validated on construction")
    }
}
