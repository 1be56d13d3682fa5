"""ray job submit --working-dir . -- python jobs/satellite_evaluate.py --config jobs/satellite_evaluate.yaml"""

import sys

from vbd.cli import main

main(["satellite", "evaluate", *sys.argv[1:]])
