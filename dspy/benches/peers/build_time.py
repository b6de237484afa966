"""Crates and CPU time of a cold build with an empty `main`, beside bare reqwest and serde.

python3 dspy/benches/peers/build_time.py
"""

import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TOKIO = 'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }\n'
DEPENDENCIES = {
    "bare": 'reqwest = { version = "0.13", features = ["json"] }\n'
    'serde = { version = "1", features = ["derive"] }\nserde_json = "1"\n',
    "dspy, no default features": f'dspy = {{ path = "{ROOT / "dspy"}", default-features = false }}\n',
    "dspy": f'dspy = {{ path = "{ROOT / "dspy"}" }}\n',
}


def cargo(folder, *arguments):
    """The command's output, and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(["cargo", "--quiet", *arguments], cwd=folder, check=True, stdout=subprocess.PIPE)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done.stdout.decode(), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(dependencies):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "src").mkdir()
        (folder / "src/main.rs").write_text("fn main() {}\n")
        package = '[package]\nname = "app"\nedition = "2024"\n[dependencies]\n'
        (folder / "Cargo.toml").write_text(package + TOKIO + dependencies)
        shutil.copy(ROOT / "Cargo.lock", folder)
        tree, _ = cargo(folder, "tree", "--edges=normal,build", "--prefix=none")
        crates = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
        profiles = ("--profile=dev", "--profile=release")
        builds = [cargo(folder, "build", "--target-dir=target", profile) for profile in profiles]
        return len(crates), *(seconds for _, seconds in builds)


print("| Client | Crates | Dev, CPU s | Release, CPU s |\n|---|--:|--:|--:|")
for client, dependencies in DEPENDENCIES.items():
    crates, dev, release = measure(dependencies)
    print(f"| {client} | {crates} | {dev:.0f} | {release:.0f} |", flush=True)
