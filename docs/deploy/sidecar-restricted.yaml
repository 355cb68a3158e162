# Use this in a namespace that enforces Pod Security. The node must have Yama's ptrace_scope set to 0, or no Yama.
# To reach the agent: kubectl port-forward deployment/shop 6060
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      shareProcessNamespace: true
      # This applies to both containers. Without a capability, the agent needs the same user and group as the shop.
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shop
          image: shop
          command: [python, shop.py, "8000"]
          securityContext:
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
      initContainers:
        - name: stillframe
          image: stillframe
          restartPolicy: Always # This makes it a sidecar, which starts before the shop and ends after it.
          args: [agent, --match, 'shop\.py', --store, /profiles, --max-size, 400MiB, --listen, "6060"]
          env:
            - {name: STILLFRAME_CONTAINER, value: shop}
            - {name: STILLFRAME_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: STILLFRAME_HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          # Request a quarter of the shop's CPU request, so that the scheduler runs the agent on time.
          # Set no CPU limit: if the agent were throttled while it has a thread stopped, that thread would wait.
          resources:
            requests: {cpu: 250m, memory: 96Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
      volumes:
        - name: profiles
          emptyDir: {sizeLimit: 1Gi}
