"""ray job submit --working-dir . -- python jobs/satellite_train.py --config jobs/satellite_train.yaml"""

import sys

from vbd.cli import main

main(["satellite", "train", *sys.argv[1:]])
