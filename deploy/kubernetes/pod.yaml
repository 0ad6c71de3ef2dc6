apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    spec:
      # Keep this above cluster.drain_seconds and the preStop pause together.
      terminationGracePeriodSeconds: 50
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 8420
        runAsGroup: 8420
        fsGroup: 8420
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: freehold
          image: freehold
          env:
            # The home is a folder in the volume, because Freehold must own it.
            - { name: FREEHOLD_HOME, value: /data/home }
            - { name: HOME, value: /tmp }
          envFrom:
            - secretRef: { name: secrets }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          # Half an hour, for a migration or a model's first download.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            periodSeconds: 5
          volumeMounts:
            - { name: home, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # It holds only copies of what is in the database and the bucket.
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
