"""ray job submit --working-dir . -- python jobs/drone_finetune.py --config jobs/drone_finetune.yaml"""

import sys

from vbd.cli import main

main(["drone", "finetune", *sys.argv[1:]])
