"""ray job submit --working-dir . -- python jobs/drone_train.py --config jobs/drone_train.yaml"""

import sys

from vbd.cli import main

main(["drone", "train", *sys.argv[1:]])
