apiVersion: v1
kind: Namespace
metadata:
  name: freehold
  labels:
    # The other two standards refuse what sandbox.yaml asks for. Run nothing else here.
    pod-security.kubernetes.io/enforce: privileged
