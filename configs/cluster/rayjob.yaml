# One search on an autoscaling Ray cluster that exists only for it, through KubeRay 1.6 or later.
# The run is mirrored to S3, so it needs no volume and survives its head. See docs/kubernetes.md.
#
# Build one image that has evo with its `cluster` extra, name it in both places below, and set STORAGE_URI. Then:
#
#     kubectl create secret generic evo-storage --from-env-file=aws.env   # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
#     kubectl apply -f configs/cluster/rayjob.yaml
#     evo show 's3://my-bucket/runs/pong?region=us-east-1'
apiVersion: v1
kind: ConfigMap
metadata:
  name: evo-pong
data:
  # To run your own config, add it and its plug-in here, and replace `pong` with /etc/evo/NAME.yaml.
  launch.sh: |
    # A retry continues from the mirror. If `evo show` fails for another reason, `evo run` rejects the mirror.
    if evo show "$STORAGE_URI" >/dev/null 2>&1; then
        exec evo resume "$STORAGE_URI" --out "$RUN_DIRECTORY"
    fi
    exec evo run pong --out "$RUN_DIRECTORY" --storage-uri "$STORAGE_URI"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: evo-pong
spec:
  entrypoint: sh /etc/evo/launch.sh
  # Each retry gets a new cluster.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        # The head's cores are for the driver.
        num-cpus: "0"
      template:
        spec:
          # A restarted head has lost the job, so the pod must fail for KubeRay to retry.
          restartPolicy: Never
          containers:
            - name: head
              image: registry.example.com/evo:latest
              env:
                - {name: STORAGE_URI, value: "s3://my-bucket/runs/pong?region=us-east-1"}
                - {name: RUN_DIRECTORY, value: /runs/pong}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                # By default, Ray's workers run at niceness 15.
                - {name: RAY_worker_niceness, value: "0"}
              # Only the head has the store's credentials.
              envFrom:
                - secretRef: {name: evo-storage}
              resources:
                limits: {cpu: "4", memory: 8Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
                - {name: launch, mountPath: /etc/evo}
          volumes:
            - name: runs
              emptyDir: {}
            - name: launch
              configMap: {name: evo-pong}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example.com/evo:latest
                env:
                  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                  - {name: RAY_worker_niceness, value: "0"}
                resources:
                  # KubeRay tells Ray these limits.
                  limits: {cpu: "16", memory: 16Gi}
