"""ray job submit --working-dir . -- python jobs/drone_tune.py --config jobs/drone_tune.yaml"""

import sys

from vbd.cli import main

main(["drone", "tune", *sys.argv[1:]])
