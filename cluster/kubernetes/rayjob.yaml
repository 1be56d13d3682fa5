# One job on the cluster of raycluster.yaml: kubectl create --filename cluster/kubernetes/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: vbd-train-
spec:
  clusterSelector:
    ray.io/cluster: vbd
  entrypoint: python /opt/vbd/jobs/drone_train.py --config s3://my-bucket/jobs/drone_train.yaml
