use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Lm;
use super::builder::EmbeddedName;
use crate::error::{Error, ErrorKind, Result};
use crate::util::files::io_error;
use crate::util::stored::{digest, sha256};

/// Names a LoRA adapter: a small change to the weights of an embedded model, in a folder in the
/// format of Python's PEFT library.
///
/// `Finetune` trains one. To use one from elsewhere, put it in a predictor's
/// [`Tuning`](crate::Tuning).
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let lm = Lm::new("local")?;
/// let mut program = Predict::<Qa>::new();
/// let mut state = program.state();
/// state.get_mut("self").unwrap().lora = Some(dspy::lm::Lora::open(&lm, "adapters/qa")?);
/// program.set_state(&state)?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lora {
    /// The checkpoint that it changes.
    model: String,
    folder: PathBuf,
    /// Of its two files, so that another adapter in its place is noticed.
    digest: String,
}

impl Lora {
    pub(crate) const CONFIG_FILE: &str = "adapter_config.json";
    pub(crate) const WEIGHTS_FILE: &str = "adapter_model.safetensors";

    /// The adapter in `folder`, for this model. The path is kept as it is given.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if the model is not an embedded one, and [`ErrorKind::Io`] if the
    /// folder lacks `adapter_config.json` or `adapter_model.safetensors`.
    pub fn open(lm: &Lm, folder: impl Into<PathBuf>) -> Result<Self> {
        let Some(name) = EmbeddedName::of(lm.model()) else {
            let message = format!("only a `local` model takes a LoRA adapter, not {}", lm.model());
            return Err(Error::new(ErrorKind::Config, message));
        };
        let folder = folder.into();
        Ok(Self { model: name.checkpoint.into(), digest: digest_of(&folder)?, folder })
    }

    /// The hub id or the folder of the model that it is for.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Its folder. Ship that with the saved program.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn is_for(&self, lm: &Lm) -> bool {
        EmbeddedName::of(lm.model()).is_some_and(|name| name.checkpoint == self.model)
    }

    #[cfg(feature = "local")]
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if digest_of(&self.folder)? == self.digest {
            return Ok(());
        }
        let message = format!(
            "the adapter in {} is not the one that this program was tuned with; put that one back, \
             or tune the program again",
            self.folder.display()
        );
        Err(Error::new(ErrorKind::Load, message))
    }
}

fn digest_of(folder: &Path) -> Result<String> {
    let of_file = |name| {
        let path = folder.join(name);
        let bytes =
            std::fs::read(&path).map_err(|cause| io_error("read the adapter", &path, cause))?;
        Ok::<_, Error>(sha256(bytes))
    };
    Ok(digest([of_file(Lora::CONFIG_FILE)?, of_file(Lora::WEIGHTS_FILE)?].concat()))
}
