"""ray job submit --working-dir . -- python jobs/drone_scan.py --config jobs/drone_scan.yaml"""

import sys

from vbd.cli import main

main(["drone", "scan", *sys.argv[1:]])
