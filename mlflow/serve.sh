#!/bin/sh
# The tracking server, with runs and users in PostgreSQL and files in S3. Arguments go to `mlflow server`.
set -eu
: "${MLFLOW_BACKEND_STORE_URI:?}" "${MLFLOW_ARTIFACTS_DESTINATION:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"

export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false # Those jobs serve language models, and take gigabytes.

# MLflow takes the users' database only from a file. By default it is SQLite, which a new container would lose.
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<END
[mlflow]
database_uri = $(printf %s "$MLFLOW_BACKEND_STORE_URI" | sed 's/%/%%/g')
admin_username = admin
default_permission = READ
auth_cache_ttl_seconds = 60
END

exec mlflow server --app-name basic-auth "$@"
