# A standing, autoscaling Ray cluster for evo, through KubeRay 1.6 or later. See docs/kubernetes.md.
#
# Build one image that has evo with its `cluster` extra, and name it in both places below. Then:
#
#     kubectl apply -f configs/cluster/kuberay.yaml
#     head=$(kubectl get pod -l ray.io/cluster=evo,ray.io/node-type=head -o name)
#     kubectl exec $head -c head -- ray job submit --no-wait -- evo run pong --out /runs/pong
#     kubectl exec $head -c head -- evo show /runs/pong
#
# The run directory is on a volume that outlives the head. After losing the head, submit `evo resume /runs/pong`.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evo-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: evo
spec:
  rayVersion: "2.61.0"
  # KubeRay creates a token, in the key auth_token of a secret with the cluster's name, and gives it to every pod.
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
        securityContext:
          fsGroup: 100
        containers:
          - name: head
            image: registry.example.com/evo:latest
            env:
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              # By default, Ray's workers run at niceness 15.
              - {name: RAY_worker_niceness, value: "0"}
            resources:
              limits: {cpu: "4", memory: 8Gi}
            volumeMounts:
              - {name: runs, mountPath: /runs}
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: evo-runs}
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
