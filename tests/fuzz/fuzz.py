"""Coverage-guided fuzzing of one parser: python tests/fuzz/fuzz.py NAME [SECONDS]

Needs atheris, on Linux or macOS. The corpus and any failing input are kept in .cache/fuzz/NAME.
"""

import gc
import resource
import sys
import tempfile
import types
from functools import partial
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[2]
ADDRESS_SPACE_BYTES = 4 << 30
LIMITS = ["-rss_limit_mb=1024", "-timeout=60", "-max_len=16384", "-print_final_stats=1"]


def main(name, seconds="600"):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    sys.path.insert(0, str(ROOT / "tests"))
    from support.fuzzing import seeds, survive

    corpus = ROOT / ".cache" / "fuzz" / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for index, seed in enumerate(seeds(name, Path(folder))):
            (corpus / f"seed-{index}").write_bytes(seed)
    instrument(module for key, module in sys.modules.items() if key.startswith("swathmap.schemas"))
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={corpus.parent}/", *LIMITS]
    atheris.Setup([sys.argv[0], str(corpus), *options], partial(survive, name))
    atheris.Fuzz()


def instrument(modules):
    """The import hook of atheris does not see an editable install, so this works on functions.

    Comparisons are not traced: atheris would keep every array that took part in one.
    """
    names = {module.__name__ for module in modules}
    for found in gc.get_objects():
        if type(found) is types.FunctionType and found.__module__ in names:
            found.__code__ = atheris.patch_code(found.__code__, trace_dataflow=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
