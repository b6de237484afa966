//! Watches a random few of a cascade's calls for drift, with a CUSUM test.

use super::escalation::Escalation;
use crate::program::learned::Certified;
use crate::record::Reference;

/// The test is quickest to notice disagreement at this many times the rate that is allowed.
const DRIFT_FACTOR: f64 = 3.0;
/// The likelihood ratio that counts as drift. While the promise holds, a false alarm takes more
/// audits than this on average.
const ALARM: f64 = 100_000.0;

/// What a [`Cascade`](super::Cascade)'s audit has found.
///
/// A few calls are drawn at random. Where the cheap stage answers one, the next stage is asked too.
/// Once they clearly disagree more than the guarantee allows, the cheap stage is no longer trusted
/// and a warning is logged. Calibrate again, on recent inputs, to trust it again.
///
/// The test is for large drift. At 95% agreement, it needs about 160 drawn calls to detect
/// disagreement of 15%, and rarely detects less than 10%. It starts afresh in each process. An
/// abstaining cascade has no next stage, and so no audit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// The calls that were drawn, whichever stage answered them.
    pub calls: usize,
    /// Those where the cheap stage was sure, and the next stage disagreed.
    pub disagreements: usize,
    /// Whether the inputs or the models have drifted from those of the certificate.
    pub has_drifted: bool,
}

pub(super) struct Auditor {
    /// The certificate that the findings are about.
    certified: Option<Certified>,
    findings: Audit,
    /// The logarithm of the likelihood ratio of drift, since it was last below 1.
    evidence: f64,
    random: fastrand::Rng,
    has_warned: bool,
}

impl Default for Auditor {
    // The seed is fixed, so that a test or a replay audits the same calls each time.
    fn default() -> Self {
        let random = fastrand::Rng::with_seed(0);
        Self {
            certified: None,
            findings: Audit::default(),
            evidence: 0.0,
            random,
            has_warned: false,
        }
    }
}

impl Auditor {
    pub fn findings(&self, certified: Option<&Certified>) -> Audit {
        if self.certified.as_ref() == certified { self.findings } else { Audit::default() }
    }

    pub fn has_drifted(&self, certified: &Certified) -> bool {
        self.findings(Some(certified)).has_drifted
    }

    pub fn draws(&mut self, rate: f64) -> bool {
        self.random.f64() < rate
    }

    pub fn record(&mut self, certified: &Certified, disagrees: bool) {
        if self.certified.as_ref() != Some(certified) {
            self.certified = Some(certified.clone());
            self.findings = Audit::default();
            self.evidence = 0.0;
        }
        let guarantee = certified.certificate.guarantee;
        let allowed = match guarantee.reference {
            Reference::LastModule => guarantee.slack(),
            // Two stages that are both accurate enough may be wrong on different inputs.
            Reference::Labels => (2.0 * guarantee.slack()).min(guarantee.slack().midpoint(1.0)),
        };
        let drifted = (DRIFT_FACTOR * allowed).min(allowed.midpoint(1.0));
        let ratio = if disagrees { drifted / allowed } else { (1.0 - drifted) / (1.0 - allowed) };
        self.evidence = self.evidence.max(0.0) + ratio.ln();
        self.findings.calls += 1;
        self.findings.disagreements += usize::from(disagrees);
        if self.evidence >= ALARM.ln() && !self.findings.has_drifted {
            self.findings.has_drifted = true;
            tracing::warn!(target: "dspy", "{}", Escalation::Drifted.message());
        }
    }

    /// Logs a fault of the cascade's setup, which would otherwise be repeated on every call.
    pub fn warn_once(&mut self, reason: Escalation) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(target: "dspy", "{}", reason.message());
        }
    }
}
