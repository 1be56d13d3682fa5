# A new risk map every morning, on the cluster of raycluster.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: vbd-risk-map
spec:
  schedule: 0 5 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid # A scan that outlives its pod is still guarded by its folder's lock.
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2 # Each new try resumes the scan.
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: my-registry/vbd:0.1.0
              command: [ray, job, submit, --address, "http://vbd-head-svc:8265", --]
              args:
                - python
                - /opt/vbd/jobs/satellite_scan.py
                - --config=s3://my-bucket/jobs/satellite_scan.yaml
                - --date=latest
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: vbd, key: auth_token}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
