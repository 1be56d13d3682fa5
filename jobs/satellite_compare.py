"""ray job submit --working-dir . -- python jobs/satellite_compare.py --config jobs/satellite_table3.yaml"""

import sys

from vbd.cli import main

main(["satellite", "compare", *sys.argv[1:]])
