# Trains the reasoning model on a cluster that lasts as long as the job.
# Needs KubeRay 1.6 or newer. Change the image and the bucket; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pvdx-rsft
spec:
  entrypoint: >-
    python -m ray_jobs train rsft --recipe gpu
    --data s3://my-bucket/data/cells --out s3://my-bucket/runs/rsft
  # A retry resumes from the last checkpoint under --out.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: pvdx # bound to a role that may use the bucket
          containers:
            - name: ray-head
              image: pvdx:0.1.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: pvdx
            containers:
              - name: ray-worker
                image: pvdx:0.1.0
                resources:
                  limits: {cpu: "12", memory: 64Gi, nvidia.com/gpu: "1"}
