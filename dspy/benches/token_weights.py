"""Fits dspy/src/lm/pair_weights.txt, and prints how the estimate does on samples it has not seen.

    pip install numpy scipy tiktoken 'tokenizers<1'
    python dspy/benches/token_weights.py DATA_FOLDER

DATA_FOLDER has datasets/*/*.jsonl in English. Other languages come from the system's message
catalogues, and code from Python's library and the cargo registry, so the table varies a little
from one machine to the next.
"""

import base64, gettext, itertools, json, random, sys, sysconfig, uuid
from pathlib import Path

import numpy as np
import tiktoken
from scipy.optimize import linprog
from scipy.sparse import csr_matrix
from tokenizers import Tokenizer

CLASSES, SHARES, HEAVIEST, MARGIN = 32, 8, 15, 1.2
CAPITAL, DIGIT, SPACE, SYMBOL, WIDE, CONTROL = range(26, 32)
rng = random.Random(0)


def byte_class(byte):
    char = chr(byte)
    if byte > 127 or byte < 32:
        return WIDE if byte > 127 else CONTROL
    if char.isalpha():
        return byte - ord("a") if char.islower() else CAPITAL
    return DIGIT if char.isdigit() else SPACE if char == " " else SYMBOL


def samples(kind, pieces, most, separator=" "):
    text = ""
    for piece in pieces:
        text += piece + separator
        if len(text.encode()) >= 500:
            yield kind, text[:1500]
            text, most = "", most - 1
            if most == 0:
                return


def shuffled(items):
    items = sorted(items)
    rng.shuffle(items)
    return items


def translations(folder):
    for path in sorted(folder.glob("LC_MESSAGES/*.mo")):
        try:
            catalogue = gettext.GNUTranslations(path.open("rb"))._catalog
        except (OSError, ValueError, IndexError):
            continue
        if not path.name.startswith("iso_"):
            yield from (" ".join(it.split()) for key, it in catalogue.items() if key and it != key and len(it) > 25)


def corpus(data):
    for path in sorted(data.glob("datasets/*/*.jsonl")):
        rows = path.read_text().splitlines()
        texts = [max((it for it in json.loads(row).values() if isinstance(it, str)), key=len) for row in rows]
        yield from samples("English", texts, 500)
        yield from samples("capitals", map(str.upper, texts), 5)
        yield from samples("JSON", rows, 15, "\n")
    for path in sorted(Path("/usr/share/common-licenses").iterdir()):
        yield from samples("English", path.read_text().split(), 10)
    for folder in sorted(Path("/usr/share/locale").iterdir()):
        texts = shuffled(translations(folder))
        yield from samples("other languages", texts, 60)
        yield from samples("capitals", map(str.upper, texts), 1)
    crates, library = Path.home() / ".cargo/registry/src", Path(sysconfig.get_path("stdlib"))
    for paths in library.glob("*.py"), crates.glob("*/*/src/*.rs"), crates.glob("*/*/README.md"):
        for path in shuffled(paths)[:150]:
            yield from samples("code", path.read_text(errors="ignore").split("\n")[20:], 2, "\n")
    lower = "abcdefghijklmnopqrstuvwxyz"
    alphabets = [lower, lower.upper(), "acgt", "ACGT", lower + "0123456789", '!"#$%&()*+,-./:;<=>?@[]^_{|}~']
    makers = [lambda it=it: "".join(rng.choices(it, k=rng.randrange(2, 40))) for it in alphabets] + [
        lambda: f"{uuid.UUID(int=rng.getrandbits(128))},",
        lambda: rng.randbytes(32).hex() + "\n",
        lambda: base64.b64encode(rng.randbytes(57)).decode() + "\n",
        lambda: f"{round(rng.uniform(-999, 999), rng.randrange(4))},",
        lambda: str(rng.randrange(99)),
        lambda: chr(rng.randrange(0x1F300, 0x1F640)),
    ]
    for make in makers:
        yield from samples("ids, numbers, symbols", (make() for _ in itertools.count()), 30)


def fit(pairs, counts, is_english):
    """The lightest weights that keep each sample a margin above its count, or at its length."""
    ratios = pairs / counts[:, None] / SHARES
    cost = ratios[is_english].mean(0) + 0.4 * ratios[~is_english].mean(0)
    least = np.minimum(MARGIN, pairs.sum(1) / counts)
    low, high = np.ones((CLASSES, CLASSES)), np.full(CLASSES**2, float(HEAVIEST))
    low[SPACE, :DIGIT] = 0
    low[WIDE, WIDE] = low[WIDE, SPACE] = low[SPACE, WIDE] = SHARES
    low = np.where(pairs.sum(0) < 100, SHARES, low.ravel())
    # Rounding every weight up at once would add a tenth, so the nearest are fixed first.
    for slack in 0.2, 0.4, 0.6, 0.8:
        weights = linprog(cost, -csr_matrix(ratios), -least, bounds=list(zip(low, high))).x
        whole = np.ceil(weights - 1e-6)
        near = whole - weights <= slack
        low[near] = high[near] = whole[near]
    return whole.astype(int)


kinds, texts = zip(*corpus(Path(sys.argv[1])))
kinds, classes = np.array(kinds), np.array([byte_class(byte) for byte in range(256)])
lines = (classes[np.frombuffer(b"\n" + text.encode(), np.uint8)] for text in texts)
pairs = np.array([np.bincount(it[:-1] * CLASSES + it[1:], minlength=CLASSES**2) for it in lines])
smol = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-360M-Instruct")
encoders = [tiktoken.get_encoding(name).encode_ordinary for name in ("o200k_base", "cl100k_base")]
counts = np.array([[len(encode(text)) for encode in encoders + [smol.encode]] for text in texts])
unseen = np.arange(len(texts)) % 3 == 0
weights = fit(pairs[~unseen], counts.max(1)[~unseen], kinds[~unseen] == "English")

table = "".join("".join(f"{it:x}" for it in row) + "\n" for row in weights.reshape(CLASSES, CLASSES))
(Path(__file__).parent.parent / "src/lm/pair_weights.txt").write_text(table)
estimates = np.minimum(np.ceil(pairs @ weights / SHARES), pairs.sum(1))
for kind in sorted(set(kinds)):
    chosen = unseen & (kinds == kind)
    over, worst = estimates[chosen].sum() / counts[chosen, 0].sum(), estimates[chosen] / counts[chosen].max(1)
    print(f"{kind}: {over:.2f} times o200k; {(worst < 1).sum()} of {chosen.sum()} below some tokenizer, least {worst.min():.2f}")
