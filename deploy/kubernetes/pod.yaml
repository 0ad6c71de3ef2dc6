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
        # Otherwise each start would open every file of the home to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # The home is a folder in the volume, because Freehold must own it. The settings are
        # renamed into it, because other pods may be reading them.
        - name: settings
          image: freehold
          command:
            - sh
            - -ec
            - |
              umask 077
              mkdir -p /data/home
              cp /settings/freehold.toml "/data/$(hostname).toml"
              mv -f "/data/$(hostname).toml" /data/home/freehold.toml
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /data }
            - { name: settings, mountPath: /settings }
      containers:
        - name: freehold
          image: freehold
          env:
            - { name: FREEHOLD_HOME, value: /data/home }
            - { name: HOME, value: /tmp }
          envFrom:
            - secretRef: { name: secrets }
          securityContext: *confined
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
        - name: home
          persistentVolumeClaim: { claimName: home }
        - name: settings
          configMap: { name: settings }
        - name: tmp
          emptyDir: {}
