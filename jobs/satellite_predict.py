"""ray job submit --working-dir . -- python jobs/satellite_predict.py --config jobs/satellite_predict.yaml"""

import sys

from vbd.cli import main

main(["satellite", "predict", *sys.argv[1:]])
