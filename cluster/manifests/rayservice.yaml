# The endpoint for a trained run. Change the image and the bucket. The secret `moot` holds AWS_ACCESS_KEY_ID,
# AWS_SECRET_ACCESS_KEY and MOOT_API_KEY, which clients must send.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: moot
spec:
  serveConfigV2: |
    applications:
      - name: moot
        import_path: moot.cluster.serve_deploy:app
        args:
          target: s3://my-bucket/run
          set: [gpus=2, serve.replicas=2]
  rayClusterConfig:
    rayVersion: "2.61.0"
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
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: moot:latest
                envFrom: [{ secretRef: { name: moot } }]
                resources:
                  limits: { cpu: "8", memory: 48Gi, nvidia.com/gpu: "1" }
