apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
spec:
  # Its storage class must have file locks, and for sandbox.yaml ID-mapped mounts, which NFS lacks.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
