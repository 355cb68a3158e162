# A job can see another pod's processes only through the node's PID namespace. So this one uses hostPID, and has an
# affinity for a node that runs the shop.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shop-snapshot
spec:
  schedule: "*/15 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          hostPID: true
          restartPolicy: Never
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app: shop}
          containers:
            - name: stillframe
              image: stillframe
              args: [snapshot, --match, 'shop\.py', --store, /profiles, --duration, 30s, --pod, shop]
              env:
                - {name: STILLFRAME_HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
              securityContext:
                runAsUser: 0
                # DAC_READ_SEARCH shows what another user's threads wait for. See deploy.md for what else it grants.
                capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
              # Request a quarter of the target's CPU request, so that the scheduler runs stillframe on time.
              # Set no CPU limit: if stillframe were throttled while it has a thread stopped, that thread would wait.
              resources:
                requests: {cpu: 250m, memory: 64Mi}
                limits: {memory: 256Mi}
              volumeMounts:
                - {name: profiles, mountPath: /profiles}
          volumes:
            - name: profiles
              persistentVolumeClaim: {claimName: profiles}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: profiles
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
