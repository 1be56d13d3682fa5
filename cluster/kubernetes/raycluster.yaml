# A Ray cluster that grows from its head alone. It needs the KubeRay operator, and the Secret `vbd-env`: see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: vbd
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token # KubeRay puts a new token in the Secret `vbd`.
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300

  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # It runs the jobs' drivers, and no shard.
    template:
      spec:
        containers:
          - name: ray
            image: &image my-registry/vbd:0.1.0
            envFrom: &secrets
              - secretRef: {name: vbd-env}
            env:
              - name: MLFLOW_TRACKING_URI
                value: http://mlflow:5000
              - name: VBD_NODE_GROUPS # Keep it in step with the groups below.
                value: >-
                  [{"nodes": 20, "cpus": 8, "memory_gb": 32},
                  {"nodes": 8, "cpus": 8, "gpus": 1, "memory_gb": 32}]
            resources:
              requests: {cpu: 4, memory: 16G}
              limits: {cpu: 4, memory: 16G}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              envFrom: *secrets
              resources:
                requests: {cpu: 8, memory: 32G}
                limits: {cpu: 8, memory: 32G}

    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: *image
              envFrom: *secrets
              resources:
                requests: {cpu: 8, memory: 32G, nvidia.com/gpu: 1}
                limits: {cpu: 8, memory: 32G, nvidia.com/gpu: 1}
