apiVersion: v1
kind: Service
metadata:
  name: freehold
spec:
  selector: { app: freehold, role: serve }
  ports: [{ name: http, port: 80, targetPort: http }]
---
# The controller must pass streams and WebSockets on unbuffered, and take bodies of 512 MiB.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: freehold
spec:
  tls: [{ hosts: [freehold.example.org], secretName: certificate }]
  rules:
    - host: freehold.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: freehold, port: { name: http } }
---
# Freehold believes any pod in trusted_proxies about a client's address, so few may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: freehold
spec:
  podSelector:
    matchLabels: { app: freehold }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: freehold }
        # Give this label to the namespaces of the ingress controller and of Prometheus.
        - namespaceSelector:
            matchLabels: { reaches-freehold: "true" }
