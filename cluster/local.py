"""A whole deployment on this machine, on loopback and with generated secrets: `python -m cluster.local up` or `down`.

MinIO, PostgreSQL, an MLflow server on both, and a Ray head with two worker nodes. `down` deletes all their data.
"""

import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
NODES = ("node-1", "node-2")
BUCKET = "vbd"
_PORT_NAMES = ("s3", "postgres", "mlflow", "head", "dashboard", "agent", "client")
_CLUSTER_VARIABLE_PREFIXES = ("AWS_", "MLFLOW_", "MINIO_", "RAY_", "PG", "VBD_NODE_GROUPS")
_START_TIMEOUT_S = 120


class LocalCluster:
    """The servers of one deployment. All state is in `directory`, so that another process can stop them."""

    def __init__(self, directory):
        self.directory = Path(directory).resolve()
        state = json.loads((self.directory / "state.json").read_text())
        self.ports = state["ports"]
        self.secrets = state["secrets"]

    @classmethod
    def create(cls):
        """Allocate a directory, free ports and secrets. No server is started."""
        directory = Path(tempfile.mkdtemp(prefix="vbd-"))  # Short, since Ray puts sockets below it.
        with ExitStack() as stack:
            ports = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for name in _PORT_NAMES
            }
        generated_secrets = {name: secrets.token_hex(20) for name in ("s3", "postgres", "mlflow", "flask", "ray")}
        (directory / "state.json").write_text(json.dumps({"ports": ports, "secrets": generated_secrets}))
        return cls(directory)

    @property
    def variables(self):
        """The environment variables of a client. The nodes get them too, except for Ray's two addresses."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3']}",
            "AWS_ACCESS_KEY_ID": "vbd",
            "AWS_SECRET_ACCESS_KEY": self.secrets["s3"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{self.ports['mlflow']}",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": self.secrets["mlflow"],
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "RAY_ADDRESS": f"127.0.0.1:{self.ports['head']}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self.ports['dashboard']}",
            "RAY_AUTH_TOKEN": self.secrets["ray"],
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then keeps to loopback.
            "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES": ".venv,__pycache__",
        }

    @property
    def environment(self):
        """This process's environment, with `variables` in place of those of any other cluster."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(_CLUSTER_VARIABLE_PREFIXES)
        }
        search_paths = [Path(sys.executable).parent, Path(sys.prefix, "servers/bin"), os.environ["PATH"]]
        return inherited | self.variables | {"PATH": os.pathsep.join(map(str, search_paths))}

    def up(self, *node_options):
        """Start every server. `node_options` are passed to `local_node.py`."""
        import boto3

        search_path = self.environment["PATH"]
        missing_programs = [name for name in ("minio", "postgres") if not shutil.which(name, path=search_path)]
        if missing_programs:
            sys.exit(f"{' and '.join(missing_programs)} not found; run `make servers`")
        self.start("s3")
        session = boto3.Session("vbd", self.secrets["s3"], region_name="us-east-1")
        for bucket in (BUCKET, "mlflow"):
            session.client("s3", endpoint_url=self.variables["AWS_ENDPOINT_URL"]).create_bucket(Bucket=bucket)
        password_path = self.directory / "password"
        password_path.write_text(self.secrets["postgres"])
        init_command = ["initdb", "-D", self.directory / "database", "-U", "mlflow"]
        init_command += ["-A", "scram-sha-256", "--pwfile", password_path]
        subprocess.run(_wrap_as_non_root(init_command), env=self.environment, check=True, stdout=subprocess.DEVNULL)
        for name in ("postgres", "mlflow", "head"):
            self.start(name)
        for name in NODES:
            self.start(name, *node_options)

    def down(self):
        """Kill every server and delete all data."""
        for pid_path in self.directory.glob("*/pid"):
            self.kill(pid_path.parent.name)
        shutil.rmtree(self.directory)

    def start(self, name, *options, **extra_variables):
        """Start the service `name` with its own working, home and temporary directory, and wait until it is ready."""
        home = self.directory / name
        home.mkdir(exist_ok=True)
        (home / "ready").unlink(missing_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then queries no cloud metadata address.
        service_kind = name.partition("-")[0]
        command, variables = getattr(self, f"_build_{service_kind}_command")(home)
        model_cache = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
        environment = self.environment | {"HOME": str(home), "TMPDIR": str(home), "HF_HOME": model_cache} | variables
        environment |= extra_variables
        for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "PYTHONPATH"):
            environment.pop(variable, None)
        with open(home / "log", "a") as log:
            process = psutil.Popen(
                list(map(str, [*command, *options])),
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (home / "pid").write_text(f"{process.pid} {process.create_time()}")
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._is_ready(name):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{(home / 'log').read_text()[-3000:]}")
            time.sleep(0.2)

    def list_processes(self, name):
        """Return the process of the service `name` and its descendants, or nothing if it has exited."""
        pid, create_time = (self.directory / name / "pid").read_text().split()
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(create_time)) < 2:  # Otherwise the pid has been reused.
                return [process, *process.children(recursive=True)]
        return []

    def kill(self, name):
        """Suspend and then kill all processes of the service `name`, to simulate a power loss."""
        processes = self.list_processes(name)
        for method_name in ("suspend", "kill"):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    getattr(process, method_name)()
        psutil.wait_procs(processes, timeout=3)

    def _is_ready(self, name):
        import requests

        if name.startswith("node"):
            return (self.directory / name / "ready").exists()
        if name == "postgres":
            command = ["pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.ports[name])]
            return not subprocess.run(command, env=self.environment).returncode
        health_endpoints = {"s3": ("s3", "minio/health/cluster"), "head": ("dashboard", "api/version")}
        port, path = health_endpoints.get(name, (name, "health"))
        headers = {"Authorization": f"Bearer {self.secrets['ray']}"} if name == "head" else {}
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{self.ports[port]}/{path}", headers=headers, timeout=2).ok
        return False

    def _build_s3_command(self, home):
        credentials = {"MINIO_ROOT_USER": "vbd", "MINIO_ROOT_PASSWORD": self.secrets["s3"]}
        command = ["minio", "server", home / "data", "--address", f"127.0.0.1:{self.ports['s3']}"]
        return command, credentials | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}

    def _build_postgres_command(self, _):
        address_options = ["-h", "127.0.0.1", "-p", self.ports["postgres"], "-k", ""]
        return _wrap_as_non_root(["postgres", "-D", self.directory / "database", *address_options]), {}

    def _build_mlflow_command(self, _):
        authority = f"mlflow:{self.secrets['postgres']}@127.0.0.1:{self.ports['postgres']}"
        command = ["sh", ROOT / "mlflow/serve.sh", "--host", "127.0.0.1", "--port", self.ports["mlflow"]]
        return [*command, "--workers", 1], {
            "MLFLOW_BACKEND_STORE_URI": f"postgresql+psycopg2://{authority}/postgres",
            "MLFLOW_ARTIFACTS_DESTINATION": "s3://mlflow",
            "MLFLOW_AUTH_ADMIN_PASSWORD": self.secrets["mlflow"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self.secrets["flask"],
        }

    def _build_head_command(self, home):
        flags = {"port": "head", "dashboard-port": "dashboard"}
        flags |= {"dashboard-agent-listen-port": "agent", "ray-client-server-port": "client"}
        ports = [f"--{flag}={self.ports[name]}" for flag, name in flags.items()]
        resource_options = ["--num-cpus=0", "--num-gpus=0", f"--object-store-memory={256 << 20}", f"--temp-dir={home}"]
        worker_port_options = ["--min-worker-port=0", "--max-worker-port=0"]
        command = [sys.executable, ROOT / "cluster/local_head.py", "start", "--head", "--block"]
        command += ["--include-log-monitor=false", *ports, *worker_port_options, *resource_options]
        return command, self._ray_variables

    def _build_node_command(self, home):
        command = [sys.executable, ROOT / "cluster/local_node.py", self.variables["RAY_ADDRESS"], home]
        return command, self._ray_variables

    @property
    def _ray_variables(self):
        """Ray sends a report even when usage statistics are disabled, so its URL is a closed port."""
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1"}
        variables["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"
        # The nodes share this machine's cores, and nothing scrapes their metrics.
        variables |= {"RAY_enable_metrics_collection": "0", "REPORTER_UPDATE_INTERVAL_MS": "30000"}
        return variables | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def _wrap_as_non_root(command):
    """PostgreSQL refuses to run as root."""
    return ["unshare", "--map-user=65534", "--map-group=65534", *command] if os.geteuid() == 0 else command


def main(action):
    link = ROOT / ".cluster"
    if action == "down":
        if link.exists():
            LocalCluster(link).down()
        link.unlink(missing_ok=True)
        return
    if link.exists():
        sys.exit("a cluster is up already; run `make cluster-down` first")
    cluster = LocalCluster.create()
    try:
        cluster.up()
    except BaseException:
        cluster.down()
        raise
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in cluster.variables.items()]
    (cluster.directory / "env").write_text("".join(exports))
    link.unlink(missing_ok=True)
    link.symlink_to(cluster.directory)
    print(f"Ray: {cluster.variables['RAY_API_SERVER_ADDRESS']}\nMLflow: {cluster.variables['MLFLOW_TRACKING_URI']}")
    print(f"S3: s3://{BUCKET}\nUse them with: . .venv/bin/activate && . .cluster/env")


if __name__ == "__main__":
    if sys.argv[1:] not in (["up"], ["down"]):
        sys.exit(__doc__)
    main(sys.argv[1])
