# pod.yaml has all that the two share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 2
  selector:
    matchLabels: { app: freehold, role: serve }
  template:
    metadata:
      labels: { app: freehold, role: serve }
    spec:
      # Only these pods have the settings. The workers get them through the database.
      initContainers:
        - name: settings
          image: freehold
          command: [sh, -ec, "umask 077; mkdir -p /data/home; cp -rL /settings/* /data/home"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /data }
            - { name: settings, mountPath: /settings }
      volumes:
        - name: settings
          # To put files in folders, list them all under `items`, each with its path in the home,
          # such as { key: house.cedar, path: policies/house.cedar }.
          configMap: { name: settings }
      containers:
        - name: freehold
          args: [serve, --host, 0.0.0.0]
          ports: [{ name: http, containerPort: 8420 }]
          lifecycle:
            # Requests still arrive until the ingress has heard that the pod is going.
            preStop: { sleep: { seconds: 5 } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: freehold, role: worker }
  template:
    metadata:
      labels: { app: freehold, role: worker }
    spec:
      containers:
        - name: freehold
          args: [worker, --host, 0.0.0.0]
          ports: [{ name: http, containerPort: 8421 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: freehold, role: serve }
