"""Starting a job's local worker before the driver imports the job, so that the two processes start in parallel."""

from vbd.io.paths import is_local, resolve_path
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.local_executor import preload_process
from vbd.runtime.distributed.resources import plan_workers
from vbd.runtime.distributed.shards import needs_ray
from vbd.workflows.satellite.settings import InferenceSettings
from vbd.workflows.settings import JobSettings, Settings

_SATELLITE_MODULES = ("vbd.satellite.modeling.predictor", "vbd.workflows.satellite.inference.map_worker")
_MODULES_BY_JOB = {
    "drone.scan": ("vbd.drone.detection.detector", "vbd.workflows.drone.inference.workers"),
    "satellite.evaluate": _SATELLITE_MODULES,
    "satellite.predict": _SATELLITE_MODULES,
    "satellite.scan": _SATELLITE_MODULES,
}


def preload_worker(job_name: str, settings: Settings) -> None:
    """Start the local worker of `job_name`, if this is a first run into a local directory that needs no Ray.

    A rerun may have nothing to compute, and should then not import torch.
    """
    if job_name not in _MODULES_BY_JOB or not isinstance(settings, JobSettings) or getattr(settings, "dry_run", False):
        return
    if isinstance(settings, InferenceSettings) and settings.scenes_uri is None:
        return
    output_directory = resolve_path(settings.out)
    if cluster.is_external() or not is_local(output_directory) or (output_directory / "work").exists():
        return
    workers = plan_workers(settings.device, settings.workers, settings.gpu_share)
    if not needs_ray(settings.executor, workers):
        preload_process(workers, _MODULES_BY_JOB[job_name])
