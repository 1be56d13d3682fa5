"""ray job submit --working-dir . -- python jobs/satellite_scan.py --config jobs/satellite_scan.yaml"""

import sys

from vbd.cli import main

main(["satellite", "scan", *sys.argv[1:]])
