"""ray job submit --working-dir . -- python jobs/drone_compare.py --config jobs/drone_compare.yaml"""

import sys

from vbd.cli import main

main(["drone", "compare", *sys.argv[1:]])
