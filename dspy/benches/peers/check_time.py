"""CPU time of `cargo check` for 200 signatures and 200 tools, beside plain serde and schemars.

python3 dspy/benches/peers/check_time.py [ROUNDS]

Only the two generated crates are timed. Set CARGO_TARGET_DIR to reuse built dependencies.
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

COUNT = 200
ROOT = Path(__file__).resolve().parents[3]

WITH_DSPY = """
#[dspy::signature]
pub enum KindN { Bug, Feature, Question }

/// Triage the ticket.
#[dspy::signature]
pub struct TriageN {
    #[input] ticket: String,
    #[input] history: Vec<String>,
    #[output] kind: KindN,
    /// How sure the answer is.
    #[output(min = 0.0, max = 1.0)] confidence: f64,
    #[output] team: Option<String>,
}

/// Look up a ticket.
#[dspy::tool]
pub async fn look_upN(
    /// Words to search for.
    query: String,
    limit: u32,
) -> String { format!("{query} {limit}") }
"""

PLAIN = """
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KindN { Bug, Feature, Question }

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriageNInput { pub ticket: String, pub history: Vec<String> }

/// Triage the ticket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriageNOutput {
    pub kind: KindN,
    /// How sure the answer is.
    #[schemars(range(min = 0.0, max = 1.0))] pub confidence: f64,
    pub team: Option<String>,
}

/// Look up a ticket.
#[derive(Deserialize, JsonSchema)]
pub struct LookUpN {
    /// Words to search for.
    pub query: String,
    pub limit: u32,
}

pub async fn look_upN(LookUpN { query, limit }: LookUpN) -> String { format!("{query} {limit}") }
"""

# The same dependencies for both, so that they are built once.
MANIFEST = """
[package]
name = "{name}"
edition = "2024"

[dependencies]
dspy = {{ path = '{root}/dspy' }}
schemars = "1"
serde = "1"
"""


def write_crate(folder, header, template):
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text(MANIFEST.format(name=folder.name, root=ROOT))
    items = (template.replace("N", str(at)) for at in range(COUNT))
    (folder / "src/lib.rs").write_text(header + "".join(items))


def cargo_check(folder, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["cargo", "check", "--quiet", *arguments], cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(rounds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "Cargo.toml").write_text(
            '[workspace]\nmembers = ["plain", "typed"]\nresolver = "3"\n'
            "[profile.dev]\ndebug = false\n"
            "[profile.dev.package]\nplain.incremental = false\ntyped.incremental = false\n"
        )
        shutil.copy(ROOT / "Cargo.lock", folder)
        imports = "use schemars::JsonSchema;\nuse serde::{Deserialize, Serialize};\n"
        write_crate(folder / "plain", imports, PLAIN)
        write_crate(folder / "typed", "", WITH_DSPY)
        cargo_check(folder, "--package", "dspy")

        seconds = {"plain": [], "typed": []}
        for _ in range(rounds):
            for crate, samples in seconds.items():
                os.utime(folder / crate / "src/lib.rs")
                samples.append(cargo_check(folder, "--package", crate))
                print(f"{crate}: {samples[-1]:.2f} s", file=sys.stderr)
    plain, typed = map(statistics.median, seconds.values())
    # By round, as the machine's speed may drift between them.
    ratio = statistics.median(ours / theirs for theirs, ours in zip(*seconds.values()))
    print("| Plain derives | dspy | Ratio |\n|--:|--:|--:|")
    print(f"| {plain:.1f} s | {typed:.1f} s | {ratio:.2f}x |")


main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
