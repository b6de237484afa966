use crate::error::{Error, Result};
use crate::eval::stop::{SILENCE, SILENT_IN_A_ROW, is_unanswered, stopped_by};

/// The errors of the latest pieces of work, for as long as none of them got a reply.
#[derive(Default)]
pub(super) struct Silence(Vec<Error>);

impl Silence {
    pub fn note(&mut self, error: Option<&Error>) {
        match error.filter(|error| is_unanswered(error)) {
            Some(error) => self.0.push(error.clone()),
            None => self.0.clear(),
        }
    }

    /// Fails once it is too long to be the doing of those examples.
    pub fn check(&self) -> Result<()> {
        self.0.get(SILENT_IN_A_ROW - 1).map_or(Ok(()), |error| Err(stopped_by(SILENCE, error)))
    }
}
