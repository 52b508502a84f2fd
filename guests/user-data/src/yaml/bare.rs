//! Unquoted words, and the types that YAML 1.2 gives them.

use super::{Map, Yaml};

/// An unquoted word such as `0640`, `yes` or `2026-01-01`. Parsers disagree on its type, so it is
/// written out as it came and its reader decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bare(pub(super) String);

impl Bare {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A leading zero means octal, as it does to Go's parser.
    pub(crate) fn as_integer(&self) -> Option<i64> {
        let word = self.number()?;
        let (sign, word) = word.split_at(usize::from(word.starts_with(['+', '-'])));
        let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
            .into_iter()
            .find_map(|(prefix, radix)| Some((word.strip_prefix(prefix)?, radix)));
        let (digits, radix) = prefixed.unwrap_or((word, if word.starts_with('0') { 8 } else { 10 }));
        i64::from_str_radix(&[sign, digits].concat(), radix).ok()
    }

    /// The word without the underscores that may group its digits.
    fn number(&self) -> Option<String> {
        (!self.0.starts_with('_')).then(|| self.0.replace('_', ""))
    }

    fn resolve(self) -> Yaml {
        const KEPT: [&str; 6] = ["true", "false", ".inf", "+.inf", "-.inf", ".nan"];
        let is_date =
            self.0.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok());
        if is_date || KEPT.iter().any(|word| self.0.eq_ignore_ascii_case(word)) {
            return Yaml::Bare(self);
        }
        if let Some(integer) = self.as_integer() {
            return integer.into();
        }
        match self.number().and_then(|word| word.parse::<f64>().ok()).filter(|number| number.is_finite()) {
            Some(number) => Yaml::Bare(Self(number.to_string())),
            None => self.0.into(),
        }
    }
}

impl Yaml {
    /// Gives each unquoted word the meaning that Go's YAML 1.2 parser gives it. So `off` and `22:22`
    /// stay text, where cloud-init would see a boolean and a number.
    pub fn resolve(self) -> Self {
        match self {
            Self::Bare(word) => word.resolve(),
            Self::List(items) => Self::list(items.into_iter().map(Self::resolve)),
            Self::Map(map) => {
                Map(map.into_iter().map(|(key, value)| (key, value.resolve())).collect()).into()
            }
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::yaml::{Map, parse};

    #[test]
    fn a_resolved_word_means_the_same_to_a_yaml_1_1_parser() {
        #[rustfmt::skip]
        let words = [
            ("off", r#""off""#), ("Yes", r#""Yes""#), ("22:22", r#""22:22""#), ("nan", r#""nan""#),
            ("3.5.21", r#""3.5.21""#), ("_1", r#""_1""#), ("True", "True"), ("2026-01-01", "2026-01-01"),
            ("0644", "420"), ("0o644", "420"), ("-0x10", "-16"), ("1_000", "1000"), ("1e3", "1000"),
            ("1.50", "1.5"), ("-.inf", "-.inf"),
        ];
        for (word, written) in words {
            let document = Map::from_iter([("a", parse(&format!("[{{b: {word}}}]")).unwrap().resolve())]);
            assert_eq!(document.render(), format!("a:\n  - b: {written}\n"));
        }
    }
}
