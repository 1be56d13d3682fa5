PYTHON ?= python3
CONDA ?= micromamba
BIN := .venv/bin
PACKAGES := import site; print(site.getsitepackages()[0])
# Without cached bytecode, each process that a test starts compiles vbd again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-cluster cluster-up cluster-down bench bench-gpu starter lint install servers peers constraints

demo: install
	$(BIN)/vbd demo

test: MARKED = not slow
test: install
	$(BIN)/pytest -m '$(MARKED)' --numprocesses 2 --dist loadgroup --ignore tests/cluster

test-cluster: servers
	$(BIN)/pytest -m '$(MARKED)' tests/cluster

cluster-up: servers
	$(BIN)/python -m cluster.local up

cluster-down: install
	$(BIN)/python -m cluster.local down

bench: peers
	$(BIN)/python -m benchmarks.speed $(ROWS)

# It installs nothing, so it also runs where PYTHON has only torch, torchvision and NumPy.
bench-gpu:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu $(OPTIONS)

# CAMPINAS is the directory that scripts/build_starter.py describes.
starter: CAMPINAS = ../shared/data/drone/campinas
starter: install
	$(BIN)/python scripts/build_starter.py $(CAMPINAS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

servers: .venv/servers/.installed

.venv/servers/.installed: | .venv/.installed
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv/servers --override-channels --channel conda-forge \
		minio-server postgresql docker-compose
	touch $@

peers: .venv/peers/.installed

# An environment of their own, which borrows PyTorch and what else vbd has, so that both sides use the same builds.
.venv/peers/.installed: benchmarks/peers/requirements.txt | .venv/.installed
	$(PYTHON) -m venv .venv/peers
	$(BIN)/python -c '$(PACKAGES)' > "$$(.venv/peers/bin/python -c '$(PACKAGES)')/vbd.pth"
	.venv/peers/bin/pip install --quiet --requirement $<
	touch $@

# Pin what is installed now, by name and version. The CUDA libraries follow from torch, per platform.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable | grep -vE '^(nvidia-|cuda-|triton=|pip=|setuptools=)' > constraints.txt
