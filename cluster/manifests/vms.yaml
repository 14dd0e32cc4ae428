# `ray up vms.yaml`: an on-demand head and spot GPU workers on AWS. Change the region, the Docker image, and
# the two instance profiles. Both roles need the run's bucket. The head's also needs EC2, ssm:GetParameters for
# the machine image, and iam:PassRole for the workers' role, which the role that Ray would make lacks.
# Give commands `--set gpus=1`, so that they wait for a worker.
cluster_name: moot
max_workers: 32
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: moot:latest
  container_name: moot
head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 }
    node_config:
      InstanceType: m6i.xlarge
      # Ray's own choice is an Ubuntu 18.04 image, whose driver is too old for CUDA 13.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: { Name: my-ray-head }
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
  gpu:
    min_workers: 1
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: g6e.2xlarge
      ImageId: *image
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: my-bucket-writer }
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
head_setup_commands:
  - pip install boto3
