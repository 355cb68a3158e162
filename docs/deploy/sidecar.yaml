# First create the token that protects the agent's HTTP server:
#   kubectl create secret generic stillframe --from-literal=token="$(openssl rand -hex 16)"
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
      containers:
        - name: shop
          image: shop
          command: [python, shop.py, "8000"]
      initContainers:
        - name: stillframe
          image: stillframe
          restartPolicy: Always # This makes it a sidecar, which starts before the shop and ends after it.
          args: [agent, --match, 'shop\.py', --store, /profiles, --max-size, 400MiB, --listen, "0.0.0.0:6060"]
          env:
            - {name: STILLFRAME_CONTAINER, value: shop}
            - {name: STILLFRAME_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: STILLFRAME_HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: STILLFRAME_TOKEN, valueFrom: {secretKeyRef: {name: stillframe, key: token}}}
          securityContext:
            runAsUser: 0 # Kubernetes gives added capabilities only to root.
            # DAC_READ_SEARCH shows what another user's threads wait for. See deploy.md for what else it grants.
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          # Request a quarter of the shop's CPU request, so that the scheduler runs the agent on time.
          # Set no CPU limit: if the agent were throttled while it has a thread stopped, that thread would wait.
          resources:
            requests: {cpu: 250m, memory: 96Mi}
            limits: {memory: 256Mi}
          livenessProbe:
            httpGet: {path: /healthz, port: 6060}
            timeoutSeconds: 5
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
      volumes:
        - name: profiles
          emptyDir: {sizeLimit: 1Gi}
