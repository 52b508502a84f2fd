//! Text, and whether cloud-init may evaluate Jinja in it.

use std::ops::Range;

/// A string in a cloud-config.
///
/// cloud-init runs the whole document through Jinja before it parses the YAML, so `{{`, `{%` and
/// `{#` mean something everywhere, even in a password. Each string therefore says which it is.
/// Plain strings convert to [`Text::Literal`]: being live is always asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Text {
    /// Reaches the machine unchanged. For anything from a Secret, and any other data.
    Literal(String),
    /// Its Jinja tags are evaluated on the machine. For commands and files that a user wrote.
    /// An opening that is never closed, such as the `{#` in `${#list[@]}`, stays as it is.
    Live(String),
}

impl Text {
    pub fn literal(text: impl Into<String>) -> Self {
        Self::Literal(text.into())
    }

    pub fn live(text: impl Into<String>) -> Self {
        Self::Live(text.into())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Literal(text) | Self::Live(text) => text,
        }
    }

    /// Where the tags are that Jinja must see, in order.
    pub(crate) fn tags(&self) -> Vec<Range<usize>> {
        let Self::Live(text) = self else { return Vec::new() };
        let mut tags: Vec<Range<usize>> = Vec::new();
        // Remembered, so that text full of unclosed openings is not searched again for each.
        let mut missing = Vec::new();
        for (start, closer) in openings(text) {
            if tags.last().is_some_and(|tag| start < tag.end) || missing.contains(&closer) {
                continue;
            }
            match text[start + 2..].find(closer) {
                Some(length) => tags.push(start..start + length + 4),
                None => missing.push(closer),
            }
        }
        tags
    }
}

/// Each place where Jinja would open a tag, with the text that would close it.
pub(crate) fn openings(text: &str) -> impl Iterator<Item = (usize, &'static str)> {
    text.as_bytes().windows(2).enumerate().filter_map(|(start, pair)| match pair {
        b"{{" => Some((start, "}}")),
        b"{%" => Some((start, "%}")),
        b"{#" => Some((start, "#}")),
        _ => None,
    })
}

impl Default for Text {
    fn default() -> Self {
        Self::Literal(String::new())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::Literal(text)
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        Self::literal(text)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::literal(text)
    }
}
