# For a namespace that enforces Pod Security. The node's Yama must have ptrace_scope 0, or be absent.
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
      securityContext: # for both containers: with no capability, the agent needs the shop's user and group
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
          restartPolicy: Always # a sidecar: it starts before the shop, and ends after it
          args: [agent, --match, 'shop\.py', --store, /profiles, --max-size, 400MiB, --listen, "6060"]
          env:
            - {name: STILLFRAME_CONTAINER, value: shop}
            - {name: STILLFRAME_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: STILLFRAME_HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          resources: # no CPU limit: throttled during a stop, the agent would keep the shop's thread waiting
            requests: {cpu: 250m, memory: 96Mi} # a quarter of the shop's CPU, so that the scheduler lets it in
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
      volumes:
        - name: profiles
          emptyDir: {sizeLimit: 1Gi}
