apiVersion: apps/v1
kind: Deployment
metadata:
  name: volley-scheduler
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: volley
          command: [scheduler]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: volley-scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: scheduler}
