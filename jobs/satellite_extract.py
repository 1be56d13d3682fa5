"""ray job submit --working-dir . -- python jobs/satellite_extract.py --config jobs/satellite_extract.yaml"""

import sys

from vbd.cli import main

main(["satellite", "extract", *sys.argv[1:]])
