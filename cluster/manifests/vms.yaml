# `ray up vms.yaml`: an on-demand head and spot GPU workers on AWS. Change the region, the image, and the
# instance profile, which gives workers the run's bucket.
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
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
  gpu:
    min_workers: 1
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: my-bucket-writer }
      BlockDeviceMappings: [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
head_setup_commands:
  - pip install boto3
