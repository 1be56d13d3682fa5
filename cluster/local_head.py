"""The `ray` command, with forked workers: `python cluster/local_head.py start --head --block ...`."""

from ray.scripts.scripts import main

from vbd.runtime.distributed.forking.node import fork_workers

with fork_workers():
    main()
