//! The user's [`Reasoning`] as the effort or the budget that a model takes.

use crate::lm::Reasoning;

/// How a model is told how much to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Thinking {
    /// It is not known, so each API's usual efforts are sent.
    Unknown,
    /// It does not think.
    Never,
    /// With one of these efforts. It can be told not to think if [`Effort::None`] is among them.
    Efforts(&'static [Effort]),
    /// With a number of tokens.
    Budget {
        /// The smallest budget that it takes.
        least: u32,
        /// The largest.
        most: u32,
        /// Whether it can be told not to think.
        can_be_off: bool,
    },
}

/// An effort as the vendors' APIs name it, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// No thinking.
    None,
    /// `minimal`
    Minimal,
    /// `low`
    Low,
    /// `medium`
    Medium,
    /// `high`
    High,
    /// `xhigh`
    ExtraHigh,
    /// `max`
    Max,
}

impl Effort {
    pub(in crate::lm) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::ExtraHigh => "xhigh",
            Self::Max => "max",
        }
    }

    fn wanted_by(reasoning: Reasoning) -> Self {
        match reasoning {
            Reasoning::Off | Reasoning::Budget(0) => Self::None,
            Reasoning::Low | Reasoning::Budget(..=2048) => Self::Low,
            Reasoning::Medium | Reasoning::Budget(..=8192) => Self::Medium,
            Reasoning::High | Reasoning::Budget(_) => Self::High,
            Reasoning::Max => Self::Max,
        }
    }
}

impl Thinking {
    /// The effort to send, or `None` for a model that has no thinking to set.
    ///
    /// It is the least of the model's efforts that is as high as the wanted one, or else its
    /// highest. Where its efforts are not known, they are taken to go up to `usual_highest`.
    pub(in crate::lm) fn effort(
        self,
        reasoning: Reasoning,
        usual_highest: Effort,
    ) -> Option<Effort> {
        let wanted = Effort::wanted_by(reasoning);
        match self {
            Self::Never => None,
            Self::Efforts(efforts) => {
                let high_enough = efforts.iter().filter(|&&effort| effort >= wanted);
                high_enough.min().or(efforts.iter().max()).copied()
            }
            Self::Budget { can_be_off: false, .. } if wanted == Effort::None => Some(Effort::Low),
            Self::Unknown | Self::Budget { .. } => Some(wanted.min(usual_highest)),
        }
    }

    /// The budget to send, which is zero for no thinking, if the model takes a budget.
    pub(in crate::lm) fn budget(self, reasoning: Reasoning) -> Option<u32> {
        let Self::Budget { least, most, can_be_off } = self else { return None };
        Some(match reasoning.budget() {
            0 if can_be_off => 0,
            tokens => tokens.min(most).max(least),
        })
    }

    pub(super) fn can_be_off(self) -> bool {
        match self {
            Self::Unknown | Self::Never => true,
            Self::Efforts(efforts) => efforts.contains(&Effort::None),
            Self::Budget { can_be_off, .. } => can_be_off,
        }
    }

    /// Refuses a setting to which the model has nothing near.
    pub(super) fn check(self, reasoning: Reasoning) -> Result<(), &'static str> {
        let wants_thinking = reasoning.budget() > 0;
        match self.effort(reasoning, Effort::Max) {
            None | Some(Effort::None) if wants_thinking => {
                Err("this model does not think; leave `reasoning` unset")
            }
            Some(effort) if !wants_thinking && effort > Effort::Low => {
                Err("this model always thinks at length, so it cannot take `Reasoning::Off`")
            }
            _ => Ok(()),
        }
    }
}
