# The tracking server at http://mlflow:5000, and its database. It needs the Secret `mlflow`: see docs/mlflow.md.
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
    - port: 5000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      enableServiceLinks: false # Kubernetes would set MLFLOW_PORT, which MLflow reads too.
      containers:
        - name: mlflow
          image: my-registry/vbd-mlflow:3.19.0
          envFrom:
            - secretRef: {name: mlflow}
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: mlflow, key: POSTGRES_PASSWORD}
            - name: MLFLOW_BACKEND_STORE_URI
              value: postgresql+psycopg2://mlflow:$(POSTGRES_PASSWORD)@mlflow-postgres/mlflow
            - name: MLFLOW_SERVER_ALLOWED_HOSTS
              value: mlflow:5000,localhost:5000
          ports:
            - containerPort: 5000
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow-postgres
spec:
  clusterIP: None
  selector: {app: mlflow-postgres}
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mlflow-postgres
spec:
  serviceName: mlflow-postgres
  selector:
    matchLabels: {app: mlflow-postgres}
  template:
    metadata:
      labels: {app: mlflow-postgres}
    spec:
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /var/lib/postgresql/data/mlflow}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: mlflow, key: POSTGRES_PASSWORD}
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, mlflow]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          volumeMounts:
            - {name: database, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata:
        name: database
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
