# A Flink session cluster on Kubernetes, with swathmap's workers beside each task manager.
# Push the `worker` image and name it below, then: kubectl apply -f deploy/flink/flink.yaml
# The optional secret `swathmap` gives the workers their AWS_* and SWATHMAP_KAFKA_* variables.
apiVersion: v1
kind: ConfigMap
metadata: { name: flink }
data:
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: flink
    blob.server.port: 6124
    jobmanager.memory.process.size: 2g
    taskmanager.memory.process.size: 4g
    taskmanager.numberOfTaskSlots: 4
    taskmanager.network.sort-shuffle.min-buffers: 64
    taskmanager.runtime.large-record-handler: true
    state.backend.type: rocksdb
    execution.checkpointing.incremental: true
    execution.checkpointing.dir: file:///checkpoints
    execution.checkpointing.savepoint-dir: file:///checkpoints/savepoints
    restart-strategy.type: exponential-delay
    restart-strategy.exponential-delay.attempts-before-reset-backoff: 4
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: flink-checkpoints }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 100Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: flink }
spec:
  selector: { app: flink, role: jobmanager }
  ports:
    - { name: rpc, port: 6123 }
    - { name: blob, port: 6124 }
    - { name: rest, port: 8081 }
---
# Flink and Beam's worker pool run whatever they are sent, so only their own pods may reach them.
# Jobs are submitted through `kubectl port-forward service/flink 8081`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: flink }
spec:
  podSelector: { matchLabels: { app: flink } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: flink } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: flink-jobmanager }
spec:
  selector: { matchLabels: { app: flink, role: jobmanager } }
  template:
    metadata: { labels: { app: flink, role: jobmanager } }
    spec:
      securityContext: { fsGroup: 9999 }
      containers:
        - name: flink
          image: flink:1.20-java17
          args: [jobmanager]
          envFrom: [{ configMapRef: { name: flink } }]
          resources: { requests: { cpu: 500m, memory: 2Gi } }
          volumeMounts: [{ name: checkpoints, mountPath: /checkpoints }]
      volumes: [{ name: checkpoints, persistentVolumeClaim: { claimName: flink-checkpoints } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: flink-taskmanager }
spec:
  replicas: 2
  selector: { matchLabels: { app: flink, role: taskmanager } }
  template:
    metadata: { labels: { app: flink, role: taskmanager } }
    spec:
      securityContext: { fsGroup: 9999 }
      containers:
        - name: flink
          image: flink:1.20-java17
          args: [taskmanager]
          envFrom: [{ configMapRef: { name: flink } }]
          resources: { requests: { cpu: "1", memory: 4Gi } }
          volumeMounts: [{ name: checkpoints, mountPath: /checkpoints }]
        - name: workers
          image: swathmap-worker:0.1.0
          args: [--worker_pool]
          envFrom: [{ secretRef: { name: swathmap, optional: true } }]
          resources: { requests: { cpu: "4", memory: 4Gi } }
      volumes: [{ name: checkpoints, persistentVolumeClaim: { claimName: flink-checkpoints } }]
