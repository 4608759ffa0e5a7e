//! The crate's one error type.

use std::ops::Range;

use kflame_kernel::printable;

use crate::ir::EmitError;

/// A range of bytes in an expression's text.
pub(crate) type Span = Range<usize>;

/// The most characters quoted on either side of the start of the spot.
const EXCERPT: usize = 48;

/// A whole message for the user: the cause, the expression with the spot marked, and hints.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.message())]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    site: Option<String>,
    cause: String,
    span: Option<Span>,
    text: Option<String>,
    hints: Vec<String>,
    mixed: bool,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        let cause = printable(&cause.into()).into_owned();
        Self(Box::new(Details {
            cause,
            ..Details::default()
        }))
    }

    pub(crate) fn at(span: &Span, cause: impl Into<String>) -> Self {
        let mut error = Self::new(cause);
        error.0.span = Some(span.clone());
        error
    }

    pub(crate) fn hint(mut self, hint: impl AsRef<str>) -> Self {
        self.0.hints.push(printable(hint.as_ref()).into_owned());
        self
    }

    pub(crate) fn hints(self, hints: impl IntoIterator<Item = String>) -> Self {
        hints.into_iter().fold(self, Self::hint)
    }

    pub(crate) fn closest(self, names: &[&str]) -> Self {
        self.hints((!names.is_empty()).then(|| format!("closest: {}", names.join(", "))))
    }

    /// Gives the text that the span lies in.
    pub(crate) fn within(mut self, text: &str) -> Self {
        self.0.text = Some(text.to_owned());
        self
    }

    pub(crate) fn on(mut self, site: &str) -> Self {
        self.0.site = Some(printable(site).into_owned());
        self
    }

    /// Marks the use of a tracepoint's argument among its record fields, or the reverse.
    pub(crate) fn mixed(mut self) -> Self {
        self.0.mixed = true;
        self
    }

    pub(crate) fn is_mixed(&self) -> bool {
        self.0.mixed
    }

    /// The cause alone, on one line, without the name of the function or tracepoint.
    pub fn summary(&self) -> &str {
        &self.0.cause
    }

    fn message(&self) -> String {
        let Details {
            site,
            cause,
            span,
            text,
            hints,
            ..
        } = &*self.0;
        let mut lines = vec![match site {
            Some(site) => format!("at `{site}`: {cause}"),
            None => cause.clone(),
        }];
        if let (Some(text), Some(span)) = (text, span) {
            lines.extend(excerpt(text, span));
        }
        lines.extend(hints.iter().cloned());
        lines.join("\n  ")
    }
}

/// The text around the span, and a line that marks it.
fn excerpt(text: &str, span: &Span) -> [String; 2] {
    let shown = |range: Span| -> Vec<char> {
        let part = text.get(range).unwrap_or_default();
        printable(&part.replace(['\n', '\t'], " "))
            .chars()
            .collect()
    };
    let (mut before, mut rest) = (shown(0..span.start), shown(span.start..text.len()));
    if before.len() > EXCERPT {
        before.splice(..before.len() - EXCERPT, ['.'; 3]);
    }
    if rest.len() > EXCERPT {
        rest.splice(EXCERPT.., ['.'; 3]);
    }
    let marks = "^".repeat(shown(span.clone()).len().clamp(1, EXCERPT));
    let indent = " ".repeat(before.len());
    let line = String::from_iter(before.into_iter().chain(rest));
    [format!("  {line}"), format!("  {indent}{marks}")]
}

impl From<kflame_kernel::Error> for Error {
    fn from(error: kflame_kernel::Error) -> Self {
        let message = error.to_string();
        let mut lines = message.lines().map(|line| line.trim().to_owned());
        Self::new(lines.next().unwrap_or_default()).hints(lines)
    }
}

impl From<EmitError> for Error {
    fn from(error: EmitError) -> Self {
        Self::new(error.to_string()).hint("use a simpler expression")
    }
}
