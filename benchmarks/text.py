"""Text models beside skl2onnx and scikit-learn: scoring, export, and memory with one long text.

python benchmarks/text.py
"""

import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from timing import race  # isort: skip

import numpy as np

import onnxctx

# The other libraries are imported where they are used, so that the processes which measure memory start quickly.

ROWS, TERMS = 10_000, 20_000
LATIN, CYRILLIC = "abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмнопрстуфхцчшыя"


def documents(letters, words):
    """Made-up sentences, of about this many words on average, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    lexicon = ["".join(rng.choice(list(letters), size)) for size in rng.integers(3, 10, 2 * TERMS)]
    weights = 1 / np.arange(100, len(lexicon) + 100)
    drawn = rng.choice(np.array(lexicon, dtype=object), (ROWS, 2 * words), p=weights / weights.sum())
    sizes = [words, *rng.integers(words // 2, words * 3 // 2 + 1, ROWS - 1)]
    return np.array([" ".join(row[:size]).capitalize() + "." for row, size in zip(drawn, sizes, strict=True)], object)


def fitted(X, classes=2, **options):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(max_features=TERMS, **options), LogisticRegression(max_iter=5))
    return model.fit(X[:5000], np.arange(5000) % classes)


def sessions_of(model, X, with_peer=True):
    import peers

    exported = [onnxctx.to_onnx(model, X[:50]), *([peers.export(model, X)] if with_peer else [])]
    return list(map(peers.session_of, exported))


def scoring(name, model, X, sessions):
    import peers

    for rows in (X[:1], X):
        runs = [lambda s=s, inputs=peers.inputs_for(s, rows): s.run(None, inputs) for s in sessions]  # noqa: B008
        rivals = [lambda rows=rows: model.predict_proba(rows), *runs]
        race(*rivals, seconds=0.5)  # a session's first few batches pay for fresh memory, and take up to twice as long
        own, ours, *peer = race(*rivals, seconds=0.5)
        against = f"{peer[0] / ours:8.1f}x" if peer else f"{'-':>9}"
        print(f"{name:28}{len(rows):7,}{ours * 1e3:10.3f}{against}{own / ours:13.1f}x", flush=True)


def exporting(model, X):
    import peers

    ours, peer = export_time(model, X[:50]), milliseconds(lambda: peers.export(model, X))
    first = in_a_new_process("export_time", model, X[:50])
    print(f"\nexport, ms: {ours} ({first} for the first in a process, with its imports); skl2onnx {peer}")


def export_time(model, X):
    return milliseconds(lambda: onnxctx.to_onnx(model, X, verify=False))


def milliseconds(function):
    start = time.process_time()
    function()
    return round((time.process_time() - start) * 1e3)


def added_memory(exported, X, batched):
    """How far one call raises the peak, in MB. Linux only."""

    def status(key):
        return int(Path("/proc/self/status").read_text().split(key)[1].split()[0])

    runner = onnxctx.load(exported, threads=1)
    before = status("VmRSS:")
    runner.predict_proba(X) if batched else runner.session.run(None, {"X": X})
    return round((status("VmHWM:") - before) / 1024)


def in_a_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "arguments").write_bytes(pickle.dumps(arguments))
        return subprocess.check_output([sys.executable, __file__, function, path], text=True).strip()


def memory(models, X):
    long = np.append(X, np.array([" ".join(X[::-1])[:1_000_000]], dtype=object))
    print(f"\n{'MB added to the peak':28}{'session':>10}{'load()':>10}")
    for name, model in models.items():
        exported = onnxctx.to_onnx(model, X[:50])
        for label, rows in ((name, X), (f"{name}, and 1 MB", long)):
            sizes = (in_a_new_process("added_memory", exported, rows, batched) for batched in (False, True))
            print(f"{label:28}" + "".join(f"{size:>10}" for size in sizes), flush=True)


def main():
    short, X, russian = documents(LATIN, 15), documents(LATIN, 30), documents(CYRILLIC, 30)
    long, model, by_character = documents(LATIN, 100), fitted(X), fitted(short, analyzer="char_wb", ngram_range=(2, 4))
    print(f"{'TF-IDF and a linear model':28}{'rows':>7}{'ms':>10}{'skl2onnx':>9}{'scikit-learn':>14}")
    sessions = sessions_of(model, X)
    scoring("30 words", model, X, sessions)
    scoring("100 words", model, long, sessions)
    scoring("1,000 words", model, np.array([" ".join(ten) for ten in long.reshape(-1, 10)], object), sessions[:1])
    for name, other, rows, with_peer in [
        ("30 words, 20 classes", fitted(X, 20), X, True),
        ("30 words, Cyrillic", fitted(russian), russian, False),  # skl2onnx gives other answers
        ("15 words, char_wb 2 to 4", by_character, short, False),  # skl2onnx refuses it
    ]:
        scoring(name, other, rows, sessions_of(other, rows, with_peer))
    exporting(model, X)
    if sys.platform == "linux":
        memory({"words": model, "char_wb": by_character}, short)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) > 1:
        print(globals()[sys.argv[1]](*pickle.loads(Path(sys.argv[2]).read_bytes())))
    else:
        main()
