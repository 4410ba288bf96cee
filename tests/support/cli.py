"""Runs the installed command as a user would."""

import subprocess
import sys
from pathlib import Path

SWATHMAP = str(Path(sys.executable).with_name("swathmap"))


def swathmap(*arguments, check=True, **options):
    done = subprocess.run(
        [SWATHMAP, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done
