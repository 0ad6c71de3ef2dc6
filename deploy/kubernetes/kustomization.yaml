apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: freehold
resources:
  - namespace.yaml
  - deployments.yaml
  - network.yaml
patches:
  - path: pod.yaml
    target: { kind: Deployment }
  # Without this one the pods meet the "restricted" standard, and the shell and the browser are off.
  - path: sandbox.yaml
    target: { kind: Deployment }
images:
  # Build deploy/Containerfile, and push it to a registry of your own.
  - name: freehold
    newName: registry.example.org/freehold
    newTag: "1"
# Their names carry a hash, so a change to either file restarts the pods.
configMapGenerator:
  - name: settings
    files: [freehold.toml]
secretGenerator:
  # FREEHOLD_DATABASE, FREEHOLD_MACHINE_SECRET, S3_ACCESS_KEY and S3_SECRET_KEY, as NAME=value lines.
  - name: secrets
    envs: [secrets.env]
