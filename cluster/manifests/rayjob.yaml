# A million debates on GPU pods that may vanish. Change the image and the bucket. The secret `moot` holds
# AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and HF_TOKEN.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: moot-debates
spec:
  entrypoint: >-
    moot debate --problems arithmetic --limit 1000000 --model Qwen/Qwen2.5-7B-Instruct
    --set gpus=1 --set model.replicas.max=32 --out s3://my-bucket/debates
  backoffLimit: 20 # A lost head gets a new cluster, on which the same command resumes.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: moot:latest
              envFrom: [{ secretRef: { name: moot } }]
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: moot:latest
                envFrom: [{ secretRef: { name: moot } }]
                resources:
                  limits: { cpu: "8", memory: 48Gi, nvidia.com/gpu: "1" }
