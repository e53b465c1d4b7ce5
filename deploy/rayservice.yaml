# Serves the three models on GPU pods that come and go with the load.
# Needs KubeRay 1.6 or newer, and the API key in a secret; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: pvdx
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: pvdx
        import_path: serve_apps.app:build
        args:
          models:
            - s3://my-bucket/runs/screen
            - s3://my-bucket/runs/rsft
            - s3://my-bucket/runs/seg
          limits: {requests: 256}
          pipeline: {cpus: 1, max: 8, target: 12}
          screen: {cpus: 2, gpus: 0.25, max: 2, batch: 64, threads: 2}
          reasoning: {cpus: 4, gpus: 1, max: 3, concurrency: 64, target: 24, threads: 4}
          segmentation: {cpus: 2, gpus: 0.5, max: 2, batch: 8, threads: 2}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: pvdx # bound to a role that may read the bucket
          containers:
            - name: ray-head
              image: pvdx:0.1.0
              env: &key
                - name: PVDX_API_KEY
                  valueFrom:
                    secretKeyRef: {name: pvdx, key: api-key}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 6
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: pvdx
            containers:
              - name: ray-worker
                image: pvdx:0.1.0
                env: *key
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
