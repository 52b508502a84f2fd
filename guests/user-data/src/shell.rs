//! Quoting for POSIX shells.

use std::borrow::Cow;

/// The word as a shell must be given it: as it is if it matches `[A-Za-z0-9_@%+=:,./-]+`, and
/// otherwise in single quotes.
pub fn quote(word: &str) -> Cow<'_, str> {
    let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte);
    if !word.is_empty() && word.bytes().all(safe) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// A command line of these words, each [quoted](quote).
pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn safe_words_are_left_bare() {
        assert_eq!(
            join(["v1.33.4+rke2r1", "https://a:1/b,c=d@e%f_-"]),
            "v1.33.4+rke2r1 https://a:1/b,c=d@e%f_-"
        );
    }

    #[test]
    fn a_real_shell_reads_quoted_words_back() {
        let words = ["", "a b", "it's", "$(echo no)", "`echo no`", "a\nb", "*", "~", "\\", "\"", "é;#"];
        let script = format!(r"printf '%s\0' {}", join(words));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
    }
}
