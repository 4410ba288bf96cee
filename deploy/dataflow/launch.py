"""The Flex Template's program: its parameters become a `swathmap process` or `swathmap stream`."""

import argparse
import sys

from swathmap.pipeline.cli import main

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--recordings")
ours, others = parser.parse_known_args()
sys.argv[1:] = [*(["process", ours.recordings] if ours.recordings else ["stream"]), *others]
main()
