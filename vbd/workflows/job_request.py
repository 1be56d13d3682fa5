"""Converting a command's settings to a `JobRequest`."""

from vbd.io.paths import resolve_path
from vbd.runtime.job import JobRequest
from vbd.workflows.settings import JobSettings


def build_job_request(command: str, settings: JobSettings, start_time: float, metric_prefix: str = "") -> JobRequest:
    """Build the request for `start_job`. `start_time` is a value of `time.perf_counter`."""
    return JobRequest(
        command=command,
        output_directory=resolve_path(settings.out),
        settings=settings.model_dump(),
        device=settings.device,
        max_workers=settings.workers,
        start_time=start_time,
        metric_prefix=metric_prefix,
        gpu_share=settings.gpu_share,
        executor=settings.executor,
    )
