# ray up cluster/aws.yaml
# An on-demand head, and spot workers that start when a job asks for them. Replace each value that starts with `my-`.
cluster_name: vbd
max_workers: 28
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2 # Where Earth Search keeps its scenes.
  cache_stopped_nodes: false # Spot instances cannot be stopped.

auth:
  ssh_user: ubuntu

docker:
  image: my-registry/vbd:0.1.0
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env NVIDIA_VISIBLE_DEVICES=all # Without it, NVIDIA's runtime gives the container no GPU.

# Runs on each node before it pulls the image. This logs in to ECR with the instance role; adapt it to your registry.
initialization_commands:
  - aws ecr get-login-password --region us-west-2 | docker login --username AWS --password-stdin my-registry

# The instance roles give access to S3. This file holds the MLFLOW_TRACKING_ variables, as `export NAME=value` lines.
file_mounts:
  ~/vbd.env: ~/.vbd/cluster.env

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It runs the jobs' drivers, and no shard.
    node_config:
      InstanceType: m7a.xlarge
      IamInstanceProfile: {Name: my-head-profile} # Its role needs aws-head-policy.json.
      ImageId: &ami my-deep-learning-ami # With Docker, the AWS CLI, and an NVIDIA driver for CUDA 13.
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 20
    resources: {CPU: 8}
    node_config:
      InstanceType: m7a.2xlarge # It has bfloat16.
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: my-worker-profile}
      ImageId: *ami
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: my-worker-profile}
      ImageId: *ami
      BlockDeviceMappings: *disk

# The image has everything.
setup_commands: []
head_setup_commands: []

# Keep VBD_NODE_GROUPS in step with the node types. The dashboard stays on loopback: reach it with `ray dashboard`.
head_start_ray_commands:
  - ray stop
  - >-
    . ~/vbd.env &&
    VBD_NODE_GROUPS='[{"nodes": 20, "cpus": 8, "memory_gb": 32}, {"nodes": 8, "cpus": 8, "gpus": 1, "memory_gb": 32}]'
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
