"""ray job submit --working-dir . -- python jobs/drone_review.py --config jobs/drone_review.yaml"""

import sys

from vbd.cli import main

main(["drone", "review", *sys.argv[1:]])
