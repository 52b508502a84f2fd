//! A new plugin's name, and the forms that it takes in templates.

/// With `machinetemplatelist` after it, a name must still be a DNS label.
const LONGEST: usize = 44;
const TAKEN: [&str; 2] = ["capstan-capi", "capstan-sdk"];

/// Fit to be a plugin, a crate, the start of an API group and the start of a kind.
pub struct Name(String);

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error(
        "{0:?} cannot name a plugin: use up to {LONGEST} lower-case letters, digits and inner dashes, \
         and start with a letter"
    )]
    Malformed(String),
    #[error("{0} is the name of a crate that plugins depend on; choose another name")]
    Taken(String),
}

impl Name {
    pub fn new(text: &str) -> Result<Self, NameError> {
        let is_well_formed = text.len() <= LONGEST
            && text.starts_with(|first: char| first.is_ascii_lowercase())
            && !text.ends_with('-')
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        match text.to_owned() {
            text if !is_well_formed => Err(NameError::Malformed(text)),
            text if TAKEN.contains(&&*text) => Err(NameError::Taken(text)),
            text => Ok(Self(text)),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The stem of the file that cargo builds.
    pub fn as_crate(&self) -> String {
        self.0.replace('-', "_")
    }

    pub(super) fn fill(&self, template: &str) -> String {
        let words = self.0.split('-').filter_map(|word| word.split_at_checked(1));
        let camel_case: String = words.map(|(first, rest)| first.to_ascii_uppercase() + rest).collect();
        template
            .replace("{{name}}", &self.0)
            .replace("{{crate}}", &self.as_crate())
            .replace("{{Name}}", &camel_case)
            .replace("{{lower}}", &camel_case.to_ascii_lowercase())
    }
}
