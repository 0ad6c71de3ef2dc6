# What bubblewrap needs: to make namespaces, to mount in them, and a /proc with nothing covered.
# The pod gains no capability, but all of the kernel's system calls are open to it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    spec:
      # Kubernetes uncovers /proc only for a pod in a user namespace of its own.
      hostUsers: false
      containers:
        - name: freehold
          securityContext:
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
