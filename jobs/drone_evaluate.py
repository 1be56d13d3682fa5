"""ray job submit --working-dir . -- python jobs/drone_evaluate.py --config jobs/drone_evaluate.yaml"""

import sys

from vbd.cli import main

main(["drone", "evaluate", *sys.argv[1:]])
